"""What a reference says of each column, and new values read as that type.

A description is a dict that JSON can hold; docs/format.md lists its keys. It travels with the
regressor, so it names no value that only a few rows have.
"""

import ast
import json
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_bool_dtype, is_numeric_dtype

from mlflow_autoeval.data.cells import MISSING_WORDS, not_finite, read_booleans, read_numbers
from mlflow_autoeval.data.privacy import WITHHELD, alias, frequent
from mlflow_autoeval.data.times import read_times
from mlflow_autoeval.modalities.table.spelling import describe_spelling, respelled

Column = dict[str, Any]
_ENCODED_CATEGORIES = 20
_NUMBER_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")
_HOLDS = {
    "string": "text",
    "empty": "text",
    "boolean": "booleans",
    "datetime64": "times",
    "datetime": "times",
    "date": "dates",
    "mixed": "objects",
    "mixed-integer": "objects",
}


def describe(name: Any, values: pd.Series) -> Column:
    if values.dtype == object and infer_dtype(values) in _NUMBER_OBJECTS:
        values = pd.to_numeric(values)
    column: Column = {"name": name if isinstance(name, str) else int(name)}
    column["dtype"] = str(values.dtype)
    if is_numeric_dtype(values) and not is_bool_dtype(values):
        return column | _number_summary(values)
    column["common"] = frequent(values.dropna().astype(str), len(values))[:_ENCODED_CATEGORIES]
    if isinstance(values.dtype, pd.CategoricalDtype):
        return column | _category_summary(values.dtype)
    column["holds"] = _HOLDS.get(infer_dtype(values), "other")
    if values.dtype == object and any(value is None for value in values[values.isna()]):
        column["missing_is_none"] = True
    return column | (describe_spelling(values) if column["holds"] == "text" else {})


def with_rare_categories_withheld(column: Column, values: pd.Series) -> Column:
    """Each is replaced by a hash, which still gives it its place when it is seen again."""
    if column.get("category_type") != "string":
        return column
    public = set(frequent(values.dropna().astype(str), len(values)))
    categories = [each if each in public else alias(each) for each in column["categories"]]
    return column | {"categories": categories}


def conformed(values: pd.Series, column: Column, delimiter: str | None = None) -> pd.Series:
    """Values in the column's type, as far as they allow. `delimiter` marks a file's text cells."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object).infer_objects()
    if "mean" in column:
        return _numbers(values, column, delimiter)
    if "categories" in column:
        return _categories(values, column, delimiter)
    holds = _holds(column)
    if holds == "text":
        values = respelled(values, column, column["common"], from_file=delimiter is not None)
    elif holds == "booleans" and not is_bool_dtype(values):
        values = read_booleans(values)
    elif holds == "times":
        return _times(values, column["dtype"])
    elif holds == "dates":
        values = read_times(values).dt.date
    elif holds == "objects":
        cells = map(_object_in_cell if delimiter else _plain_object, values)
        values = pd.Series(list(cells), values.index, object)
    missing = values.isna()
    if column["dtype"] == "object" or (column["dtype"] == "bool" and missing.any()):
        return values.astype(object).mask(missing, None if "missing_is_none" in column else np.nan)
    return values.astype(column["dtype"]).mask(missing)


def as_storable(values: pd.Series, column: Column) -> pd.Series:
    """In a type that can be hashed, and that Parquet holds. `from_storable` undoes it."""
    if column.get("holds") == "objects":
        return values.map(lambda cell: json.dumps(cell, default=str), na_action="ignore")
    if column.get("category_type") in ("interval", "mixed", "mixed-integer"):
        return values.astype(object).map(str, na_action="ignore")
    return values


def from_storable(values: pd.Series, column: Column) -> pd.Series:
    if column.get("holds") != "objects":
        return values
    cells = [json.loads(cell) if isinstance(cell, str) else cell for cell in values]
    return pd.Series(cells, values.index, object)


def made_up_values(column: Column, rows: int, rng: np.random.RandomState) -> pd.Series:
    """Values such as the column may hold, from its description alone."""
    if "mean" in column:
        noise = rng.standard_normal(rows)
        mean = column["mean"]
        numbers = mean + column["scale"] * noise
        if column["lowest"] >= 0 and mean > 0:
            numbers = mean * np.exp(min(column["scale"] / mean, 1) * noise)
        numbers = numbers.round() if "int" in column["dtype"].lower() else numbers
        return conformed(pd.Series(numbers), column)
    if _holds(column) in ("times", "dates"):
        choices = list(pd.date_range("2024-01-01", periods=100, freq="101h").astype(str))
    else:
        choices = column["common"] or ["made up" if _holds(column) == "text" else None]
    cells = np.array(choices, object)[rng.randint(len(choices), size=rows)]
    return conformed(pd.Series(cells, dtype=object), column, ",")


def typical_size(column: Column) -> float:
    return float(np.hypot(column["mean"], column["scale"]))


def _holds(column: Column) -> str:
    """Format 1 has only the dtype and the common values to go by."""
    if "holds" in column or "categories" in column:
        return column.get("holds", "categories")
    if column["dtype"].startswith("datetime"):
        return "times"
    if column["common"] and set(column["common"]) <= {"True", "False"}:
        return "text" if column["dtype"].startswith("str") else "booleans"
    return "text" if column["dtype"].startswith("str") else "other"


def _number_summary(values: pd.Series) -> Column:
    numbers = np.sort(values.dropna().to_numpy(float))  # sorted, so order cannot round sums
    numbers = numbers[np.isfinite(numbers)]
    numbers = numbers if len(numbers) else np.zeros(1)
    return {
        "mean": float(numbers.mean()),
        "scale": float(numbers.std()) if np.ptp(numbers) > 0 else 0.0,
        "lowest": 0.0 if numbers[0] >= 0 else -1.0,
    }


def _category_summary(dtype: pd.CategoricalDtype) -> Column:
    known = dtype.categories
    summary: Column = {"ordered": bool(dtype.ordered), "category_type": infer_dtype(known)}
    if isinstance(known, pd.IntervalIndex):
        edges = np.column_stack([known.left, known.right]).tolist()
        return summary | {"categories": edges, "closed": known.closed}
    if summary["category_type"] == "string":
        summary |= describe_spelling(known.to_series())
    return summary | {"categories": json.loads(json.dumps(known.tolist(), default=str))}


def _numbers(values: pd.Series, column: Column, delimiter: str | None) -> pd.Series:
    numbers = values
    if not is_numeric_dtype(values):
        cells = values.astype(str).mask(values.isna()).to_frame(column["name"])
        sizes = {column["name"]: typical_size(column)}
        numbers = read_numbers(cells, delimiter or ",", sizes).iloc[:, 0]
    if (infinite := numbers.isin([np.inf, -np.inf])).any():
        raise not_finite(values.rename(column["name"]), infinite)
    dtype = pd.api.types.pandas_dtype(column["dtype"])
    if dtype.kind not in "iu" or numbers.dtype == dtype:
        return numbers.astype(dtype)
    limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    present = numbers.dropna().astype(float)
    fits = (present % 1 == 0).all() and present.between(limits.min, limits.max).all()
    allows_gaps = not isinstance(dtype, np.dtype)
    return numbers.astype(dtype if fits and (allows_gaps or numbers.notna().all()) else float)


def _categories(values: pd.Series, column: Column, delimiter: str | None) -> pd.Series:
    """Boosters read category codes, so known categories must keep theirs."""
    stored = column["categories"]
    kind = column.get("category_type") or infer_dtype(stored)
    if kind == "string":
        values = respelled(values, column, stored, from_file=delimiter is not None)
        withheld = {each for each in stored if each.startswith(WITHHELD)}
        seen = {alias(each): each for each in values.dropna().unique()} if withheld else {}
        known = pd.Index([seen.get(each, each) for each in stored])
    elif kind in _NUMBER_OBJECTS:
        known = pd.Index(pd.to_numeric(stored))
        as_number = describe(column["name"], known.to_series())
        values = _numbers(values, as_number, delimiter)
    elif kind == "boolean":
        known = pd.Index(stored)
        values = read_booleans(values)
    elif kind in ("datetime64", "date"):
        known = pd.Index(read_times(pd.Series(stored)))
        values = _times(values, str(known.dtype))
    else:
        if kind == "interval":
            known = pd.IntervalIndex.from_tuples(list(map(tuple, stored)), column["closed"])
        else:
            known = pd.Index(stored, dtype=object)
        by_text = {str(each): each for each in known}
        values = values.astype(object).map(lambda each: by_text.get(str(each), each))
    listed = set(known)
    unseen = sorted((each for each in values.dropna().unique() if each not in listed), key=str)
    known = known.append(pd.Index(unseen)) if unseen else known
    codes = known.astype(object).get_indexer(values.astype(object))
    categorical = pd.Categorical.from_codes(codes, known, column.get("ordered", False))
    return pd.Series(categorical, values.index)


def _times(values: pd.Series, dtype: str) -> pd.Series:
    times = read_times(values)
    if dtype == "object":
        return times
    zone = getattr(pd.api.types.pandas_dtype(dtype), "tz", None)
    if times.dt.tz is not None and zone is not None:
        return times.dt.tz_convert(zone).astype(dtype)
    return times.dt.tz_localize(None).dt.tz_localize(zone).astype(dtype)


def _plain_object(cell: Any) -> Any:
    """Parquet gives lists back as arrays."""
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell


def _object_in_cell(cell: Any) -> Any:
    """A list or a number, as it was before it was written to a file. Anything else is text."""
    if not isinstance(cell, str) or cell in MISSING_WORDS:
        return np.nan
    try:
        value = ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return cell
    return value if isinstance(value, list | dict) or str(value) == cell else cell
