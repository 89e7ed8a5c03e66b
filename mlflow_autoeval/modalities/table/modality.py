"""Tables as a kind of input."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.outputs import FEATURES, REALIGNED
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.modalities.modality import Modality
from mlflow_autoeval.modalities.runner import Runner, Setup
from mlflow_autoeval.modalities.shift import Shift
from mlflow_autoeval.modalities.table.format import TableFormat
from mlflow_autoeval.modalities.table.importance import with_importances
from mlflow_autoeval.modalities.table.shifts import SHIFTS
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.task import Task


class TableRunner(Runner):
    format: TableFormat

    def __init__(self, rows: Rows, model: Model, options: Options) -> None:
        assert isinstance(rows.format, TableFormat)
        call = model.on_frames if rows.format.named else model.on_arrays
        super().__init__(rows.format, call(rows.subset(slice(4)).batch(), options))
        has_numbers = any("mean" in column for column in self.format.features)
        self.views = frozenset({FEATURES, REALIGNED} if has_numbers else {FEATURES})

    def extra_views(
        self, inputs: pd.DataFrame, setup: Setup, views: frozenset[str]
    ) -> dict[str, np.ndarray]:
        arrays = {}
        if FEATURES in views:
            arrays[FEATURES] = self.format.encode(inputs)
        if REALIGNED in views:
            realigned = self.model_views(self.format.realigned(inputs), setup, views)
            arrays[REALIGNED] = realigned[setup.task.score_view]
        return arrays


class Table(Modality):
    format = TableFormat
    rows_are_cheap = True
    may_refuse_shifts = True

    def infer(self, collection: Collection, model: Model, options: Options) -> TableFormat:
        return TableFormat.infer(collection, model.input.columns, model.input.known_values)

    def runner(self, rows: Rows, model: Model, options: Options) -> Runner:
        return TableRunner(rows, model, options)

    def as_the_model_sees(self, rows: Rows, runner: Runner, task: Task) -> TableFormat:
        return with_importances(rows, runner, task)

    def shifts(self) -> Mapping[str, Shift]:
        return SHIFTS
