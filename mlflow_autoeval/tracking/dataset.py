"""An MLflow dataset that carries any of our inputs, unconverted, to an evaluator."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from mlflow.data.code_dataset_source import CodeDatasetSource
from mlflow.data.dataset import Dataset
from mlflow.data.evaluation_dataset import EvaluationDataset
from mlflow.data.pyfunc_dataset_mixin import PyFuncConvertibleDatasetMixin, PyFuncInputsOutputs

from mlflow_autoeval.data.collection import (
    Collection,
    select,
    short_digest,
    spread,
)
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.data.files import IMAGE_SUFFIXES
from mlflow_autoeval.data.targets import split_labels
from mlflow_autoeval.tracking.caller_state import untouched_random_state


class RowsDataset(Dataset, PyFuncConvertibleDatasetMixin):
    def __init__(
        self,
        data: Any,
        targets: Any = None,
        *,
        name: str | None = None,
        digest: str | None = None,
        source: Any = None,
        id_column: str | None = None,
    ) -> None:
        with untouched_random_state():
            self.collection = collect(data).with_ids(id_column)
            self.labels = None
            if targets is not None:
                self.collection, self.labels = split_labels(self.collection, targets)
            path = self.collection.path
            if path and path.suffix.lower() in IMAGE_SUFFIXES:
                path = None  # a single image's name is its row's id
            name = name or (path.absolute().name.replace('"', "'") if path else "dataset")
            # A file store keeps a metric's dataset in a line that it splits at spaces.
            name = re.sub(r"\s", "_", name)
            super().__init__(
                source or CodeDatasetSource({"path": str(path)} if path else {}), name, digest
            )

    @classmethod
    def of(cls, data: Any, targets: Any, id_column: str | None) -> "RowsDataset":
        """Any data. One of MLflow's datasets keeps its name, digest, source and targets."""
        if not isinstance(data, Dataset):
            return cls(data, targets, id_column=id_column)
        rows = next(
            (getattr(data, a) for a in ("collection", "df", "features", "ds") if hasattr(data, a)),
            data,
        )
        own = data.labels if isinstance(data, cls) else getattr(data, "targets", None)
        targets = own if targets is None else targets
        return cls(
            rows,
            targets,
            name=data.name,
            digest=data.digest,
            source=data.source,
            id_column=id_column,
        )

    def _compute_digest(self) -> str:
        """MLflow's own digests read only the first few images, and so collide."""
        return short_digest(_content(self.collection))[:16]

    @property
    def profile(self) -> dict[str, int]:
        return {"num_rows": len(self.collection)}

    @property
    def schema(self) -> None:
        return None

    def to_dict(self) -> dict[str, str]:
        return super().to_dict() | {"profile": json.dumps(self.profile)}

    def to_pyfunc(self) -> PyFuncInputsOutputs:
        return PyFuncInputsOutputs(self.collection.items, self.labels)  # type: ignore[arg-type]

    def to_evaluation_dataset(
        self, path: Any = None, feature_names: Any = None
    ) -> EvaluationDataset:
        stand_in = np.arange(len(self.collection))[:, None]
        dataset = EvaluationDataset(stand_in, name=self.name, digest=self.digest, path=path)
        dataset.autoeval_rows = self  # type: ignore[attr-defined]
        return dataset


def _content(collection: Collection) -> Iterator[Any]:
    """Whole arrays and plain columns; files by name, size and date; anything else by a sample."""
    items = collection.items
    yield str(len(items))
    if collection.is_folder:
        for name, found in zip(collection.ids, map(os.stat, items), strict=True):
            yield f"{name} {found.st_size} {found.st_mtime_ns}"
        return
    if collection.delimiter and collection.path:
        with collection.path.open("rb") as file:
            yield hashlib.file_digest(file, "sha256").digest()
        return
    for part in (items[name] for name in items) if isinstance(items, pd.DataFrame) else [items]:
        if isinstance(part, np.ndarray) and part.dtype != object:
            step = max(1, 2**24 // max(part[:1].nbytes, 1))
            yield from (np.ascontiguousarray(part[i : i + step]) for i in range(0, len(part), step))
        elif isinstance(part, pd.Series) and part.dtype != object:
            yield pd.util.hash_pandas_object(part, index=False).to_numpy()
        else:
            cells = part.to_numpy() if isinstance(part, pd.Series) else part
            yield from map(_cell_content, select(cells, spread(len(cells), 64)))


def _cell_content(cell: Any) -> str | bytes:
    if isinstance(cell, list):  # it may be ragged
        return repr(cell)
    values = as_array(cell)
    return repr(values.tolist()) if values.dtype == object else values.tobytes()
