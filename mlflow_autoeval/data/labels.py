"""Labels as users write them, matched to the model's outputs by name."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.errors import AutoEvalError, listing

_logger = logging.getLogger(__name__)
_WHOLE_NUMBER = re.compile(r"-?\d+")


def label_name(label: Any) -> str:
    """One spelling for 3, 3.0 and "3", and for True and "TRUE"."""
    text = unicodedata.normalize("NFC", str(label).strip())
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def label_names(labels: Any) -> np.ndarray:
    labels = as_array(labels)
    if labels.dtype == object and np.ndim(labels[0]):
        labels = np.stack(labels)
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
            raise AutoEvalError("Labels with several columns must be one-hot: one class a row.")
        labels = labels.argmax(axis=1)
    codes, distinct = pd.factorize(labels.reshape(len(labels)))
    if (codes < 0).any():
        raise AutoEvalError(f"Row {codes.argmin()} has no label. Label it or leave the row out.")
    return np.array([label_name(label) for label in distinct], object)[codes]


def class_indices(labels: Any, classes: Sequence[str]) -> np.ndarray:
    names = label_names(labels)
    indices = pd.Index(classes).get_indexer(names)
    if (indices >= 0).all():
        return indices
    distinct = sorted(set(names))
    if not any(map(_WHOLE_NUMBER.fullmatch, classes)):  # so numbers can only mean positions
        positions = {str(position): position for position in range(len(classes))}
        if all(name in positions for name in distinct):
            return np.array([positions[name] for name in names])
    unknown = [name for name in distinct if name not in classes]
    folded = {name.casefold(): name for name in classes}
    hint = "Pass classes=, the class names in the order of the model's outputs, or fix the labels."
    if (near := folded.get(unknown[0].casefold())) is not None:
        hint = f"{unknown[0]!r} differs from {near!r} only in letter case."
    raise AutoEvalError(
        f"The labels {listing(unknown)} are not among the model's classes "
        f"({listing(classes, 12)}). {hint}"
    )


def checked_classes(classes: Any, outputs: int) -> list[str]:
    if isinstance(classes, str | set | dict):
        raise AutoEvalError("classes must be a list of names, in the order of the model's outputs.")
    names = [label_name(name) for name in classes]
    if len(names) != outputs or len(set(names)) != outputs:
        raise AutoEvalError(
            f"classes has {len(names)} names ({len(set(names))} distinct), but the model has "
            f"{outputs} outputs. Give each output one name, in order."
        )
    return names


def infer_classes(names: np.ndarray, outputs: int, predicted: np.ndarray) -> list[str]:
    """Class names for a model that has none, given its predictions on the first rows."""
    orders = _possible_orders(sorted(set(names)), outputs)
    hits = {
        name: np.array(order, object)[predicted] == names[: len(predicted)]
        for name, order in orders.items()
    }
    best, *others = sorted(hits, key=lambda name: -hits[name].mean())
    if not others:
        return orders[best]
    wins, losses = (hits[best] & ~hits[others[0]]).sum(), (~hits[best] & hits[others[0]]).sum()
    if wins < 5 + 3 * losses:
        raise AutoEvalError(
            f"The classes could be in {best} ({hits[best].mean():.0%} right) or {others[0]} "
            f"({hits[others[0]].mean():.0%} right). Check preprocess, or pass classes=, in the "
            "order of the model's outputs."
        )
    _logger.info("Reading the classes in %s: %.0f%% are right so.", best, 100 * hits[best].mean())
    return orders[best]


def _possible_orders(distinct: list[str], outputs: int) -> dict[str, list[str]]:
    if not all(map(_WHOLE_NUMBER.fullmatch, distinct)):
        orders = {"text order": distinct} if len(distinct) == outputs else {}
    else:
        by_number, present = sorted(distinct, key=int), set(distinct)
        if len(distinct) != outputs:
            first = next((n for n in (0, 1) if int(by_number[-1]) < outputs + n), None)
            numbered = [] if first is None else [str(first + n) for n in range(outputs)]
            by_number = numbered if present <= set(numbered) else []
        orders = {"number order": by_number} if by_number else {}
        if any(a != b and a in present for a, b in zip(by_number, sorted(by_number), strict=True)):
            orders["text order"] = sorted(by_number)
        if by_number[:1] == ["0"] and "0" not in distinct:
            orders["number order from 1"] = [str(1 + n) for n in range(outputs)]
    if not orders:
        raise AutoEvalError(
            f"The labels have {len(distinct)} values ({listing(distinct)}) but the model has "
            f"{outputs} outputs. If it is a classifier, pass classes=, the class names in the "
            "order of its outputs."
        )
    return orders
