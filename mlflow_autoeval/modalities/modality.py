"""What a kind of input must say: how to recognise it, run a model on it, and shift it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.rows import InputFormat, Rows
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.modalities.runner import Runner
from mlflow_autoeval.modalities.shift import Shift
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options


class Modality(ABC):
    """It has no state: what is learnt from a reference is in its `format`."""

    format: type[InputFormat]
    rows_are_cheap = False  # to run the model on, so that samples and meta-sets can be larger
    may_refuse_shifts = False  # as a linear model refuses missing values
    # Whether a change in such inputs is often a change in the world, and no damage.
    moves_with_the_world = False
    shows_inputs = True

    @abstractmethod
    def infer(self, collection: Collection, model: Model, options: Options) -> InputFormat | None:
        """The reference's format, or None if it is of another kind."""

    @abstractmethod
    def shifts(self) -> Mapping[str, Shift]:
        """Those of the default recipe."""

    def runner(self, rows: Rows, model: Model, options: Options) -> Runner:
        return Runner(rows.format, model.on_arrays(rows.subset(slice(4)).batch(), options))

    def all_shifts(self) -> Mapping[str, Shift]:
        return self.shifts()

    def paper_shifts(self, options: Options) -> tuple[list[str], int]:
        """The shifts of the published recipe, and how many of them each set has."""
        raise AutoEvalError("recipe='paper' is defined for images only. Use recipe='wide'.")

    def shift_assets(self, options: Options) -> np.ndarray | None:
        """Anything of the user's that shifts draw on."""
        return None

    def concept_drift(self, squared_gaps: np.ndarray) -> float | None:
        """How far a fraction such as accuracy may fall unseen, as a standard deviation.

        Where inputs have moved, their relation to the target may have moved too. `squared_gaps`
        is the movement of each described input's mean. None where that tells nothing.
        """
        return None
