"""Labels as users write them, matched to the model's outputs by name."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.cells import MISSING_WORDS
from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.data.names import label_name, spelt_names
from mlflow_autoeval.errors import MULTILABEL, AutoEvalError, listing

# In place of a class index:
OTHER = -1  # the row belongs to none of the model's classes, so every prediction is wrong
UNLABELLED = -2

_logger = logging.getLogger(__name__)
_WHOLE_NUMBER = re.compile(r"-?\d+")
_OTHER_NAME = "other"
_TWINS = {"True": "1", "False": "0", "1": "True", "0": "False", "t": "True", "f": "False"}


def label_names(labels: Any) -> np.ndarray:
    """One name for each row, even of one-hot rows. It is empty where the row has no label."""
    return spelt_names(_one_for_each_row(as_array(labels)))


def class_indices(labels: Any, classes: Sequence[str], *, partial: bool = False) -> np.ndarray:
    """Each row's class, or OTHER. With `partial`, a row may be UNLABELLED."""
    codes, distinct = pd.factorize(label_names(labels))
    known = {name: index for index, name in enumerate(classes)}
    folded = {name.casefold(): name for name in classes}
    if len(folded) == len(classes):  # letter case tells no class from another
        typed = (name for name in distinct if name not in MISSING_WORDS)
        known |= {n: known[folded[n.casefold()]] for n in typed if n.casefold() in folded}
    special = dict.fromkeys(("", *MISSING_WORDS), UNLABELLED)
    if _OTHER_NAME not in folded:
        special |= {name: OTHER for name in distinct if name.casefold() == _OTHER_NAME}
    named = [name for name in distinct if name in known or name not in special]
    unknown = sorted(name for name in named if name not in known)
    if unknown and len(classes) == 2 and all(_TWINS.get(name) in known for name in unknown):
        known |= {name: known[_TWINS[name]] for name in unknown}
    elif unknown and not any(map(_WHOLE_NUMBER.fullmatch, classes)):
        # Numbers can then only be positions.
        positions = {str(position): position for position in range(len(classes))}
        known = positions if set(named) <= set(positions) else known
    if unknown := [name for name in unknown if name not in known]:
        raise AutoEvalError(
            f"The labels {listing(unknown)} are not among the model's classes "
            f"({listing(classes, 12)}). Pass classes=, the class names in the order of the "
            "model's outputs, or fix the labels. Write 'other' for a row of no class."
        )
    meanings = special | known
    indices = np.array([meanings[name] for name in distinct])[codes]
    if not partial and (missing := indices == UNLABELLED).any():
        raise AutoEvalError(f"Row {missing.argmax()} has no label. Label it or leave the row out.")
    return indices


def _one_for_each_row(labels: np.ndarray) -> np.ndarray:
    """One-hot rows become class numbers, and rows with several labels are refused."""
    if labels.dtype.names:
        labels = pd.DataFrame(labels).apply(pd.to_numeric, errors="coerce").to_numpy()
    nested = list | tuple | set | np.ndarray
    first = next((label for label in labels if label is not None), None)
    if labels.dtype == object and labels.ndim == 1 and isinstance(first, nested):
        present = np.array([isinstance(row, nested) for row in labels])
        if not present.all():
            partial = labels.copy()
            partial[present] = _one_for_each_row(labels[present])
            return partial
        if len({len(row) for row in labels}) > 1:
            raise AutoEvalError(MULTILABEL.format(sign="The labels are lists of several lengths"))
        labels = np.array([list(row) for row in labels])
    if labels.ndim == 1 or labels.shape[1] == 1:
        return labels.reshape(len(labels))
    if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
        raise AutoEvalError(MULTILABEL.format(sign="The labels have several columns, not one-hot"))
    return labels.argmax(axis=1)


def typed_classes(classes: Sequence[str]) -> np.ndarray:
    """As numbers or booleans, where that is what all the names stand for."""
    if set(classes) == {"False", "True"}:
        return np.array(classes) == "True"
    are_numbers = all(_WHOLE_NUMBER.fullmatch(name) and str(int(name)) == name for name in classes)
    return np.array(list(map(int, classes)) if are_numbers else classes)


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
    distinct = sorted(set(names) - {""})
    ordinary = [name for name in distinct if name.casefold() != _OTHER_NAME]
    # "other" is a class of the model's only if the outputs leave room for it.
    is_class = len(distinct) == outputs and not all(map(_WHOLE_NUMBER.fullmatch, ordinary))
    orders = _possible_orders(distinct if is_class or not ordinary else ordinary, outputs)
    hits = {
        name: np.array(order, object)[predicted] == names[: len(predicted)]
        for name, order in orders.items()
    }
    best, *others = sorted(hits, key=lambda name: -hits[name].mean())
    if not others:
        return orders[best]
    wins = np.count_nonzero(hits[best] & ~hits[others[0]])
    losses = np.count_nonzero(~hits[best] & hits[others[0]])
    if wins < 5 + 3 * losses:
        raise AutoEvalError(
            f"The classes could be in {best} ({hits[best].mean():.0%} right) or {others[0]} "
            f"({hits[others[0]].mean():.0%} right). Check preprocess, or pass classes=, in the "
            "order of the model's outputs."
        )
    _logger.info("Reading the classes in %s: %.0f%% are right so.", best, 100 * hits[best].mean())
    return orders[best]


def _possible_orders(distinct: list[str], outputs: int) -> dict[str, list[str]]:
    if not distinct or not all(map(_WHOLE_NUMBER.fullmatch, distinct)):
        orders = {"text order": distinct} if len(distinct) == outputs else {}
    else:
        by_number = sorted(distinct, key=int)
        present = set(distinct)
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
            "order of its outputs. If it is not, pass task=."
        )
    return orders
