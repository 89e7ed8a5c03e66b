"""What MLflow loads by itself: the evaluators, and `mlflow.data.from_images`.

This module stands outside the package because importing the package wraps `mlflow.evaluate`.
Being installed must change nothing, so the package is imported only once someone asks for it.
The package never imports this module.
"""

import sys
from functools import cache
from importlib.metadata import distribution
from typing import Any

from mlflow.data.dataset import Dataset


def from_images(
    images: Any, targets: Any = None, *, name: str | None = None, digest: str | None = None
) -> Dataset:
    """Carry images in any accepted form (array, tensor, dataset, folder) through `evaluate`.

    Example:
        >>> import mlflow
        >>> import numpy as np
        >>> mlflow.data.from_images(np.zeros((5, 28, 28), np.uint8), name="monday").profile
        {'num_rows': 5}
    """
    from mlflow_autoeval.tracking.dataset import RowsDataset

    return RowsDataset(images, targets, name=name, digest=digest)


@cache
def _installed_evaluators() -> dict[str, str]:
    """Each evaluator's name, by the attribute that its entry point asks this module for."""
    points = distribution("mlflow-autoeval").entry_points.select(group="mlflow.model_evaluator")
    return {point.attr: point.name for point in points}


def __getattr__(attribute: str) -> type:
    """One evaluator class for each name, since MLflow does not tell a class its own."""
    if attribute not in _installed_evaluators():
        raise AttributeError(attribute)
    name = _installed_evaluators()[attribute]
    from mlflow.models.evaluation import ModelEvaluator

    class Evaluator(ModelEvaluator):
        @classmethod
        def can_evaluate(cls, *, model_type: Any, **kwargs: Any) -> bool:  # type: ignore[override]
            calls = sys.modules.get("mlflow_autoeval.tracking.current_call")
            return model_type == "autoeval" or bool(calls and calls.was_asked_for(name))

        def evaluate(self, **arguments: Any) -> Any:  # type: ignore[override]
            from mlflow_autoeval.tracking.evaluation import evaluate

            return evaluate(name, **arguments)

    return Evaluator
