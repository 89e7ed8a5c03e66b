"""What a task must say: how to read a model's outputs and the targets, and its metrics."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from mlflow_autoeval.data.outputs import PREDICTIONS, Outputs, RawOutputs
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.distribution import TargetDistribution
from mlflow_autoeval.tasks.metric import Metric


@dataclass(frozen=True)
class ModelSample:
    """A model's outputs on the first rows of the reference, and what it says of them.

    `are_margins` marks a decision function's scores, and `are_logged` those that come from a log.
    """

    outputs: Sequence[RawOutputs]
    names: Sequence[Any] | None = None
    are_margins: bool = False
    are_logged: bool = False


class Task(ABC):
    """A subclass is a frozen dataclass, whose fields are learnt from the reference and stored.

    The first of its `metrics` leads: it has the interval, the gate and the verdict. `views` are
    those that `read_outputs` gives, and `score_view` is the one that varies smoothly.
    """

    name: ClassVar[str]
    metrics: ClassVar[Sequence[Metric]]
    score_view: ClassVar[str] = PREDICTIONS

    @classmethod
    @abstractmethod
    def accepts(cls, targets: np.ndarray) -> bool:
        """Whether a reference with these targets is for this task."""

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

    def measure(self, targets: np.ndarray, outputs: Outputs) -> dict[str, float]:
        return {metric.name: metric(targets, outputs) for metric in self.metrics}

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

    def selection_gap(
        self, outputs: Outputs, distribution: TargetDistribution | None, labelled: np.ndarray
    ) -> float:
        """By how much the leading metric is expected to be higher on the unlabelled rows."""
        return 0.0
