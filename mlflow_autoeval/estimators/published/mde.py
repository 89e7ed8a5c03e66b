"""Meta-distribution energy (Peng et al., 2024)."""

import numpy as np
from scipy.special import logsumexp

from mlflow_autoeval.data.outputs import ENERGY, Outputs
from mlflow_autoeval.estimators.published.method import PublishedMethod


class Mde(PublishedMethod):
    needs = frozenset({ENERGY})

    def score(self, outputs: Outputs) -> float:
        """Less the logarithm of the number of rows, so that batches of any size compare."""
        energies = outputs.arrays[ENERGY].astype(float)
        return float(logsumexp(energies) - energies.mean() - np.log(len(energies)))
