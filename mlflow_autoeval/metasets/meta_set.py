"""A meta-set is a recipe, never data: reference rows, a seed, and the shifts to apply."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlflow_autoeval.data.rows import InputFormat


@dataclass(frozen=True)
class Draw:
    """Randomness for one shift. `per_set` is the same in each chunk of a set; `per_row` is not."""

    per_set: np.random.Generator
    per_row: np.random.Generator
    format: Any
    backgrounds: np.ndarray | None
    every_column: bool

    def sign(self) -> int:
        return int(self.per_set.choice((-1, 1)))


Shift = Callable[[Any, float, Draw], Any]  # a loaded batch and a severity in [0, 1], to a batch


@dataclass(frozen=True)
class MetaSet:
    rows: np.ndarray
    seed: int
    shifts: Mapping[str, float] = field(default_factory=dict)  # name to severity, in order
    fold: int = 0
    every_column: bool = False  # for a table; otherwise each shift picks some

    def apply(
        self, loaded: Any, chunk: int, input_format: InputFormat, backgrounds: np.ndarray | None
    ) -> Any:
        shifts = all_shifts(input_format.kind)
        for step, (name, severity) in enumerate(self.shifts.items()):
            per_set = np.random.default_rng([self.seed, step])
            per_row = np.random.default_rng([self.seed, step, chunk + 1])
            draw = Draw(per_set, per_row, input_format, backgrounds, self.every_column)
            loaded = shifts[name](loaded, severity, draw)
        return loaded


def wide_shifts(kind: str) -> Mapping[str, Shift]:
    """Imported on demand, so that tables and text need no torch."""
    if kind == "images":
        from mlflow_autoeval.metasets.image_shifts import SHIFTS
    elif kind == "table":
        from mlflow_autoeval.metasets.table_shifts import SHIFTS
    elif kind == "text":
        from mlflow_autoeval.metasets.text_shifts import SHIFTS
    else:
        from mlflow_autoeval.metasets.score_shifts import SHIFTS
    return SHIFTS


def all_shifts(kind: str) -> Mapping[str, Shift]:
    if kind != "images":
        return wide_shifts(kind)
    from mlflow_autoeval.metasets.paper_shifts import CIFAR_SHIFTS, DIGIT_SHIFTS

    return {**wide_shifts(kind), **CIFAR_SHIFTS, **DIGIT_SHIFTS}
