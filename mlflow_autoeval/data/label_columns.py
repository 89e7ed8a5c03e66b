"""Targets that take several columns: one for each label, or for each class of one-hot rows."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import Collection, find_name, loosely

USUAL_PATTERN = "label_*"


def columns_named(collection: Collection, wanted: Any) -> list[Any]:
    """From a list of names, names with commas between them, or a pattern. Empty if it is none."""
    columns = collection.column_names
    if isinstance(wanted, str):
        if find_name(wanted, columns) is not None:
            return []
        if "*" in wanted:
            return [name for name in columns if fnmatchcase(loosely(name), loosely(wanted))]
        wanted = wanted.split(",")
    if not isinstance(wanted, list | tuple | pd.Index) or len(wanted) > len(columns):
        return []
    found = [find_name(name, columns) if isinstance(name, str) else None for name in wanted]
    return found if None not in found and len(set(found)) == len(found) else []


def taken_out(collection: Collection, names: Sequence[Any]) -> tuple[Collection, pd.DataFrame]:
    frame = pd.DataFrame({name: collection.column(name) for name in names})
    for name in names:
        collection = collection.set_aside(name)
    return collection, frame


def as_records(frame: pd.DataFrame) -> np.ndarray:
    """An array that keeps the columns' names."""
    if frame.shape[1] == 1:
        return frame.iloc[:, 0].to_numpy()
    return np.asarray(frame.rename(columns=str).to_records(index=False))


def joined(frame: pd.DataFrame, join: Callable[[pd.Series], np.ndarray]) -> np.ndarray:
    """`join` matches one column of labels to the rows, so it gets a code for each distinct row."""
    codes = frame.groupby(list(frame), dropna=False, sort=False, observed=True).ngroup()
    distinct = frame.set_axis(codes)[~codes.duplicated().to_numpy()]
    found = pd.Series(join(codes.mask(frame.isna().all(axis=1))), dtype=float)
    return as_records(distinct.reindex(found.fillna(-1).astype(int)))
