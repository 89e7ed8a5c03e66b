"""What a task must say: how to read a model's outputs and the targets, and its metrics."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from mlflow_autoeval.data.outputs import PREDICTIONS, Outputs, RawOutputs
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.distribution import TargetDistribution
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.replay import Replay

_FEWEST_ROWS = 20


@dataclass(frozen=True)
class ModelSample:
    """A model's outputs on the first rows of the reference, and what it says of them.

    `are_margins` marks a decision function's scores, and `are_logged` those that come from a log.
    `task` is the one that the model says it is for.
    """

    outputs: Sequence[RawOutputs]
    names: Sequence[Any] | None = None
    are_margins: bool = False
    are_logged: bool = False
    task: str | None = None


class Task(ABC):
    """A subclass is a frozen dataclass, whose fields are learnt from the reference and stored.

    The first of its `metrics` leads: the verdict and `max_drop` go by it. `views` are those that
    `read_outputs` gives, and `score_view` is the one that varies smoothly.
    """

    name: ClassVar[str]
    metrics: ClassVar[Sequence[Metric]]
    score_view: ClassVar[str] = PREDICTIONS
    allows_reduced_precision: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def accepts(cls, targets: np.ndarray, sample: ModelSample) -> bool:
        """Whether a reference is for this task, where the user does not say."""

    @abstractmethod
    def read_outputs(self, raw: Sequence[RawOutputs]) -> Outputs:
        """The outputs of some calls of the model, as one."""

    @abstractmethod
    def read_targets(self, raw: Any, *, partial: bool = False) -> np.ndarray:
        """One for each row. Only with `partial` may a row have none."""

    @classmethod
    def infer(cls, targets: np.ndarray, sample: ModelSample, options: Options) -> Self:
        """What is stored with the reference."""
        return cls()

    def matched(
        self, targets: np.ndarray, sample: ModelSample, options: Options
    ) -> tuple[Self, np.ndarray]:
        """The task and the reference's targets for this model, which may be a later one."""
        return self, targets

    def mismatch(self, options: Options) -> str | None:
        """What it was matched for, if a call's options ask for something else."""
        return None

    @property
    def views(self) -> frozenset[str]:
        return frozenset({PREDICTIONS, self.score_view})

    @property
    def metric(self) -> Metric:
        return self.metrics[0]

    @property
    def default_metrics(self) -> Sequence[Metric]:
        return self.metrics

    @property
    def typical_output(self) -> float:
        """The size of the model's outputs, which tells 1,234 in a log from 1.234."""
        return 1.0

    def cost(self, costs: Any) -> Metric:
        raise AutoEvalError(f"costs applies to classification, and this task is {self.name}.")

    def replay(self, outputs: Outputs) -> Replay:
        """The outputs as scikit-learn's metrics take them."""
        return Replay("regressor", outputs.predictions)

    def made_up_outputs(self, rng: np.random.Generator) -> Outputs:
        """Of all kinds, on which to try a user's metric."""
        return Outputs({PREDICTIONS: rng.uniform(1, 2, 100)})

    def numbered(self) -> Self:
        """With the classes named as scikit-learn's own scorers assume: 1 is the positive one."""
        return self

    def as_written(self, targets: np.ndarray) -> np.ndarray:
        """Targets or predictions in the form that the user knows them."""
        return targets

    @classmethod
    def target_keys(cls, raw: np.ndarray) -> np.ndarray:
        """A 64-bit hash of each target."""
        return pd.util.hash_array(np.array([str(target) for target in raw], object))

    def is_labelled(self, targets: np.ndarray) -> np.ndarray:
        return ~pd.isna(targets).reshape(len(targets), -1).all(axis=1)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Group numbers from 0. Meta-sets vary the mix of the groups."""
        return np.zeros(len(targets), int)

    def margins(self, outputs: Outputs) -> np.ndarray:
        """How far each row's scores are from giving another prediction."""
        return np.zeros(len(outputs))

    def comparable_scores(self, outputs: Outputs) -> np.ndarray:
        """(N, D) numbers by which to recognise the model."""
        return outputs.arrays[self.score_view].reshape(len(outputs), -1)

    def read_logged(self, raw: RawOutputs) -> Outputs:
        """Outputs from a log, which may not be in the reference's form."""
        return self.read_outputs([raw])

    def evidence(self, outputs: Outputs) -> np.ndarray:
        """(N, D) logged scores about zero, for shifts to weaken as damaged inputs would."""
        scores = outputs.arrays[self.score_view].reshape(len(outputs), -1)
        return scores - scores.mean(axis=0)

    def with_evidence(self, outputs: Outputs, evidence: np.ndarray) -> Outputs:
        scores = evidence + outputs.arrays[self.score_view].mean(axis=0)
        return self.read_outputs([RawOutputs(scores, len(scores))])

    def plain_distribution(self, outputs: Outputs) -> TargetDistribution | None:
        """By the model's own scores, for an evaluator that gives none."""
        return None


def check_reference_size(rows: int, counted: str = "rows") -> None:
    if rows < _FEWEST_ROWS:
        raise AutoEvalError(
            f"The reference has {rows} {counted}. It needs at least {_FEWEST_ROWS}, and works well "
            "from 300."
        )
