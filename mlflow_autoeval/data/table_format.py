"""Tables, matched to the reference's columns by name and encoded as standardised features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from mlflow_autoeval.data.collection import Collection, select
from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.data.rows import InputFormat
from mlflow_autoeval.errors import AutoEvalError, listing

_ENCODED_CATEGORIES = 20
_FEATURE_LIMIT = 6  # standard deviations; one wild cell must not decide every distance


@dataclass(frozen=True)
class TableFormat(InputFormat):
    """Each column is a dict of its name, dtype, and either its mean and scale or its categories."""

    kind: ClassVar[str] = "table"
    columns: Sequence[dict[str, Any]]
    named: bool

    @classmethod
    def infer(cls, collection: Collection, model_columns: Sequence[Any] | None) -> "TableFormat":
        frame = _frame(collection)
        named = isinstance(collection.items, pd.DataFrame)
        if model_columns is not None:
            frame, named = _matched(frame, model_columns, by_name=named), True
        if frame.shape[1] == 0:
            raise AutoEvalError("The table has no columns beside its labels.")
        return cls([_describe(name, column) for name, column in frame.items()], named)

    @property
    def chunk_rows(self) -> int:
        return int(np.clip(2_000_000 // len(self.columns), 1000, 50_000))

    def items(self, collection: Collection) -> pd.DataFrame:
        by_name = self.named and isinstance(collection.items, pd.DataFrame)
        names = [column["name"] for column in self.columns]
        frame = _matched(_frame(collection), names, by_name=by_name)
        return pd.DataFrame({c["name"]: _conformed(frame[c["name"]], c) for c in self.columns})

    def keys(self, batch: pd.DataFrame) -> np.ndarray:
        # Single precision, so that a trip through CSV gives the same keys.
        numbers = {c["name"]: np.float32 for c in self.columns if "mean" in c}
        return pd.util.hash_pandas_object(batch.astype(numbers), index=False).to_numpy()

    def with_numbers(self, batch: pd.DataFrame, numbers: Mapping[Any, np.ndarray]) -> pd.DataFrame:
        """A copy with new values in some numeric columns, kept to what a model may expect there."""
        columns = dict(batch.items())
        for column in (column for column in self.columns if column["name"] in numbers):
            values, dtype = numbers[column["name"]], columns[column["name"]].dtype
            if column["lowest"] >= 0:  # a pipeline may take logarithms
                values = values.clip(0)
            if dtype.kind in "iu":
                limits = np.iinfo(str(dtype).lower())
                values = values.round().clip(limits.min, limits.max)
            columns[column["name"]] = pd.Series(values, batch.index, dtype)
        return pd.DataFrame(columns)

    def realigned(self, batch: pd.DataFrame) -> pd.DataFrame:
        """The batch with each numeric column moved back to its mean in the reference."""
        numbers = {}
        for column in (column for column in self.columns if "mean" in column):
            values = batch[column["name"]].to_numpy(float, na_value=np.nan)
            # A handful of rows says little about the batch, so their correction is damped.
            offset = np.nansum(values - column["mean"]) / (np.isfinite(values).sum() + 8)
            numbers[column["name"]] = values - offset
        return self.with_numbers(batch, numbers)

    def encode(self, batch: pd.DataFrame) -> np.ndarray:
        parts = []
        for column in self.columns:
            values = batch[column["name"]]
            if "mean" in column:
                # A column that never varied in the reference says nothing about any row.
                centred = values.to_numpy(float, na_value=np.nan) - column["mean"]
                scaled = centred / (column["scale"] or np.inf)
                parts.append(np.nan_to_num(scaled).clip(-_FEATURE_LIMIT, _FEATURE_LIMIT)[:, None])
            else:
                codes = pd.Index(column["common"]).get_indexer(values.astype(str))
                parts.append(codes[:, None] == np.arange(-1, len(column["common"])))
        return np.hstack(parts, dtype=np.float32)


def _frame(collection: Collection) -> pd.DataFrame:
    items = collection.items
    if isinstance(items, pd.DataFrame):
        return items.reset_index(drop=True)
    if not isinstance(items, np.ndarray):
        items = [as_array(row) for row in select(items, np.arange(len(items)))]
    if np.ndim(items) != 2:
        raise AutoEvalError(f"A table has rows and columns; the data's shape is {np.shape(items)}.")
    return pd.DataFrame(np.asarray(items)).infer_objects()


def _matched(frame: pd.DataFrame, names: Sequence[Any], *, by_name: bool) -> pd.DataFrame:
    exact, loose = ({spell(name): name for name in frame} for spell in (str, _loosely))
    loose = loose if len(loose) == len(exact) else {}
    found = [exact.get(str(name), loose.get(_loosely(name))) for name in names]
    missing = [name for name, match in zip(names, found, strict=True) if match is None]
    if not missing:
        return frame[found].set_axis(list(names), axis=1)
    if by_name:
        raise AutoEvalError(
            f"The table lacks the columns {listing(missing)}. It has {listing(frame, 20)}."
        )
    if frame.shape[1] != len(names):
        raise AutoEvalError(f"The data has {frame.shape[1]} columns; {len(names)} are expected.")
    return frame.set_axis(list(names), axis=1)


def _loosely(name: Any) -> str:
    """Exports change a header's case, and LightGBM turns its spaces into underscores."""
    return str(name).casefold().replace(" ", "_")


def _describe(name: Any, values: pd.Series) -> dict[str, Any]:
    column: dict[str, Any] = {
        "name": name if isinstance(name, str) else int(name),
        "dtype": str(values.dtype),
    }
    if is_numeric_dtype(values) and not is_bool_dtype(values):
        numbers = np.sort(values.dropna().to_numpy(float))  # sorted, so order cannot round sums
        numbers = numbers[np.isfinite(numbers)]
        numbers = numbers if len(numbers) else np.zeros(1)
        summary = {
            "mean": numbers.mean(),
            "scale": numbers.std() * (np.ptp(numbers) > 0),
            "lowest": numbers[0],
        }
        return column | {key: float(value) for key, value in summary.items()}
    counts = values.dropna().astype(str).value_counts().sort_index()
    column["common"] = list(counts.nlargest(_ENCODED_CATEGORIES).index)
    if isinstance(values.dtype, pd.CategoricalDtype):
        column["categories"] = values.cat.categories.tolist()
    return column


def _conformed(values: pd.Series, column: dict[str, Any]) -> pd.Series:
    """A column in the reference's dtype, as far as its values allow."""
    if "mean" in column:
        numbers = pd.to_numeric(values, errors="coerce")
        if (bad := (numbers.isna() & values.notna()) | numbers.isin([np.inf, -np.inf])).any():
            raise AutoEvalError(
                f"Column {column['name']!r} holds {str(values[bad].iloc[0])!r} in data row "
                f"{bad.argmax() + 1}, but the reference has finite numbers there. Write them "
                "with a decimal point and no units, and leave missing values empty."
            )
        whole = numbers.notna().all() and (numbers % 1 == 0).all()
        if "int" not in column["dtype"].lower():
            return numbers.astype(column["dtype"])
        fits = whole and (numbers.to_numpy().astype(column["dtype"].lower()) == numbers).all()
        return numbers.astype(column["dtype"] if fits else float)
    if "categories" in column:
        # Boosters read category codes, so known categories must keep theirs.
        known = pd.Index(column["categories"])
        values = values.astype(object if is_numeric_dtype(known) else "str").mask(values.isna())
        unseen = pd.Index(values.dropna().unique()).difference(known)
        return values.astype(pd.CategoricalDtype(known.append(unseen) if len(unseen) else known))
    if column["dtype"].startswith("datetime"):
        return pd.to_datetime(values, format="ISO8601")
    if column["dtype"] in ("str", "string") and is_numeric_dtype(values):
        return values.convert_dtypes().astype("string").astype(column["dtype"])
    return values.astype(object) if isinstance(values.dtype, pd.CategoricalDtype) else values
