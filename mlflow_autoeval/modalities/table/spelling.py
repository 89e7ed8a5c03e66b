"""Text values, given back the reference's spelling where a file or a spreadsheet changed it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from mlflow_autoeval.data.cells import MISSING_WORDS
from mlflow_autoeval.data.names import label_name
from mlflow_autoeval.errors import AutoEvalError, listing

_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")


def describe_spelling(values: pd.Series) -> dict[str, Any]:
    """The habits of a column of text, which hold for its rare values too."""
    texts = pd.Series(values.dropna().unique(), dtype="string")
    same_width = texts.str.len().nunique() == 1
    zero_padded = same_width and texts.str.isdigit().all() and texts.str.startswith("0").any()
    habits = {
        "missing_words_are_values": sorted(texts[texts.isin(MISSING_WORDS)]),
        "keeps_spaces": bool((texts != texts.str.strip()).any()),
        "decomposed": bool((texts != texts.str.normalize("NFC")).any()),
        "digits": len(texts.iloc[0]) if zero_padded else 0,
    }
    return {key: value for key, value in habits.items() if value}


def respelled(
    values: pd.Series, column: Mapping[str, Any], known: Sequence[str], *, from_file: bool
) -> pd.Series:
    """Text that came with its type is what the model really gets, and is left as it is."""
    if not from_file and infer_dtype(values) in ("string", "empty"):
        return values
    codes, distinct = pd.factorize(values.astype(object))
    exact = set(known)
    missing_words = set(MISSING_WORDS) - exact - set(column.get("missing_words_are_values", ()))
    # A value that the data spells rightly elsewhere was not changed here.
    originals = defaultdict(list)
    for name in sorted(exact - {each for each in distinct if isinstance(each, str)}):
        for spelling in _changed_spellings(name):
            originals[spelling].append(name)

    def restored(value: Any) -> str | None:
        is_text = isinstance(value, str)
        if is_text and (value in exact or not from_file):
            return value
        text = value if is_text else label_name(value)
        if is_text and (tidied := text.replace("\N{NO-BREAK SPACE}", " ").strip()) in exact:
            return tidied
        if text.strip() in missing_words:
            return None
        candidates = originals.get(label_name(text)) or originals.get(text.replace(",", "."), [])
        if len(candidates) > 1:
            raise AutoEvalError(
                f"Column {column['name']!r} holds {value!r}, which is ambiguous: the reference has "
                f"{listing(candidates)} there, as text. Keep the column as text."
            )
        return candidates[0] if candidates else _by_habit(text, column)

    spellings = np.array([*map(restored, distinct), None], object)
    return pd.Series(spellings[codes], values.index, object)


def _changed_spellings(name: str) -> set[str]:
    """What spreadsheets make of a value: 1.1 of 1.10, 7 of 007, and TRUE of true."""
    plain = label_name(name)
    return {plain, label_name(float(plain))} if _NUMBER.fullmatch(plain) else {plain}


def _by_habit(text: str, column: Mapping[str, Any]) -> str:
    text = text if column.get("keeps_spaces") else text.strip()
    text = text.zfill(column.get("digits", 0)) if text.isdigit() else text
    return unicodedata.normalize("NFD" if column.get("decomposed") else "NFC", text)
