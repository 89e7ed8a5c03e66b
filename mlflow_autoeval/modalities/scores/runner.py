"""In place of a model: the rows are its scores, and perhaps its decisions."""

from dataclasses import dataclass, replace

import numpy as np

from mlflow_autoeval.data.outputs import LOG_PROBS, PREDICTIONS, Outputs, RawOutputs
from mlflow_autoeval.modalities.runner import Runner, Setup
from mlflow_autoeval.modalities.scores.format import ScoreFormat
from mlflow_autoeval.tasks.classification.task import Classification


@dataclass(frozen=True)
class LoggedRows:
    """Shifts change `log_probs`, and leave what was logged as it is."""

    log_probs: np.ndarray
    logged: Outputs


class ScoreRunner(Runner):
    format: ScoreFormat

    def raw_outputs(self, batch: np.ndarray) -> list[RawOutputs]:
        scores, decided = self.format.split(batch)
        return [RawOutputs(scores, len(batch), decided)]

    def load(self, batch: np.ndarray, setup: Setup) -> LoggedRows:
        task = setup.task
        assert isinstance(task, Classification) and task.reading
        scores, decided = self.format.split(batch)
        task.reading.check_scale(scores)
        logged = task.read_outputs([RawOutputs(scores, len(batch))])
        if decided is not None:  # the task's rule only imitates these
            logged.arrays[PREDICTIONS] = decided
        return LoggedRows(logged.log_probs, logged)

    def model_views(
        self, inputs: LoggedRows, setup: Setup, views: frozenset[str]
    ) -> dict[str, np.ndarray]:
        if inputs.log_probs is inputs.logged.log_probs:
            return inputs.logged.arrays
        task = setup.task
        assert isinstance(task, Classification) and task.reading
        as_logits = replace(task.reading, scale="logits", columns=inputs.log_probs.shape[1])
        # A row keeps its decision until a shift carries its scores over to another class.
        before = task.rule.by_scores(inputs.logged.log_probs)
        after = task.rule.by_scores(inputs.log_probs)
        return inputs.logged.arrays | {
            LOG_PROBS: as_logits.log_probabilities(inputs.log_probs),
            PREDICTIONS: np.where(after == before, inputs.logged.predictions, after),
        }
