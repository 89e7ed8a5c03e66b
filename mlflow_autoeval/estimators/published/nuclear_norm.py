"""The nuclear norm of the matrix of class probabilities (Deng et al., 2023)."""

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.published.fid import nuclear_norm, root_trace
from mlflow_autoeval.estimators.published.method import PublishedMethod


class NuclearNorm(PublishedMethod):
    def score(self, outputs: Outputs) -> float:
        rows, classes = outputs.log_probs.shape
        parts = (np.exp(chunk.log_probs.astype(float)) for chunk in outputs.chunks())
        if rows < classes:
            norm = nuclear_norm(np.vstack(list(parts)))
        else:
            norm = root_trace(sum((part.T @ part for part in parts), np.zeros((classes, classes))))
        return float(norm / np.sqrt(rows * min(rows, classes)))
