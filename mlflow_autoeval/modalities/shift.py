"""A shift changes a batch, and may move its targets, as a crop moves boxes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Draw:
    """Randomness for one shift. `per_set` is the same in each chunk of a set; `per_row` is not.

    With `everywhere`, a shift that would pick some parts of the input changes all of them.
    """

    per_set: np.random.Generator
    per_row: np.random.Generator
    format: Any
    assets: np.ndarray | None = None
    everywhere: bool = False

    def sign(self) -> int:
        return int(self.per_set.choice((-1, 1)))


# Inputs, targets and a severity in [0, 1], to inputs and targets.
Shift = Callable[[Any, np.ndarray, float, Draw], tuple[Any, np.ndarray]]
InputChange = Callable[[Any, float, Draw], Any]


def keeping_targets(change: InputChange) -> Shift:
    return lambda inputs, targets, severity, draw: (change(inputs, severity, draw), targets)
