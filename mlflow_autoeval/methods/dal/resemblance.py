"""Which shifts a batch looks like: a ridge regression from its averages to their severities."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from mlflow_autoeval.classifiers.outputs import DESCRIPTOR, FEATURES, TONE, Outputs
from mlflow_autoeval.methods.method import State
from mlflow_autoeval.methods.probabilities import confidence

_WORTH_NAMING = 0.15


def learn_resemblance(sets: Sequence[Outputs], shifts: Sequence[Mapping[str, float]]) -> State:
    severities = pd.DataFrame(list(shifts)).fillna(0)
    averages = np.array([_averages(each) for each in sets], float)
    mean, scale = averages.mean(axis=0), averages.std(axis=0) + 1e-6
    if TONE in sets[0]:  # its few columns must not be drowned by the many others
        scale[-sets[0].arrays[TONE].shape[1] :] /= 10
    ridge = RidgeCV(np.logspace(1, 4, 7), alpha_per_target=True).fit(
        (averages - mean) / scale, severities
    )
    weights = np.atleast_2d(ridge.coef_) / scale
    return {
        "names": severities.columns.to_numpy(str),
        "weights": weights,
        "bias": ridge.intercept_ - weights @ mean,
    }


def looks_like(state: State, sample: Outputs) -> list[str]:
    """Up to three shifts, strongest first."""
    severities = pd.Series(state["weights"] @ _averages(sample) + state["bias"], state["names"])
    named = severities[severities > max(_WORTH_NAMING, severities.max() / 2)].nlargest(3)
    return [name.replace("_", " ") for name in named.index]


def _averages(outputs: Outputs) -> np.ndarray:
    views = [outputs.arrays[view] for view in (DESCRIPTOR, FEATURES, TONE) if view in outputs]
    columns = np.column_stack([confidence(outputs), outputs.log_probs.std(axis=1), *views])
    return np.concatenate([columns.std(axis=0), columns.mean(axis=0)])
