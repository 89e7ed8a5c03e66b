"""Average thresholded confidence (Garg et al., 2022), on negative entropy."""

from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.methods.method import Evidence, Method, State, by_row
from mlflow_autoeval.methods.probabilities import entropy, error_threshold


def summarise(evidence: Evidence) -> State:
    reference = evidence.reference
    return {"threshold": error_threshold(-by_row(entropy, reference.outputs), reference.correct)}


def score(state: State, outputs: Outputs) -> float:
    return float((-by_row(entropy, outputs) >= state["threshold"]).mean())


METHOD = Method(score, summarise, row_mean=True)
