"""The metrics that only multilabel models have."""

import numpy as np

from mlflow_autoeval.tasks.classification.counts import Counts
from mlflow_autoeval.tasks.metric import TalliedMetric, ratio


class MicroF1(TalliedMetric):
    name = "micro_f1"
    title = "micro F1"
    undefined_when = "no row has a label or was given one"
    kind = Counts

    def of(self, tally: Counts) -> np.ndarray:
        return ratio(2 * tally.hits.sum(axis=-1), (tally.true + tally.predicted).sum(axis=-1))


class HammingLoss(TalliedMetric):
    name = "hamming_loss"
    title = "Hamming loss"
    greater_is_better = False
    kind = Counts

    def of(self, tally: Counts) -> np.ndarray:
        return (tally.true + tally.predicted - 2 * tally.hits).mean(axis=-1) / tally.rows

    def format(self, value: float) -> str:
        return f"{value:.2%}" if value < 0.1 else super().format(value)
