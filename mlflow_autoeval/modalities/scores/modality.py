"""Logged predictions as a kind of input."""

from collections.abc import Mapping

import numpy as np

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.modalities.modality import Modality
from mlflow_autoeval.modalities.runner import Runner
from mlflow_autoeval.modalities.scores.format import ScoreFormat
from mlflow_autoeval.modalities.scores.runner import ScoreRunner
from mlflow_autoeval.modalities.scores.shifts import SHIFTS
from mlflow_autoeval.modalities.shift import Shift
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options


class LoggedScores(Modality):
    format = ScoreFormat
    rows_are_cheap = True

    def infer(self, collection: Collection, model: Model, options: Options) -> ScoreFormat | None:
        return ScoreFormat.infer(collection, options.predictions) if model.is_absent else None

    def runner(self, rows: Rows, model: Model, options: Options) -> Runner:
        return ScoreRunner(rows.format, np.asarray)

    def shifts(self) -> Mapping[str, Shift]:
        return SHIFTS
