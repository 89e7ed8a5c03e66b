"""Difference of confidences (Guillory et al., 2021)."""

import numpy as np

from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.methods.method import Evidence, Method, State
from mlflow_autoeval.methods.probabilities import confidence


def summarise(evidence: Evidence) -> State:
    reference = evidence.reference
    return {"offset": np.array([reference.accuracy - confidence(reference.outputs).mean()])}


def score(state: State, outputs: Outputs) -> float:
    return float(confidence(outputs).mean() + state["offset"][0])


METHOD = Method(score, summarise, row_mean=True)
