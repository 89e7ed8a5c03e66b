"""Any container that users keep data in, opened as rows with side columns."""

import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data import files
from mlflow_autoeval.data.csv_file import read_csv
from mlflow_autoeval.data.datasets import LABEL_NAMES, DatasetInputs, as_array, drain, is_instance
from mlflow_autoeval.errors import AutoEvalError, listing

FOLDER_COLUMN = "folder"


@dataclass(frozen=True)
class Collection:
    """Rows whose meaning is not yet known. `items` is an array, a DataFrame or a sequence."""

    items: Any
    ids: pd.Index
    side: dict[str, Any] = field(default_factory=dict)
    own_labels: Callable[[], Any] | None = None
    path: Path | None = None

    def __len__(self) -> int:
        return len(self.items)

    @property
    def is_folder(self) -> bool:
        return self.path is not None and isinstance(self.items, list) and FOLDER_COLUMN in self.side

    def column(self, name: Any) -> np.ndarray:
        columns = dict(self.items.items()) if isinstance(self.items, pd.DataFrame) else {}
        columns = {str(key): values for key, values in (columns | self.side).items()}
        if str(name) not in columns:
            raise AutoEvalError(
                f"The data has no column {name!r}. Its columns are: {listing(columns) or 'none'}."
            )
        return np.asarray(columns[str(name)])

    def split_labels(self, targets: Any) -> tuple["Collection", np.ndarray]:
        """Separate the labels: an array, a column's name, or None for the data's own."""
        if targets is None:
            targets = self._default_targets()
        rest = self
        if isinstance(targets, str | int):
            labels = self.column(targets)
            if isinstance(self.items, pd.DataFrame):
                others = [name for name in self.items if str(name) != str(targets)]
                rest = replace(self, items=self.items[others])
        else:
            labels = as_array(targets)
        if labels.ndim == 0 or len(labels) != len(self):
            raise AutoEvalError(
                f"The data has {len(self)} rows but there are {len(np.atleast_1d(labels))} "
                "labels. Their lengths must match."
            )
        return rest, labels

    def _default_targets(self) -> Any:
        if self.own_labels and (labels := self.own_labels()) is not None:
            return labels
        names = [*(self.items if isinstance(self.items, pd.DataFrame) else ()), *self.side]
        likely = [name for name in names if str(name).lower() in LABEL_NAMES]
        if len(likely) != 1:
            raise AutoEvalError(
                "The data needs labels: pass targets= as an array or a column name, or use one "
                f"subfolder for each class. Its columns are: {listing(names) or 'none'}."
            )
        return likely[0]


def collect(data: Any) -> Collection:
    collection = data if isinstance(data, Collection) else _open(data)
    if not len(collection):
        where = f" in {collection.path}" if collection.path else ""
        raise AutoEvalError(f"The data is empty: there are no rows or images{where}.")
    return collection


def select(items: Any, positions: np.ndarray) -> Any:
    if isinstance(items, pd.DataFrame):
        return items.iloc[positions]
    if isinstance(items, np.ndarray):
        return np.asarray(items[positions])
    return [items[position] for position in positions.tolist()]


def spread(count: int, most: int) -> np.ndarray:
    """At most `most` positions, evenly spaced, for a quick look at a large collection."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(int))


def short_digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode(errors="backslashreplace") if isinstance(part, str) else part)
    return digest.hexdigest()[:32]


def _open(data: Any) -> Collection:
    if isinstance(data, str | os.PathLike):
        return replace(_open_path(Path(data).expanduser()), path=Path(data).expanduser())
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if isinstance(data, pd.DataFrame):
        if data.columns.has_duplicates:
            repeated = listing(data.columns[data.columns.duplicated()])
            raise AutoEvalError(f"The data has more than one column named {repeated}.")
        return Collection(data, data.index)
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
        "DataFrame, a list, a dataset, a folder, or a .npy, .npz, .parquet or .csv file."
    )


def _holds_pairs(data: Any) -> bool:
    first = data[0] if isinstance(data, list) and data else None
    return isinstance(first, tuple) and len(first) == 2 and not np.isscalar(first[0])


def _numbered(items: Any, **details: Any) -> Collection:
    return Collection(items, pd.RangeIndex(len(items)), **details)


def _open_path(path: Path) -> Collection:
    if not path.exists():
        raise AutoEvalError(f"There is no file or folder at {path}.")
    suffix = path.suffix.lower()
    if path.is_dir() and suffix != ".parquet":
        return _open_folder(path)
    if suffix == ".npy":
        return _numbered(files.read_npy(path))
    if suffix == ".npz":
        arrays = files.read_npz(path)
        if "x" not in arrays and len(arrays) != 1:
            raise AutoEvalError(f"{path} holds {listing(arrays)}. Name the rows 'x', labels 'y'.")
        return _numbered(arrays.pop("x" if "x" in arrays else next(iter(arrays))), side=arrays)
    if suffix in (".csv", ".tsv"):
        return _open(read_csv(path))
    if suffix in (".parquet", ".pq"):
        try:
            return _open(pd.read_parquet(path))
        except (OSError, ValueError) as error:
            raise AutoEvalError(f"{path} cannot be read as Parquet: {error}") from error
    if suffix in files.IMAGE_SUFFIXES:
        return Collection([str(path)], pd.Index([path.name]))
    raise AutoEvalError(
        f"{path} is not a folder, an image, or a .npy, .npz, .parquet or .csv file."
    )


def _open_folder(folder: Path) -> Collection:
    names = files.list_images(folder)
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
    return Collection(paths, pd.Index(names, object), {FOLDER_COLUMN: subfolders}, class_folders)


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
