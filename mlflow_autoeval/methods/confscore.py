"""Mean confidence (Hendrycks and Gimpel, 2017)."""

from mlflow_autoeval.methods.method import Method
from mlflow_autoeval.methods.probabilities import confidence

METHOD = Method(lambda state, outputs: float(confidence(outputs).mean()), row_mean=True)
