"""Any container that users keep data in, opened as a collection."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mlflow_autoeval.data import files, table_files
from mlflow_autoeval.data.collection import FILE_COLUMN, FOLDER_COLUMN, Collection
from mlflow_autoeval.data.datasets import DatasetInputs, as_array, drain, is_instance
from mlflow_autoeval.errors import AutoEvalError, listing

INDEX_COLUMN = "index"  # a file's first column, where it has no name
_FILE_TYPES = "a .npy, .npz, .parquet, .csv, .tsv, .jsonl or .xlsx file"


def collect(data: Any) -> Collection:
    collection = data if isinstance(data, Collection) else _open(data)
    if not len(collection):
        where = f" in {collection.path}" if collection.path else ""
        raise AutoEvalError(f"The data is empty: there are no rows or images{where}.")
    return collection


def is_table(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | pa.Table) or is_instance(data, "polars", "DataFrame")


def _open(data: Any) -> Collection:
    if isinstance(data, str | os.PathLike):
        return replace(_open_path(Path(data).expanduser()), path=Path(data).expanduser())
    if is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if isinstance(data, pd.Series) or is_instance(data, "polars", "Series"):
        data = data.to_frame()
    if is_table(data):
        return _open_frame(data if isinstance(data, pd.DataFrame) else data.to_pandas())
    if isinstance(data, np.ndarray) or is_instance(data, "torch", "Tensor"):
        return _numbered(np.atleast_1d(as_array(data)))
    if is_instance(data, "datasets", "Dataset"):
        return _open_hugging_face(data)
    if is_instance(data, "torch", "DataLoader") or is_instance(data, "torch", "IterableDataset"):
        inputs, labels = drain(data, batched=getattr(data, "batch_sampler", None) is not None)
        return _numbered(inputs, own_labels=lambda: labels)
    if is_instance(data, "torch", "Dataset") or _holds_pairs(data):
        return _numbered(DatasetInputs(data), own_labels=DatasetInputs(data).labels)
    if isinstance(data, list | tuple):
        return _numbered(data)
    if is_instance(data, "scipy", "_spbase"):
        raise AutoEvalError(
            "Sparse matrices are not accepted. Log the vectoriser and the model as one pipeline "
            "and pass the raw rows, or pass a dense array."
        )
    raise AutoEvalError(
        f"Data of type {type(data).__name__} is not accepted. Pass an array, a tensor, a "
        f"DataFrame, a list, a dataset, a folder, or {_FILE_TYPES}."
    )


def _open_frame(frame: pd.DataFrame) -> Collection:
    if frame.columns.has_duplicates:
        repeated = listing(frame.columns[frame.columns.duplicated()])
        raise AutoEvalError(f"The data has more than one column named {repeated}.")
    if any(isinstance(dtype, pd.ArrowDtype | pd.SparseDtype) for dtype in frame.dtypes):
        frame = pd.DataFrame({name: _plain(values) for name, values in frame.items()}, frame.index)
    return Collection(frame, frame.index)


def _plain(values: pd.Series) -> Any:
    """The same values in an ordinary dtype, since how a column is stored does not change them."""
    if isinstance(values.dtype, pd.SparseDtype):
        return values.sparse.to_dense().array
    if isinstance(values.dtype, pd.ArrowDtype):
        return pa.array(values).to_pandas().array
    return values.array


def _open_table(table: table_files.Table) -> Collection:
    side = {} if table.index is None or INDEX_COLUMN in table.frame else {INDEX_COLUMN: table.index}
    return replace(_open_frame(table.frame), side=side, delimiter=table.delimiter)


def _holds_pairs(data: Any) -> bool:
    first = data[0] if isinstance(data, list) and data else None
    return isinstance(first, tuple) and len(first) == 2 and not np.isscalar(first[0])


def _numbered(items: Any, **details: Any) -> Collection:
    return Collection(items, pd.RangeIndex(len(items)), **details)


def _open_path(path: Path) -> Collection:
    if not path.exists():
        raise AutoEvalError(f"There is no file or folder at {path}.")
    suffix = path.suffix.lower()
    if path.is_dir():
        return _open_folder(path)
    if suffix == ".npy":
        return _numbered(files.read_npy(path))
    if suffix == ".npz":
        arrays = files.read_npz(path)
        if "x" not in arrays and len(arrays) != 1:
            raise AutoEvalError(f"{path} holds {listing(arrays)}. Name the rows 'x', labels 'y'.")
        return _numbered(arrays.pop("x" if "x" in arrays else next(iter(arrays))), side=arrays)
    if table_files.is_table_file(path):
        return _open_table(table_files.read_table(path))
    if suffix in files.IMAGE_SUFFIXES:
        return Collection([str(path)], pd.Index([path.name]))
    raise AutoEvalError(f"{path} is not a folder, an image, or {_FILE_TYPES}.")


def _open_folder(folder: Path) -> Collection:
    names = files.list_files(folder, files.IMAGE_SUFFIXES)
    if not names and (parts := table_files.parquet_parts(folder)):
        return _open_table(table_files.read_parquet(parts, folder))
    subfolders = np.array([name.split("/")[0] if "/" in name else "" for name in names], object)

    def class_folders() -> np.ndarray | None:
        loose = subfolders == ""
        if loose.any() and not loose.all():
            raise AutoEvalError(
                f"{folder / names[loose.argmax()]} is in no class folder. Move or remove it."
            )
        return None if loose.all() else subfolders

    root = str(folder.absolute())
    paths = [os.path.join(root, name) for name in names]
    ids = pd.Index(names, object)
    return Collection(paths, ids, {FOLDER_COLUMN: subfolders, FILE_COLUMN: ids}, class_folders)


def _open_hugging_face(dataset: Any) -> Collection:
    from datasets import Image

    images = [name for name, feature in dataset.features.items() if isinstance(feature, Image)]
    if not images:
        return _open(dataset.to_pandas())
    others = dataset.remove_columns(images)
    side = dict(others.to_pandas().items()) if others.column_names else {}
    encoded = dataset.with_format(None).select_columns(images[0])
    encoded = encoded.cast_column(images[0], Image(decode=False))
    if images[0] != "image":
        encoded = encoded.rename_column(images[0], "image")
    return _numbered(DatasetInputs(encoded), side=side)
