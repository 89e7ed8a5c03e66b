"""What a kind of input must say: how to recognise it, run a model on it, and shift it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.rows import InputFormat, Rows
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.modalities.runner import Runner
from mlflow_autoeval.modalities.shift import Shift
from mlflow_autoeval.models.encoder import Encoder
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.task import Task

Embed = Callable[[Rows], np.ndarray]


class Modality(ABC):
    """It has no state: what is learnt from a reference is in its `format`."""

    format: type[InputFormat]
    rows_are_cheap = False  # to run the model on, so that samples and meta-sets can be larger
    may_refuse_shifts = False  # as a linear model refuses missing values
    default_encoder: Encoder | None = None  # a kind that has one also has an `embedder`

    @abstractmethod
    def infer(self, collection: Collection, model: Model, options: Options) -> InputFormat | None:
        """The reference's format, or None if it is of another kind."""

    @abstractmethod
    def shifts(self) -> Mapping[str, Shift]:
        """Those of the default recipe."""

    def runner(self, rows: Rows, model: Model, options: Options) -> Runner:
        return Runner(rows.format, model.on_arrays(rows.subset(slice(4)).batch(), options))

    def as_the_model_sees(self, rows: Rows, runner: Runner, task: Task) -> InputFormat:
        """The reference's format, with how far the model goes by each part of a row."""
        return rows.format

    def embedder(self, folder: Path, device: Any) -> Embed:
        """The pretrained encoder in a folder, on a torch device."""
        raise NotImplementedError

    def all_shifts(self) -> Mapping[str, Shift]:
        return self.shifts()

    def paper_shifts(self, options: Options) -> tuple[list[str], int]:
        """The shifts of the published recipe, and how many of them each set has."""
        raise AutoEvalError("recipe='paper' is defined for images only. Use recipe='wide'.")

    def shift_assets(self, options: Options) -> np.ndarray | None:
        """Anything of the user's that shifts draw on."""
        return None
