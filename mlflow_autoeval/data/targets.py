"""Find each row's label: by position only where nothing else can be meant, and otherwise by id."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from mlflow_autoeval.data.collection import ROW_COLUMN, Collection, find_name, loosely
from mlflow_autoeval.data.containers import INDEX_COLUMN, collect, is_table
from mlflow_autoeval.data.datasets import LABEL_NAMES, as_array, is_instance
from mlflow_autoeval.data.label_columns import (
    USUAL_PATTERN,
    as_records,
    columns_named,
    joined,
    taken_out,
)
from mlflow_autoeval.data.names import label_name
from mlflow_autoeval.data.row_ids import (
    are_unique,
    labels_by_id,
    looks_numbered_from_one,
    share_found,
)
from mlflow_autoeval.data.table_files import is_table_file
from mlflow_autoeval.errors import AutoEvalError, listing


def split_labels(
    collection: Collection, targets: Any, *, trust_index: bool = False
) -> tuple[Collection, np.ndarray]:
    """The rows without their labels, and a label or a missing value for each.

    `targets` is None for the data's own labels, the names of columns, an array, a Series, or labels
    by row id: a dict, a table or a file. Without `trust_index`, a Series whose index puts the
    labels in another order than their positions do is refused.
    """
    if targets is None:
        targets = _own_labels(collection)
    if _is_file(collection, targets) or (is_table(targets) and _has_ids(targets)):
        return collection, _from_table(collection, collect(targets))
    if names := columns_named(collection, targets):
        collection, frame = taken_out(collection, names)
        return collection, as_records(frame)
    if isinstance(targets, str | int):
        return collection.set_aside(targets), collection.column(targets).to_numpy()
    if isinstance(targets, Mapping):
        keys = pd.Index(list(targets), tupleize_cols=False)
        return collection, _by_own_ids(
            collection, keys, pd.Series(list(targets.values()), dtype=object)
        )
    if isinstance(targets, pd.DataFrame) and targets.shape[1] > 1:
        return collection, joined(
            targets, lambda codes: split_labels(collection, codes, trust_index=trust_index)[1]
        )
    if isinstance(targets, pd.DataFrame):
        targets = targets.iloc[:, 0]
    if isinstance(targets, pd.Series) and _goes_by_index(collection, targets, trust_index):
        return collection, _by_series_index(collection, targets)
    labels = _as_labels(targets)
    if labels.ndim == 0 or len(labels) != len(collection):
        raise AutoEvalError(
            f"The data has {len(collection)} rows but there are {len(np.atleast_1d(labels))} "
            "labels. Their lengths must match."
        )
    return collection, labels


def _as_labels(targets: Any) -> np.ndarray:
    """In a list of names, NumPy would turn a missing value into the name "nan"."""
    if is_instance(targets, "scipy", "_spbase"):
        return targets.toarray()
    are_objects = str | list | tuple | set | np.ndarray | None
    if isinstance(targets, list | tuple) and targets and isinstance(targets[0], are_objects):
        return pd.Series(targets, dtype=object).to_numpy()
    return as_array(targets)


def _own_labels(collection: Collection) -> Any:
    if collection.own_labels and (labels := collection.own_labels()) is not None:
        return labels
    likely = _label_columns(collection.column_names)
    if not likely and len(several := columns_named(collection, USUAL_PATTERN)) > 1:
        return several
    if len(likely) != 1:
        raise AutoEvalError(
            "The data needs labels: pass targets= as an array or a column name, or use one "
            "subfolder for each class. Its columns are: "
            f"{listing(collection.column_names) or 'none'}."
        )
    return likely[0]


def _label_columns(names: Any) -> list[Any]:
    return [name for name in names if loosely(name) in LABEL_NAMES]


def _is_file(collection: Collection, targets: Any) -> bool:
    if not isinstance(targets, str):
        return isinstance(targets, os.PathLike)
    is_column = find_name(targets, collection.column_names) is not None
    return not is_column and (is_table_file(Path(targets)) or os.path.isdir(targets))


def _has_ids(table: Any) -> bool:
    """Any other table of several columns has one for each class or label."""
    frame = collect(table).items
    return frame.shape[1] > 1 and not all(_holds_flags(column) for _, column in frame.items())


def _holds_flags(column: pd.Series) -> bool:
    if infer_dtype(column).startswith("mixed") and not pd.api.types.is_scalar(column.iloc[0]):
        return False
    return set(map(label_name, column.dropna().unique())) <= {"0", "1", "True", "False"}


def _goes_by_index(collection: Collection, labels: pd.Series, trust_index: bool) -> bool:
    if collection.is_frame and labels.index.equals(collection.items.index):
        return False
    if _names_a_column(collection, labels.index):
        return True
    if len(labels) != len(collection):
        return collection.is_frame or collection.is_folder
    if collection.is_folder:
        return share_found(labels.index, collection.ids) > 0
    if not collection.is_frame:
        return False
    if collection.id_column and share_found(labels.index, collection.ids) == 1:
        return not isinstance(labels.index, pd.RangeIndex) or _ask_about_index(labels)
    shared = share_found(labels.index, collection.items.index)
    if shared == 1:
        return trust_index or _ask_about_index(labels)
    if trust_index and shared > 0 and not labels.index.equals(pd.RangeIndex(len(labels))):
        return _ask_about_index(labels)
    return False


def _ask_about_index(labels: pd.Series) -> bool:
    raise AutoEvalError(
        f"The labels' index ({listing(labels.index, 3)}) names the data's rows in another order "
        "than their positions do, so it is ambiguous which label is whose. Pass "
        "labels.loc[data.index] to go by the index, or labels.to_numpy() to go by position."
    )


def _names_a_column(collection: Collection, index: pd.Index) -> bool:
    name = index.name
    return name is not None and find_name(name, collection.column_names) is not None


def _by_series_index(collection: Collection, labels: pd.Series) -> np.ndarray:
    keys = labels.index.to_flat_index()
    if _names_a_column(collection, labels.index):
        return labels_by_id(pd.Index(collection.column(labels.index.name)), keys, labels)
    if collection.id_column and collection.is_frame:
        by_index = share_found(keys, collection.items.index)
        if by_index > share_found(keys, collection.ids):
            return labels_by_id(collection.items.index, keys, labels)
    return _by_own_ids(collection, keys, labels)


def _by_own_ids(collection: Collection, keys: pd.Index, labels: pd.Series) -> np.ndarray:
    """Keys that come with no name mean the rows' own ids, unless a column has as good a claim."""
    if collection.id_column is None and keys.size:
        own_share = share_found(keys, collection.ids)
        for name, column in _columns_like_ids(collection):
            if share_found(keys, column) >= own_share > 0:
                raise AutoEvalError(
                    f"The labels are for {listing(keys, 3)}, which may be the data's index or its "
                    f"column {name!r}. Pass id_column={name!r}, or id_column={ROW_COLUMN!r} for "
                    "the index."
                )
        if collection.ids_are_positions and looks_numbered_from_one(keys, len(collection)):
            raise AutoEvalError(
                f"The labels are for {listing(keys, 3)}, but the rows have no ids, and their "
                f"positions run from 0 to {len(collection) - 1}. Name the ids with id_column."
            )
    return labels_by_id(collection.ids, keys, labels)


def _columns_like_ids(collection: Collection) -> Iterator[tuple[Any, pd.Index]]:
    """Those that name each row once, and not as the index does."""
    for name in collection.column_names:
        column = pd.Index(collection.column(name))
        if column.inferred_type not in ("integer", "string") or not are_unique(column):
            continue
        if not column.astype(str).equals(collection.ids.to_flat_index().astype(str)):
            yield name, column


def _is_id_name(name: Any) -> bool:
    return loosely(name).endswith(("id", "key", "number", "no", "nr", INDEX_COLUMN))


def _from_table(collection: Collection, table: Collection) -> np.ndarray:
    where = table.path or "The table of labels"
    names = _table_labels(collection, table, where)
    candidates = [name for name in _key_names(table) if name not in names]
    join = partial(_by_key_column, collection, table, candidates, where)
    return joined(taken_out(table, names)[1], join) if names[1:] else join(table.column(names[0]))


def _by_key_column(
    collection: Collection, table: Collection, candidates: list[Any], where: Any, labels: pd.Series
) -> np.ndarray:
    if collection.id_column:
        key = find_name(collection.id_column, candidates)
        if key is None and len(candidates) != 1:
            raise AutoEvalError(
                f"{where} lacks the id_column {collection.id_column!r}. It has "
                f"{listing(candidates)}."
            )
        return labels_by_id(collection.ids, pd.Index(table.column(key or candidates[0])), labels)
    if shared := [name for name in candidates if find_name(name, _key_names(collection))]:
        return _by_shared_columns(collection, table, shared, labels)
    if not candidates:
        raise AutoEvalError(f"{where} has no column of row ids beside its labels. Add one.")
    key = find_name(ROW_COLUMN, candidates)
    if key is None and collection.ids_are_positions:
        raise AutoEvalError(
            f"{where} names its rows by {listing(candidates)}, and the data has no such column. "
            "Pass id_column, the data's column of ids. If they are positions from 0, name "
            f"the column {ROW_COLUMN!r}."
        )
    keys = [pd.Index(table.column(name)) for name in ([key] if key else candidates)]
    best = max(keys, key=lambda each: share_found(each, collection.ids))
    if key is None:
        return _by_own_ids(collection, best, labels)
    return labels_by_id(collection.ids, best, labels)


def _key_names(collection: Collection) -> list[Any]:
    return [*collection.column_names, *filter(None, collection.ids.names)]


def _table_labels(collection: Collection, table: Collection, where: Any) -> list[Any]:
    names = table.column_names
    likely = [name for name in names if loosely(name) == "label"] or _label_columns(names)
    others = [name for name in names if not find_name(name, _key_names(collection))]
    flags = [name for name in others if not _is_id_name(name) and _holds_flags(table.column(name))]
    if not likely and len(several := columns_named(table, USUAL_PATTERN) or flags) > 1:
        return several
    likely = likely or others
    if len(likely) != 1:
        raise AutoEvalError(f"{where} has the columns {listing(names)}. Name the labels 'label'.")
    return likely


def _by_shared_columns(
    collection: Collection, table: Collection, shared: list[Any], labels: pd.Series
) -> np.ndarray:
    """A column that names each row once is the key. With none, all the columns together are."""
    pairs = {
        name: (pd.Index(collection.column(name)), pd.Index(table.column(name))) for name in shared
    }
    unique = [name for name, (ids, _) in pairs.items() if are_unique(ids)]
    unique = [name for name in unique if share_found(*pairs[name][::-1]) > 0] or unique
    # Row names are numbered afresh in each file, and two rows may share a measurement by chance.
    unique = [name for name in unique if name != INDEX_COLUMN] or unique
    unique = list(filter(_is_id_name, unique)) or unique
    if not unique:
        ids, keys = (pd.MultiIndex.from_arrays(side) for side in zip(*pairs.values(), strict=True))
        return labels_by_id(ids, keys, labels)
    first, *others = (labels_by_id(*pairs[name], labels) for name in unique)
    if not all(pd.Series(first).equals(pd.Series(other)) for other in others):
        raise AutoEvalError(
            f"The data and its labels share the columns {listing(unique)}, which match them "
            "differently. Pass id_column to say which one names the rows."
        )
    return first
