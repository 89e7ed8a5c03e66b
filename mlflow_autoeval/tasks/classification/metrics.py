"""The metrics of a classifier."""

import numpy as np
from scipy.special import betaincinv

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.tasks.classification.distribution import ClassDistribution
from mlflow_autoeval.tasks.distribution import TargetDistribution
from mlflow_autoeval.tasks.metric import Metric


class Accuracy(Metric):
    name = "accuracy"
    title = "accuracy"

    def __call__(self, targets: np.ndarray, outputs: Outputs) -> float:
        return float(np.mean(outputs.predictions == targets))

    def expected(self, distribution: TargetDistribution, outputs: Outputs) -> float:
        if not isinstance(distribution, ClassDistribution):
            return super().expected(distribution, outputs)
        return float(distribution.proba_correct.mean(dtype=float))

    def batch_bounds(
        self, value: float, labelled: int, rows: int, level: float, selection_gap: float
    ) -> tuple[float, float]:
        """Clopper and Pearson's interval, at the size that a sample without replacement has."""
        size = labelled * (rows - 1) / (rows - labelled)
        hits = value * size
        misses = (1 - value) * size
        tail = (1 - level) / 2
        lower = betaincinv(hits, misses + 1, tail) if hits else 0.0
        upper = betaincinv(hits + 1, misses, 1 - tail) if misses else 1.0
        bias = selection_gap * (rows - labelled) / rows
        correct = round(value * labelled)
        possible = (correct / rows, (correct + rows - labelled) / rows)
        lower, upper = np.clip([lower + min(bias, 0), upper + max(bias, 0)], *possible)
        return float(lower), float(upper)


class MacroF1(Metric):
    """Over the classes that are true of some row, or predicted for one."""

    name = "macro_f1"
    title = "macro F1"

    def __call__(self, targets: np.ndarray, outputs: Outputs) -> float:
        from sklearn.metrics import f1_score

        classes = np.arange(outputs.log_probs.shape[1])
        return float(
            f1_score(
                targets, outputs.predictions, labels=classes, average="macro", zero_division=np.nan
            )
        )

    def expected(self, distribution: TargetDistribution, outputs: Outputs) -> float:
        """That of the expected confusion matrix, which needs no draws."""
        if not isinstance(distribution, ClassDistribution):
            return super().expected(distribution, outputs)
        return float(np.nan_to_num(distribution.per_class().f1.mean()))
