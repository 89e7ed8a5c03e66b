"""The regressor as a pyfunc model."""

from pathlib import Path
from typing import Any

import pandas as pd

from mlflow_autoeval.data.collection import collect
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.stored_regressor import load_regressor
from mlflow_autoeval.tracking.models import TrackedModel, resolve_model
from mlflow_autoeval.tracking.runs import untouched_random_state
from mlflow_autoeval.workflows.assessment import Estimator


class RegressorModel:
    def __init__(self, folder: Path) -> None:
        self._regressor, self._origin = load_regressor(folder, str(folder))
        self._classifier: TrackedModel | None = None

    def predict(self, batch: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """One row, whose columns are the metric keys."""
        with untouched_random_state():
            rows = self._regressor.format.read(collect(batch))
            options = dict.fromkeys(self._regressor.states, Options.parse(params or {}))
            estimator = Estimator.of(
                self._regressor, self._loaded_classifier().model, rows, options
            )
            assessment = estimator.assess(estimator.observe(rows))
        return pd.DataFrame(
            [{k: v for name in options for k, v in assessment.metrics(name).items()}]
        )

    def _loaded_classifier(self) -> TrackedModel:
        if self._classifier is None:
            found = resolve_model(self._origin.classifier_uri)
            if found.identity != self._origin.classifier_id:
                raise AutoEvalError(
                    f"The regressor's classifier ({self._origin.classifier_id}) was never logged, "
                    "or has been replaced. Pass it to mlflow.evaluate, with the option regressor."
                )
            self._classifier = found
        return self._classifier


def _load_pyfunc(path: str) -> RegressorModel:
    return RegressorModel(Path(path))
