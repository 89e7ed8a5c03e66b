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
from mlflow_autoeval.modalities.table.shifts import SHIFTS
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options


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
    moves_with_the_world = True

    def infer(self, collection: Collection, model: Model, options: Options) -> TableFormat:
        return TableFormat.infer(collection, model.input.columns, model.input.known_values)

    def runner(self, rows: Rows, model: Model, options: Options) -> Runner:
        return TableRunner(rows, model, options)

    def shifts(self) -> Mapping[str, Shift]:
        return SHIFTS

    def concept_drift(self, squared_gaps: np.ndarray) -> float:
        """By how many standard deviations a typical column has moved."""
        distance = max(squared_gaps.mean(), 0) ** 0.5
        return float(np.clip(0.7 * (distance - 0.05), 0, 0.14))
