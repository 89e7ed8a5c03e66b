"""Torch and Hugging Face datasets, seen as plain sequences of rows."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mlflow_autoeval.data.spool import Spool
from mlflow_autoeval.errors import AutoEvalError, listing

LABEL_NAMES = ("label", "labels", "target", "targets", "y", "class")
_INPUT_NAMES = ("image", "img", "pixel_values", "images", "x", "input", "text")


def is_instance(value: object, package: str, name: str) -> bool:
    """`isinstance` for a class of a package that we must not import just to ask."""
    return any(
        base.__name__ == name and base.__module__.partition(".")[0] == package
        for base in type(value).__mro__
    )


def as_array(value: Any) -> np.ndarray:
    if is_instance(value, "torch", "Tensor"):
        value = value.detach().cpu()
        return (value.float() if value.is_floating_point() else value).numpy()
    return np.asarray(value)


def split_example(example: Any) -> tuple[Any, Any]:
    """The input and the label (None if it has none) of one example or one batch."""
    if isinstance(example, Mapping):
        name = next((name for name in _INPUT_NAMES if name in example), None)
        if name is None:
            raise AutoEvalError(
                f"The dataset's rows have the keys {listing(example)}. "
                f"Name the input one of {listing(_INPUT_NAMES)}."
            )
        return example[name], next((example[key] for key in LABEL_NAMES if key in example), None)
    if isinstance(example, tuple | list):
        return example[0], example[1] if len(example) > 1 else None
    return example, None


class DatasetInputs:
    """The inputs of an indexable dataset, fetched only when asked for."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, row: int) -> Any:
        return split_example(self._dataset[row])[0]

    def labels(self) -> np.ndarray | None:
        if split_example(self._dataset[0])[1] is None:
            return None
        return np.stack([as_array(split_example(self._dataset[i])[1]) for i in range(len(self))])


def drain(examples: Iterable[Any], *, batched: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """Run through a loader once, so that its sampler and collate function are honoured."""
    inputs = Spool()
    labels = []
    for example in examples:
        rows, label = split_example(example)
        inputs.append(as_array(rows) if batched else as_array(rows)[None])
        if label is not None:
            labels.append(as_array(label) if batched else as_array(label)[None])
    return inputs.finish(), np.concatenate(labels) if labels else None
