"""The metrics of a classifier. Those on `Counts` serve for multilabel models too."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from mlflow_autoeval.tasks.classification.counts import Counts, Ranking
from mlflow_autoeval.tasks.metric import TalliedMetric, mean_of_defined, ratio


class Accuracy(TalliedMetric):
    name = "accuracy"
    title = "accuracy"
    kind = Counts

    def of(self, tally: Counts) -> np.ndarray:
        return tally.correct / tally.rows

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
        correct = round(value * labelled)
        possible = (correct / rows, (correct + rows - labelled) / rows)
        moved = [lower + min(selection_gap, 0), upper + max(selection_gap, 0)]
        lower, upper = np.clip(moved, *possible)
        return float(lower), float(upper)


class MacroF1(TalliedMetric):
    """Over the classes that are true of some row, or predicted for one."""

    name = "macro_f1"
    title = "macro F1"
    undefined_when = "no row has a label or was given one"
    kind = Counts

    def of(self, tally: Counts) -> np.ndarray:
        return mean_of_defined(tally.f1)


class BalancedAccuracy(TalliedMetric):
    """Over the classes that are true of some row."""

    name = "balanced_accuracy"
    title = "balanced accuracy"
    undefined_when = "no row is of the model's classes"
    kind = Counts

    def of(self, tally: Counts) -> np.ndarray:
        return mean_of_defined(tally.recall)


@dataclass(frozen=True)
class OfPositiveClass(TalliedMetric):
    positive: int = 1


class Precision(OfPositiveClass):
    name = "precision"
    title = "precision"
    undefined_when = "no row is predicted positive"
    kind = Counts

    def of(self, tally: Counts) -> np.ndarray:
        return tally.precision[..., self.positive]


class Recall(OfPositiveClass):
    name = "recall"
    title = "recall"
    undefined_when = "no row is positive"
    kind = Counts

    def of(self, tally: Counts) -> np.ndarray:
        return tally.recall[..., self.positive]


class F1(OfPositiveClass):
    name = "f1"
    title = "F1"
    undefined_when = "no row is positive or predicted so"
    kind = Counts

    def of(self, tally: Counts) -> np.ndarray:
        return tally.f1[..., self.positive]


class RocAuc(OfPositiveClass):
    name = "roc_auc"
    title = "ROC AUC"
    undefined_when = "all rows are of one class"
    uses_scores = True
    kind = Ranking

    def of(self, tally: Ranking) -> np.ndarray:
        positives, rows = tally.of_class(self.positive)
        negatives = rows - positives
        # A tie counts as half.
        ordered_pairs = np.vecdot(negatives, positives.cumsum(axis=-1) - positives / 2)
        return ratio(ratio(ordered_pairs, positives.sum(axis=-1)), negatives.sum(axis=-1))


class AveragePrecision(OfPositiveClass):
    name = "average_precision"
    title = "average precision"
    undefined_when = "no row is positive"
    uses_scores = True
    kind = Ranking

    def of(self, tally: Ranking) -> np.ndarray:
        positives, rows = tally.of_class(self.positive)
        precisions = positives.cumsum(axis=-1) / rows.cumsum()
        return ratio(np.vecdot(positives, precisions), positives.sum(axis=-1))


TWO_CLASS_METRICS = (Precision, Recall, F1, RocAuc, AveragePrecision)
