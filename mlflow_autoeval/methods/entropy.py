"""Mean entropy of the class probabilities, in nats."""

from mlflow_autoeval.methods.method import Method, by_row
from mlflow_autoeval.methods.probabilities import entropy

METHOD = Method(lambda state, outputs: float(by_row(entropy, outputs).mean()), row_mean=True)
