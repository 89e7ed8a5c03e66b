"""Which shifts a batch looks like."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from mlflow_autoeval.data.outputs import DESCRIPTOR, FEATURES, TONE, Outputs
from mlflow_autoeval.estimators.row_statistics import confidence

_WORTH_NAMING = 0.15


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


def _averages(outputs: Outputs) -> np.ndarray:
    views = [outputs.arrays[view] for view in (DESCRIPTOR, FEATURES, TONE) if view in outputs]
    columns = np.column_stack([confidence(outputs), outputs.log_probs.std(axis=1), *views])
    return np.concatenate([columns.std(axis=0), columns.mean(axis=0)])
