"""Which shifts a batch looks like, and how much it looks like any."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import orth
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import normalize

from mlflow_autoeval.data.outputs import DESCRIPTOR, FEATURES, TONE, Labelled, Outputs
from mlflow_autoeval.data.privacy import FEWEST_SHARING_ROWS
from mlflow_autoeval.estimators.row_statistics import confidence

_WORTH_NAMING = 0.15
_MOST_COLUMNS = 2048


@dataclass(frozen=True)
class Resemblance:
    """A ridge regression from a batch's averages to the shifts' severities."""

    names: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, sets: Sequence[Outputs], shifts: Sequence[Mapping[str, float]]) -> "Resemblance":
        severities = pd.DataFrame(list(shifts)).fillna(0)
        averages = np.array([_averages(each) for each in sets], float)
        mean = averages.mean(axis=0)
        scale = averages.std(axis=0) + 1e-6
        if TONE in sets[0]:  # its few columns must not be drowned by the many others
            scale[-sets[0].arrays[TONE].shape[1] :] /= 10
        ridge = RidgeCV(np.logspace(1, 4, 7), alpha_per_target=True)
        ridge.fit((averages - mean) / scale, severities)
        weights = np.atleast_2d(ridge.coef_) / scale
        return cls(severities.columns.to_numpy(str), weights, ridge.intercept_ - weights @ mean)

    def looks_like(self, sample: Outputs) -> list[str]:
        """Up to three shifts, strongest first."""
        severities = pd.Series(self.weights @ _averages(sample) + self.bias, self.names)
        named = severities[severities > max(_WORTH_NAMING, severities.max() / 2)].nlargest(3)
        return [name.replace("_", " ") for name in named.index]


@dataclass(frozen=True)
class ShiftDirections:
    """The way in which each meta-set's mean lies from the reference's, class mix aside."""

    centre: np.ndarray
    class_span: np.ndarray
    directions: np.ndarray

    @classmethod
    def fit(cls, reference: Labelled, sets: Sequence[Outputs]) -> "ShiftDirections":
        points = _points(reference.outputs)
        centre = points.mean(axis=0)
        by_class = pd.DataFrame(points - centre).groupby(reference.targets)
        class_means = by_class.mean()[by_class.size() >= FEWEST_SHARING_ROWS]
        span = orth(class_means.to_numpy().T, rcond=1e-3)
        offsets = np.array([_points(each).mean(axis=0) - centre for each in sets])
        return cls(centre, span, normalize(offsets - offsets @ span @ span.T))

    def likeness(self, sample: Outputs) -> float:
        """The cosine to the nearest. Damage has one close to 1."""
        offset = _points(sample).mean(axis=0) - self.centre
        offset -= offset @ self.class_span @ self.class_span.T
        return float(np.max(self.directions @ normalize([offset])[0]))


def _points(outputs: Outputs) -> np.ndarray:
    values = outputs.arrays[FEATURES if FEATURES in outputs else DESCRIPTOR]
    return np.asarray(values[:, :: -(-values.shape[1] // _MOST_COLUMNS)])


def _averages(outputs: Outputs) -> np.ndarray:
    views = [outputs.arrays[view] for view in (DESCRIPTOR, FEATURES, TONE) if view in outputs]
    columns = np.column_stack([confidence(outputs), outputs.log_probs.std(axis=1), *views])
    return np.concatenate([columns.std(axis=0), columns.mean(axis=0)])
