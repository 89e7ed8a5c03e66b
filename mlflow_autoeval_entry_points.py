"""What MLflow loads by itself: the evaluators, and `mlflow.data.from_images`.

This module stands outside the package because importing the package wraps `mlflow.evaluate`.
Being installed must change nothing, so the package is imported only once someone asks for it.
"""

import sys
from typing import Any

from mlflow.data.dataset import Dataset

MODEL_TYPE = "autoeval"
EVALUATORS = (
    "dal", "dal-c", "dal-f", "fid", "fid-net", "atc", "rotation", "confscore", "entropy", "kcfca",
    "doc", "cott", "nuclear-norm",
)  # fmt: skip


def from_images(
    images: Any, targets: Any = None, *, name: str | None = None, digest: str | None = None
) -> Dataset:
    """Carry images in any accepted form (array, tensor, dataset, folder) through `evaluate`."""
    from mlflow_autoeval.tracking.dataset import RowsDataset

    return RowsDataset(images, targets, name=name, digest=digest)


def __getattr__(attribute: str) -> type:
    """One evaluator class for each name, since MLflow does not tell a class its own."""
    name = attribute.replace("_", "-")
    if name not in EVALUATORS:
        raise AttributeError(attribute)
    from mlflow.models.evaluation import ModelEvaluator

    class Evaluator(ModelEvaluator):
        @classmethod
        def can_evaluate(cls, *, model_type: Any, **kwargs: Any) -> bool:  # type: ignore[override]
            wrapper = sys.modules.get("mlflow_autoeval.tracking.wrapper")
            return model_type == MODEL_TYPE or bool(wrapper and wrapper.was_asked_for(name))

        def evaluate(self, **arguments: Any) -> Any:  # type: ignore[override]
            from mlflow_autoeval.tracking.evaluation import evaluate

            return evaluate(name, **arguments)

    return Evaluator
