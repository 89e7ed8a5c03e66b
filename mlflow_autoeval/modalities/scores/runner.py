"""In place of a model: the rows are its scores, and perhaps its decisions."""

from dataclasses import dataclass

import numpy as np

from mlflow_autoeval.data.outputs import Outputs, RawOutputs
from mlflow_autoeval.modalities.runner import Runner, Setup
from mlflow_autoeval.modalities.scores.format import ScoreFormat
from mlflow_autoeval.tasks.task import Task


@dataclass(frozen=True)
class LoggedRows:
    """Shifts set `changed`, and leave what was logged as it is."""

    task: Task
    logged: Outputs
    changed: np.ndarray | None = None

    @property
    def evidence(self) -> np.ndarray:
        return self.task.evidence(self.logged) if self.changed is None else self.changed

    @property
    def outputs(self) -> Outputs:
        if self.changed is None:
            return self.logged
        return self.task.with_evidence(self.logged, self.changed)


class ScoreRunner(Runner):
    format: ScoreFormat

    def raw_outputs(self, batch: np.ndarray) -> list[RawOutputs]:
        scores, decided = self.format.split(batch)
        return [RawOutputs(scores, len(batch), decided)]

    def load(self, batch: np.ndarray, setup: Setup) -> LoggedRows:
        return LoggedRows(setup.task, setup.task.read_logged(*self.raw_outputs(batch)))

    def model_views(
        self, inputs: LoggedRows, setup: Setup, views: frozenset[str]
    ) -> dict[str, np.ndarray]:
        return inputs.outputs.arrays
