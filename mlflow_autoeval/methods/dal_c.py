"""DAL-c (Miao, 2024): the bucket shift of confidence against the reference."""

from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.methods.buckets import shift_from, summarise_buckets
from mlflow_autoeval.methods.method import Evidence, Method, State
from mlflow_autoeval.methods.probabilities import confidence


def summarise(evidence: Evidence) -> State:
    values = confidence(evidence.reference.outputs)
    return summarise_buckets(values, evidence.options.buckets, evidence.options.binning)


def score(state: State, outputs: Outputs) -> float:
    return shift_from(state, confidence(outputs))


METHOD = Method(score, summarise)
