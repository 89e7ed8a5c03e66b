"""Probabilistic adaptive performance estimation (Białek et al., 2024).

The calibration is fitted afresh for each batch, on the reference as weighted to look like it. The
paper finds the weights with a classifier on the reference's rows. A regressor keeps no rows, so
here they are ratios of counts in k-means cells.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.data.privacy import FEWEST_SHARING_ROWS
from mlflow_autoeval.estimators.buckets import bucket_edges
from mlflow_autoeval.estimators.cells import Cells
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.isotonic import Isotonic
from mlflow_autoeval.estimators.projection import INPUT_VIEWS, InputSpace
from mlflow_autoeval.estimators.published.by_distribution import DistributionMethod
from mlflow_autoeval.tasks.classification.distribution import ClassDistribution
from mlflow_autoeval.tasks.classification.task import Classification
from mlflow_autoeval.tasks.distribution import TargetDistribution
from mlflow_autoeval.tasks.task import Task

_MOST_BINS = 50
_MOST_ROWS = 50_000


@dataclass(frozen=True)
class Pape(DistributionMethod):
    """`rows` and `hits` count the reference by cell and by bin of score.

    Of two classes the outcome is the second class, and of more it is being right.
    """

    uses = INPUT_VIEWS

    space: InputSpace
    cells: Cells
    scores: np.ndarray
    rows: np.ndarray
    hits: np.ndarray

    @classmethod
    def learn(cls, data: FitData) -> Self:
        reference = data.measured.reference.take(slice(_MOST_ROWS))
        space = InputSpace.fit(reference.outputs, data.task.score_view)
        points = space.points(reference.outputs)
        cells = Cells.fit(points)
        classes, scores = _scored(reference.outputs)
        count = min(_MOST_BINS, len(scores) // (2 * FEWEST_SHARING_ROWS))
        edges = bucket_edges(scores, count, "equal-frequency")
        _, bins = np.unique(np.searchsorted(edges, scores), return_inverse=True)
        rows, hits = np.zeros((2, len(cells.centres), bins.max() + 1))
        places = (cells.nearest(points), bins)
        np.add.at(rows, places, 1)
        np.add.at(hits, places, reference.targets == classes)
        return cls(space, cells, np.bincount(bins, scores) / np.bincount(bins), rows, hits)

    def distribution(self, outputs: Outputs, sample: Outputs, task: Task) -> TargetDistribution:
        assert isinstance(task, Classification)
        before = self.rows.sum(axis=1)
        now = np.bincount(self.cells.nearest(self.space.points(sample)), minlength=len(before))
        weights = (now + before / before.sum()) / np.maximum(before, 1)
        calibrator = Isotonic.of_groups(self.scores, weights @ self.hits, weights @ self.rows)
        classes, scores = _scored(outputs)
        chances = calibrator(scores)
        proba_correct = np.where(outputs.predictions == classes, chances, 1 - chances)
        return ClassDistribution.of(task.classes, outputs, proba_correct, np.exp(sample.log_probs))


def _scored(outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
    """The class whose chance is calibrated in each row, and its score."""
    classes = outputs.predictions
    if outputs.log_probs.shape[1] == 2:
        classes = np.ones_like(classes)
    return classes, np.exp(outputs.log_probs[np.arange(len(outputs)), classes].astype(float))
