"""Match row ids that may have been written in different ways."""

import numpy as np
import pandas as pd

from mlflow_autoeval.data.names import spelt_names
from mlflow_autoeval.errors import AutoEvalError, listing

_GROUPED_DIGITS = r"\d{1,3}([,. '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]\d{3})+"
_ROUNDED_BY_A_SPREADSHEET = r"\d([.,]\d+)?[eE]\+\d\d"


def labels_by_id(ids: pd.Index, keys: pd.Index, labels: pd.Series) -> np.ndarray:
    """A label or a missing value for each id. Keys of rows that are not here are passed over."""
    own, theirs = _comparable(ids, keys)
    if (repeated := own.duplicated() & own.notna()).any():
        raise AutoEvalError(
            f"The data's row ids are not unique: {listing(ids[repeated], 3)} each name several "
            "rows, so labels cannot be matched to them. Pass id_column, or give it a unique index."
        )
    if (rounded := theirs.str.fullmatch(_ROUNDED_BY_A_SPREADSHEET, na=False)).any():
        raise AutoEvalError(
            f"The labels are for ids such as {keys[rounded][0]!r}, which a spreadsheet has "
            "rounded. Export them again, with the ids as text."
        )
    values = labels.to_numpy(object)
    given = pd.DataFrame({"id": theirs, "name": _spelt_labels(values)})
    given = given[given.id.notna() & (given.name != "")].drop_duplicates()
    if (disputed := given.id.duplicated()).any():
        raise AutoEvalError(
            f"There are different labels for the rows {listing(given.id[disputed], 3)}. Keep one "
            "for each."
        )
    found = pd.Index(given.id).get_indexer(own)
    if len(given) and (found < 0).all():
        raise AutoEvalError(
            f"The labels are for {listing(keys, 3)}, but the rows are named {listing(ids, 3)}. "
            "Pass id_column if the data has its ids in a column."
        )
    return np.append(values[given.index], np.full(1, None))[found]


def are_unique(ids: pd.Index) -> bool:
    return ids.dropna().is_unique


def share_found(keys: pd.Index, ids: pd.Index) -> float:
    own, theirs = _comparable(ids, keys)
    return float(np.mean(own.unique().get_indexer(theirs) >= 0)) if len(keys) else 0.0


def looks_numbered_from_one(keys: pd.Index, rows: int) -> bool:
    numbers = pd.to_numeric(_spelt(keys), errors="coerce").dropna()
    return bool(len(numbers) and numbers.min() > 0 and numbers.max() >= rows)


def _spelt_labels(labels: np.ndarray) -> np.ndarray:
    """A label may be a list, which is compared as its text."""
    if pd.api.types.infer_dtype(labels).startswith("mixed"):
        labels = pd.Series(labels).map(str, na_action="ignore").to_numpy(object)
    return spelt_names(labels)


def _comparable(ids: pd.Index, keys: pd.Index) -> tuple[pd.Index, pd.Index]:
    """007 is 7, and a thousands separator means nothing, unless that would merge two ids."""
    own = _spelt(ids)
    theirs = _spelt(keys)
    plain_own = _as_plain_numbers(own)
    if plain_own.nunique() < own.nunique():
        return own, theirs
    return plain_own, _as_plain_numbers(theirs)


def _spelt(ids: pd.Index) -> pd.Index:
    if isinstance(ids, pd.MultiIndex):
        levels = [_spelt(ids.get_level_values(level)) for level in range(ids.nlevels)]
        return pd.Index(map(str, zip(*levels, strict=True)), dtype="string")
    if ids.inferred_type == "mixed" and all(isinstance(each, tuple) for each in ids):
        return _spelt(pd.MultiIndex.from_tuples(ids))
    # Python's own strings, since file names need not be valid Unicode.
    text = pd.Series(ids.astype(object).map(str), dtype="string[python]").mask(ids.isna())
    text = text.str.strip().str.normalize("NFC").str.replace("\\", "/")
    return pd.Index(text.str.replace(r"^\./|(?<=\d)\.0$", "", regex=True))


def _as_plain_numbers(ids: pd.Index) -> pd.Index:
    text = ids.to_series(index=range(len(ids)))
    grouped = text.str.fullmatch(_GROUPED_DIGITS, na=False)
    text[grouped] = text[grouped].str.replace(r"\D", "", regex=True)
    return pd.Index(text.str.replace(r"^0+(?=\d+$)", "", regex=True))
