"""The mean cost of a row, from a table of costs by true and predicted class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval.tasks.classification.distribution import ClassDistribution
from mlflow_autoeval.tasks.classification.labels import OTHER, class_indices
from mlflow_autoeval.tasks.distribution import TargetDistribution
from mlflow_autoeval.tasks.metric import Metric


class Cost(Metric):
    """The table's last row is for rows of no class, where the index OTHER finds it."""

    name = "cost"
    title = "cost"
    greater_is_better = False

    def __init__(self, costs: Any, classes: Sequence[str]) -> None:
        self._classes = classes
        self.table = _table(costs, classes)
        self.bounds = (0 if self.table.min() >= 0 else -np.inf, np.inf)

    def by_class(self) -> dict[str, dict[str, float]]:
        """In a form that JSON holds, and that gives the same table again."""
        has_other = any(name.casefold() == "other" for name in self._classes)
        names = [*self._classes, *([] if has_other else ["other"])]
        return pd.DataFrame(self.table[: len(names)], names, self._classes).to_dict("index")

    def __call__(self, targets: np.ndarray, outputs: Outputs) -> float:
        return float(self.table[targets, outputs.predictions].mean())

    def expected(self, distribution: TargetDistribution, outputs: Outputs) -> float:
        if not isinstance(distribution, ClassDistribution):
            return super().expected(distribution, outputs)
        confusion = distribution.confusion
        unknown = np.bincount(outputs.predictions, minlength=len(confusion)) - confusion.sum(axis=0)
        return float((np.vstack([confusion, unknown]) * self.table).sum() / len(outputs))


def _table(costs: Any, classes: Sequence[str]) -> np.ndarray:
    cells = _cells(costs, classes)
    true, predicted = (_positions(cells.index.get_level_values(n), classes) for n in (0, 1))
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    if not np.isfinite(values).all():
        raise AutoEvalError(f"costs must be numbers, not {listing(cells[~np.isfinite(values)])}.")
    if (predicted == OTHER).any():
        raise AutoEvalError("In costs, 'other' can only be a true class: it is never predicted.")
    table = np.zeros((len(classes) + 1, len(classes)))
    table[true, predicted] = values
    if OTHER not in true:
        table[OTHER] = table[:OTHER].max(axis=0)
    return table


def _cells(costs: Any, classes: Sequence[str]) -> pd.Series:
    """Indexed by true class and predicted class."""
    if isinstance(costs, pd.DataFrame):
        costs = {true: dict(row) for true, row in costs.iterrows()}
    elif not isinstance(costs, Mapping):
        matrix = np.asarray(costs, object)
        if matrix.shape != (len(classes), len(classes)):
            raise AutoEvalError(
                f"costs has the shape {matrix.shape}. It needs a row for each true class and a "
                f"column for each predicted class, in the order {listing(classes)}."
            )
        return _cells(pd.DataFrame(matrix, classes, classes), classes)
    if all(isinstance(row, Mapping) for row in costs.values()):
        costs = {(true, name): cost for true, row in costs.items() for name, cost in row.items()}
    if not costs or not all(isinstance(key, tuple) and len(key) == 2 for key in costs):
        raise AutoEvalError("costs must be a table, as in {true class: {predicted class: cost}}.")
    return pd.Series(list(costs.values()), pd.MultiIndex.from_tuples(costs), object)


def _positions(names: pd.Index, classes: Sequence[str]) -> np.ndarray:
    try:
        return class_indices(names.to_numpy(object), classes)
    except AutoEvalError as error:
        raise AutoEvalError(
            f"costs names the classes {listing(names.unique())}, but the model's are "
            f"{listing(classes)}."
        ) from error
