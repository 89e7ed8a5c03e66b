"""Mean confidence (Hendrycks and Gimpel, 2017)."""

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.published.method import PublishedMethod
from mlflow_autoeval.estimators.row_statistics import confidence


class ConfScore(PublishedMethod):
    is_row_mean = True

    def score(self, outputs: Outputs) -> float:
        return float(confidence(outputs).mean())
