"""Mean entropy of the class probabilities, in nats."""

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.published.method import PublishedMethod
from mlflow_autoeval.estimators.row_statistics import entropy


class Entropy(PublishedMethod):
    is_row_mean = True

    def score(self, outputs: Outputs) -> float:
        return float(outputs.map_chunks(entropy).mean())
