"""Wide views of the rows, cut down to their principal axes."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from mlflow_autoeval.data.outputs import DESCRIPTOR, FEATURES, Outputs

INPUT_VIEWS = frozenset({FEATURES, DESCRIPTOR})
_FITTED_ROWS = 5000
_MOST_COLUMNS = 128  # a table's, which trees do best to see as they are
_AXES = 32


@dataclass(frozen=True)
class Projection:
    """Centred features, on their principal axes if there are many."""

    centre: np.ndarray
    axes: np.ndarray | None = None

    @classmethod
    def fit(cls, features: np.ndarray, width: int) -> "Projection":
        centre = features.mean(axis=0)
        if features.shape[1] <= width:
            return cls(centre)
        count = min(width, len(features))
        _, _, axes = randomized_svd(features - centre, count, n_iter=2, random_state=0)
        return cls(centre, axes.T)

    def transform(self, features: np.ndarray) -> np.ndarray:
        centred = features - self.centre
        return centred if self.axes is None else centred @ self.axes

    def directions(self, features: np.ndarray) -> np.ndarray:
        return unit_length(self.transform(features))


@dataclass(frozen=True)
class InputSpace:
    """Rows as points, by one view of their inputs. With none, the model's own scores serve."""

    view: str
    projection: Projection

    @classmethod
    def fit(cls, outputs: Outputs, score_view: str) -> "InputSpace":
        """A descriptor comes before features, since it owes nothing to the model."""
        view = next(each for each in (DESCRIPTOR, FEATURES, score_view) if each in outputs)
        values = _matrix(outputs.take(slice(_FITTED_ROWS)), view)
        width = _MOST_COLUMNS if values.shape[1] <= _MOST_COLUMNS else _AXES
        return cls(view, Projection.fit(values, width))

    def points(self, outputs: Outputs) -> np.ndarray:
        return self.projection.transform(_matrix(outputs, self.view))


def unit_length(points: np.ndarray) -> np.ndarray:
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)


def _matrix(outputs: Outputs, view: str) -> np.ndarray:
    return outputs.arrays[view].reshape(len(outputs), -1)
