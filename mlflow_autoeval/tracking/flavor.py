"""The regressor as a pyfunc model."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.options import Options
from mlflow_autoeval.storage.regressor import load_regressor
from mlflow_autoeval.tracking.caller_state import untouched_random_state
from mlflow_autoeval.tracking.models import TrackedModel, resolve_model
from mlflow_autoeval.tracking.signature import UNSET
from mlflow_autoeval.workflows.assessor import Assessor

_SERVED_MARK = "__pyfunc_model_path__"  # MLflow's scoring server sets this private variable
_SERVED_FOLDER = "MLFLOW_AUTOEVAL_SERVED_FOLDER"


class RegressorModel:
    def __init__(self, folder: Path) -> None:
        self._regressor, self._origin = load_regressor(folder, str(folder))
        self._classifier: TrackedModel | None = None

    def predict(self, batch: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """One row, whose columns are the metric keys."""
        try:
            return self._estimated(batch, params)
        except AutoEvalError as error:
            if _SERVED_MARK not in os.environ:
                raise
            # The server shows its caller the message of no other kind of error.
            raise MlflowException.invalid_parameter_value(str(error)) from error

    def _estimated(self, batch: Any, params: dict[str, Any] | None) -> pd.DataFrame:
        with untouched_random_state():
            rows = self._regressor.format.read(self._collected(batch))
            given = {key: each for key, each in (params or {}).items() if each != UNSET.get(key)}
            options = dict.fromkeys(self._regressor.estimators, Options.parse(given))
            assessor = Assessor.of(self._regressor, self._loaded_classifier().model, rows, options)
            if not assessor.model_is_unchanged():
                raise AutoEvalError(
                    "The regressor's classifier no longer answers as it did. Fit a new regressor."
                )
            assessment = assessor.assess(assessor.observe(rows))
        return pd.DataFrame(
            [{k: v for name in options for k, v in assessment.metrics(name).items()}]
        )

    def _collected(self, batch: Any) -> Collection:
        _check_may_read(batch)
        # JSON gives a table as a dict of columns.
        collection = collect(pd.DataFrame(batch) if isinstance(batch, Mapping) else batch)
        if _SERVED_MARK in os.environ:
            for path in self._regressor.format.files_named_in(collection):
                _check_may_read(path)
        return collection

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


def _check_may_read(item: Any) -> None:
    """A server's callers must not be able to make it read its own files."""
    if _SERVED_MARK not in os.environ or not isinstance(item, str | os.PathLike):
        return
    folder = os.environ.get(_SERVED_FOLDER)
    if not (folder and Path(item).expanduser().resolve().is_relative_to(Path(folder).resolve())):
        raise AutoEvalError(
            f"A served regressor reads files only below the folder in {_SERVED_FOLDER}. Post the "
            "rows themselves, or set that variable for the server."
        )


def _load_pyfunc(path: str) -> RegressorModel:
    return RegressorModel(Path(path))
