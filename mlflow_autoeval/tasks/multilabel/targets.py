"""Sets of labels as users write them: a 0/1 matrix, lists of names, or names in one text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.cells import MISSING_WORDS, read_booleans
from mlflow_autoeval.data.collection import find_name
from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.data.names import label_name
from mlflow_autoeval.errors import AutoEvalError, listing

UNLABELLED = -1  # in every column of the row
SEPARATORS = re.compile(r"[;,|]")
_COLUMN_PREFIX = re.compile(r"(?i)^label_")
_LIST_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,]+)""")
_NO_LABELS = "none"
_FLAGS = {"0", "1", "True", "False"}


def is_list(row: Any) -> bool:
    return isinstance(row, list | tuple | set | frozenset | np.ndarray | Mapping)


def names_in(raw: Any, count: int) -> list[str] | None:
    """The labels' names, where the targets show them all: in their columns' order, or sorted."""
    values = as_array(raw)
    if values.dtype.names:
        return [_COLUMN_PREFIX.sub("", name) for name in values.dtype.names]
    if _is_matrix(values):
        return None
    rows = [row for row in map(_items, _rows(values)) if row is not None]
    names = sorted({name for row in rows for name in row})
    if not all(name.isdigit() for name in names):
        return names
    return sorted(names, key=int) if len(names) == count and not _are_flags(rows, count) else None


def label_matrix(raw: Any, labels: Sequence[str]) -> np.ndarray:
    """(N, labels) of 0 and 1, with rows that may be UNLABELLED."""
    values = as_array(raw)
    if values.dtype.names:
        return _from_columns(_in_order(pd.DataFrame(values), labels), labels)
    if _is_matrix(values):
        return _from_columns(pd.DataFrame(values), labels)
    codes, distinct = pd.factorize(pd.Series(list(map(_hashable, _rows(values))), dtype=object))
    rows = [*map(_items, distinct), None]  # the last is for the code of a missing value
    present = [row for row in rows if row is not None]
    matrix = np.full((len(rows), len(labels)), UNLABELLED, np.int8)
    if present:
        read = _from_columns if _are_flags(present, len(labels)) else _from_names
        matrix[[row is not None for row in rows]] = read(present, labels)
    return matrix[codes]


def _is_matrix(values: np.ndarray) -> bool:
    if values.ndim != 2 or values.shape[1] == 1:
        return False
    cells = pd.Series(values[:100].ravel()).dropna()
    return values.dtype.kind == "f" or set(map(label_name, cells.unique())) <= _FLAGS


def _rows(values: np.ndarray) -> Any:
    return values if values.ndim == 1 else values.tolist()


def _hashable(row: Any) -> Any:
    if isinstance(row, Mapping):
        return tuple(name for name, is_set in row.items() if is_set)
    return tuple(row) if is_list(row) else row


def _items(row: Any) -> list[str] | None:
    """None for a row that has not been labelled."""
    if is_list(row):
        return [label_name(item) for item in _hashable(row)]
    text = "" if pd.isna(row) else label_name(row)
    if text in ("", *MISSING_WORDS) and text.casefold() != _NO_LABELS:
        return None
    if text[0] + text[-1] in ("[]", "()", "{}"):  # as a list is written to a file
        return [label_name("".join(found)) for found in _LIST_ITEM.findall(text[1:-1])]
    return [label_name(part) for part in SEPARATORS.split(text) if part.strip()]


def _are_flags(rows: Sequence[Sequence[str]], count: int) -> bool:
    return all(len(row) == count and set(row) <= _FLAGS for row in rows)


def _in_order(frame: pd.DataFrame, labels: Sequence[str]) -> pd.DataFrame:
    """By name where the columns have the labels' names, and by position where none has."""
    frame = frame.rename(columns=lambda name: _COLUMN_PREFIX.sub("", name))
    found = [find_name(_COLUMN_PREFIX.sub("", label), frame) for label in labels]
    if not any(found) or (None in found and all(label.isdigit() for label in labels)):
        return frame
    if None in found or len(found) != frame.shape[1]:
        raise AutoEvalError(
            f"The targets have the columns {listing(frame)}, but the model's labels are "
            f"{listing(labels)}. Give each label one column."
        )
    return frame[found]


def _from_columns(rows: Any, labels: Sequence[str]) -> np.ndarray:
    frame = pd.DataFrame(rows)
    if frame.shape[1] != len(labels):
        raise AutoEvalError(
            f"The targets have {frame.shape[1]} columns, but the model has {len(labels)} labels."
        )
    is_plain = all(dtype.kind in "biu" for dtype in frame.dtypes)
    if is_plain and 0 <= frame.to_numpy(int).min() <= frame.to_numpy(int).max() <= 1:
        return frame.to_numpy(np.int8)
    flags = frame.apply(read_booleans).to_numpy(float, na_value=np.nan)
    missing = np.isnan(flags)
    if (partly := missing.any(axis=1) & ~missing.all(axis=1)).any():
        raise AutoEvalError(
            f"Row {partly.argmax()} has a value for some labels and none for others. Write 0 for a "
            "label that does not apply, or leave the whole row empty."
        )
    return np.where(missing, UNLABELLED, flags).astype(np.int8)


def _from_names(rows: Sequence[Sequence[str]], labels: Sequence[str]) -> np.ndarray:
    known = {name.casefold(): place for place, name in enumerate(labels)}
    known |= {name: place for place, name in enumerate(labels)}
    if not any(label.isdigit() for label in labels):  # numbers can then only be positions
        known |= {str(place): place for place in range(len(labels))}
    matrix = np.zeros((len(rows), len(labels)), np.int8)
    for number, row in enumerate(rows):
        for name in row:
            place = known.get(name, known.get(name.casefold()))
            if place is not None:
                matrix[number, place] = 1
            elif name.casefold() != _NO_LABELS:
                raise AutoEvalError(
                    f"The label {name!r} is not among the model's ({listing(labels, 12)}). Pass "
                    "classes=, their names in the order of the model's outputs, or fix the labels. "
                    f"Write {_NO_LABELS!r} for a row that has none."
                )
    return matrix
