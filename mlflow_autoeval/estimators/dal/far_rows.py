"""Rows that the encoder finds far from the reference: of no known class, or from a new source."""

from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import normalize

from mlflow_autoeval.estimators.dal.encoder_opinion import Agreement, EncoderOpinion
from mlflow_autoeval.estimators.row_statistics import softmax

_FAR_SHARE = 0.1  # of the reference's own rows, by definition
_SIGNIFICANT = 2.5  # standard deviations of the excess
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class FarRowDetector:
    """A ridged Mahalanobis distance between directions. `far` is set on held-out distances."""

    centre: np.ndarray
    precision: np.ndarray
    far: float
    rows: int

    @classmethod
    def fit(cls, embeddings: np.ndarray) -> "FarRowDetector":
        directions = normalize(embeddings.astype(float))
        centre = directions.mean(axis=0)
        points = directions - centre
        ridge = (points.var(axis=0).sum() + 1e-9) * np.eye(len(centre))
        precision = np.linalg.inv(points.T @ points + ridge)
        leverages = np.vecdot(points @ precision, points) + 1 / len(points)
        held_out = leverages / (1 - leverages) - 1 / len(points)
        far = float(np.quantile(held_out, 1 - _FAR_SHARE))
        return cls(centre.astype(np.float32), precision.astype(np.float32), far, len(points))

    def points(self, embeddings: np.ndarray) -> np.ndarray:
        return normalize(embeddings) - self.centre

    def far_rows(self, embeddings: np.ndarray) -> np.ndarray:
        """A mask of as many of the farthest rows as are in excess, if chance cannot explain it."""
        points = self.points(embeddings)
        distances = np.vecdot(points @ self.precision, points)
        excess = (np.mean(distances > self.far) - _FAR_SHARE) / (1 - _FAR_SHARE)
        count = round(excess * len(points))
        mask = np.zeros(len(points), bool)
        if count >= _FEWEST_ROWS and excess > _SIGNIFICANT * self._noise(len(points)) ** 0.5:
            mask[np.argsort(-distances, kind="stable")[:count]] = True
        return mask

    def share_variance(self, far: np.ndarray, batch_rows: int) -> float:
        """Of the far rows' share in the batch that this mask is a sample of."""
        share = far.mean()
        sampling = share * (1 - share) * (1 / len(far) - 1 / batch_rows)
        return float(sampling + (1 - share) ** 2 * self._noise(max(int(np.sum(~far)), 1)))

    def cues(
        self,
        opinion: EncoderOpinion,
        embeddings: np.ndarray,
        predictions: np.ndarray,
        far: np.ndarray,
    ) -> dict[str, float]:
        """What tells the two apart.

        Rows from a new source spread over the classes, the model and the encoder agree on them,
        and the batch's other rows have moved the same way.
        """
        scores = opinion.centred_scores(embeddings[far])
        agreement = Agreement.of(softmax(scores), predictions[far])
        spread = scores.var(axis=0).sum() / (opinion.score_variance + 1e-9)
        points = self.points(embeddings)
        way = opinion.outside_classes(points[far].mean(axis=0))
        followed = 1.0
        if np.count_nonzero(~far) > _FEWEST_ROWS:
            followed = points[~far].mean(axis=0) @ way / (way @ way + 1e-12)
        return {
            "far agreement": min(agreement.excess / opinion.excess, 1),
            "far spread": float(np.log(np.clip(spread, 0.1, 1))),
            "others moved": float(np.clip(followed, 0, 1)),
        }

    def _noise(self, rows: int) -> float:
        """The variance of the excess among rows like the reference's."""
        return _FAR_SHARE / (1 - _FAR_SHARE) * (1 / rows + 1 / self.rows)
