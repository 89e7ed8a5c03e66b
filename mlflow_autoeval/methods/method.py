"""What a published method is given, and what it declares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.data.labels import OTHER
from mlflow_autoeval.options import Options

State = dict[str, np.ndarray]  # all that a method remembers; it is stored as it is


@dataclass(frozen=True)
class Labelled:
    """Outputs on labelled rows, in an order in which any prefix is a fair sample."""

    outputs: Outputs
    labels: np.ndarray

    @property
    def correct(self) -> np.ndarray:
        return self.outputs.predicted == self.labels

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def class_shares(self) -> np.ndarray:
        counts = np.bincount(
            self.labels[self.labels != OTHER], minlength=self.outputs.log_probs.shape[1]
        )
        return counts / counts.sum()

    @property
    def in_classes(self) -> "Labelled":
        """Without the rows that belong to none of the model's classes."""
        known = self.labels != OTHER
        return self if known.all() else self.take(np.flatnonzero(known))

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        return Labelled(self.outputs.take(rows), self.labels[rows])


@dataclass(frozen=True)
class Evidence:
    """`source` is the training data's outputs where the user gave it, or else the reference's."""

    reference: Labelled
    source: Outputs
    options: Options


@dataclass(frozen=True)
class Method:
    """A published score. `row_mean` marks one that the number of rows does not bias."""

    score: Callable[[State, Outputs], float]
    summarise: Callable[[Evidence], State] = lambda evidence: {}
    needs: frozenset[str] = frozenset()
    row_mean: bool = False


def by_row(signal: Callable[[Outputs], np.ndarray], outputs: Outputs) -> np.ndarray:
    return np.concatenate([signal(chunk) for chunk in outputs.chunks()])


def nested(name: str, state: State) -> State:
    """A state under a name, to be stored inside another."""
    return {f"{name}/{key}": values for key, values in state.items()}


def within(name: str, state: State) -> State:
    prefix = f"{name}/"
    return {
        key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)
    }
