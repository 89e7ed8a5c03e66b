"""A meta-set is a recipe, never data: reference rows, a seed, and the shifts to apply."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlflow_autoeval.data.rows import InputFormat
from mlflow_autoeval.modalities.registry import modality_named
from mlflow_autoeval.modalities.shift import Draw


@dataclass(frozen=True)
class MetaSet:
    rows: np.ndarray
    seed: int
    shifts: Mapping[str, float] = field(default_factory=dict)  # name to severity, in order
    fold: int = 0
    everywhere: bool = False  # as in `Draw`

    def apply(
        self,
        inputs: Any,
        targets: np.ndarray,
        chunk: int,
        input_format: InputFormat,
        assets: np.ndarray | None,
    ) -> tuple[Any, np.ndarray]:
        shifts = modality_named(input_format.kind).all_shifts()
        for step, (name, severity) in enumerate(self.shifts.items()):
            per_set = np.random.default_rng([self.seed, step])
            per_row = np.random.default_rng([self.seed, step, chunk + 1])
            draw = Draw(per_set, per_row, input_format, assets, self.everywhere)
            inputs, targets = shifts[name](inputs, targets, severity, draw)
        return inputs, targets
