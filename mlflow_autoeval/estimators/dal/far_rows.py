"""Rows that the encoder finds far from the reference: of no known class, or from a new source."""

from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import normalize

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.dal.probe import Agreement, Probe
from mlflow_autoeval.estimators.row_statistics import softmax

_FAR_SHARE = 0.1  # of the reference's own rows, by definition
_SIGNIFICANT = 2.5  # standard deviations of the excess
_FEWEST_ROWS = 5
_PRIOR_ROWS = 10  # by which the whole reference's share steadies a rare class's


@dataclass(frozen=True)
class FarRowDetector:
    """A ridged Mahalanobis distance between directions. `far` is set on held-out distances.

    Some classes are more varied than others. So each predicted class has its own `far_odds`, as
    found on its `class_rows`.
    """

    centre: np.ndarray
    precision: np.ndarray
    far: float
    far_odds: np.ndarray
    class_rows: np.ndarray

    @classmethod
    def fit(cls, embeddings: np.ndarray, outputs: Outputs) -> "FarRowDetector":
        directions = normalize(embeddings.astype(float))
        centre = directions.mean(axis=0)
        points = directions - centre
        ridge = (points.var(axis=0).sum() + 1e-9) * np.eye(len(centre))
        precision = np.linalg.inv(points.T @ points + ridge)
        leverages = np.vecdot(points @ precision, points) + 1 / len(points)
        held_out = leverages / (1 - leverages) - 1 / len(points)
        far = float(np.quantile(held_out, 1 - _FAR_SHARE))
        classes = outputs.log_probs.shape[1]
        class_rows = np.bincount(outputs.predictions, minlength=classes) + _PRIOR_ROWS
        far_counts = np.bincount(outputs.predictions, held_out > far, classes)
        far_shares = (far_counts + _FAR_SHARE * _PRIOR_ROWS) / class_rows
        far_odds = far_shares / (1 - far_shares)
        return cls(
            centre.astype(np.float32), precision.astype(np.float32), far, far_odds, class_rows
        )

    def points(self, embeddings: np.ndarray) -> np.ndarray:
        return normalize(embeddings) - self.centre

    def far_rows(self, embeddings: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """A mask of as many of the farthest rows as are in excess, if chance cannot explain it."""
        points = self.points(embeddings)
        distances = np.vecdot(points @ self.precision, points)
        near_classes = predictions[distances <= self.far]
        count = round(len(points) - len(near_classes) - self.far_odds[near_classes].sum())
        noise = np.sqrt(self._excess_variance(near_classes))
        mask = np.zeros(len(points), bool)
        if count >= max(_FEWEST_ROWS, _SIGNIFICANT * noise):
            mask[np.argsort(-distances, kind="stable")[:count]] = True
        return mask

    def share_variance(self, far: np.ndarray, predictions: np.ndarray, batch_rows: int) -> float:
        """Of the far rows' share in the batch that this mask is a sample of."""
        share = far.mean()
        sampling = share * (1 - share) * (1 / len(far) - 1 / batch_rows)
        return float(sampling + self._excess_variance(predictions[~far]) / len(far) ** 2)

    def cues(
        self,
        probe: Probe,
        embeddings: np.ndarray,
        predictions: np.ndarray,
        far: np.ndarray,
    ) -> dict[str, float]:
        """What tells the two apart.

        Rows from a new source spread over the classes, the model and the encoder agree on them,
        and the batch's other rows have moved the same way.
        """
        agreement = Agreement.of(softmax(probe.centred_scores(embeddings[far])), predictions[far])
        points = self.points(embeddings)
        way = probe.outside_classes(points[far].mean(axis=0))
        followed = 1.0
        if np.count_nonzero(~far) > _FEWEST_ROWS:
            followed = points[~far].mean(axis=0) @ way / (way @ way + 1e-12)
        return {
            "far agreement": min(agreement.excess / probe.excess, 1),
            "far spread": float(np.log(np.clip(probe.class_spread(embeddings[far]), 0.1, 1))),
            "others moved": float(np.clip(followed, 0, 1)),
        }

    def _excess_variance(self, classes: np.ndarray) -> float:
        """Of the count of far rows that come with near ones of these predicted classes."""
        counts = np.bincount(classes, minlength=len(self.far_odds))
        odds_variance = self.far_odds * (1 + self.far_odds)
        return float(odds_variance @ (counts + counts**2 * (1 + self.far_odds) / self.class_rows))
