"""A model with its input format: batches in, views out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlflow_autoeval.data.outputs import PREDICTIONS, Outputs, RawOutputs
from mlflow_autoeval.data.rows import Batch, InputFormat
from mlflow_autoeval.models.model import Predict
from mlflow_autoeval.tasks.task import Task


@dataclass(frozen=True)
class Setup:
    """How to run a model, as learnt from the reference and stored with the regressor."""

    task: Task
    reduced_precision: bool = False
    channel_statistics: Sequence[np.ndarray] = ()

    @property
    def precision(self) -> str:
        return "bfloat16" if self.reduced_precision else "float32"


class Runner:
    """It gives the task's views. A subclass adds those in `views`, from `extra_views`."""

    views: frozenset[str] = frozenset()
    on_accelerator = False
    has_layers = False

    def __init__(self, input_format: InputFormat, predict: Predict) -> None:
        self.format = input_format
        self._predict = predict

    def raw_outputs(self, batch: Batch) -> list[RawOutputs]:
        """The model's own outputs, at full precision."""
        return [RawOutputs.of(self._predict(batch), len(batch))]

    def calibrate(self, batch: Batch, task: Task, *, exact: bool) -> Setup:
        """The fastest setup worth trying, given some reference rows."""
        return Setup(task)

    def load(self, batch: Batch, setup: Setup) -> Any:
        """A batch in the form that shifts and `observe` take."""
        return batch

    def observe(self, inputs: Any, setup: Setup, views: frozenset[str]) -> Outputs:
        arrays = self.model_views(inputs, setup, views) if PREDICTIONS in views else {}
        return Outputs(arrays | self.extra_views(inputs, setup, views))

    def model_views(
        self, inputs: Any, setup: Setup, views: frozenset[str]
    ) -> dict[str, np.ndarray]:
        return setup.task.read_outputs(self.raw_outputs(inputs)).arrays

    def extra_views(
        self, inputs: Any, setup: Setup, views: frozenset[str]
    ) -> dict[str, np.ndarray]:
        return {}
