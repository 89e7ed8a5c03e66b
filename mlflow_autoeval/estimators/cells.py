"""The reference's rows in k-means cells, which stand in for them so that no row is stored."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin_min

from mlflow_autoeval.data.privacy import FEWEST_SHARING_ROWS

_MOST_CELLS = 100
_ROWS_OF_A_CELL = 40
_FITTED_ROWS = 10_000
_NEAR = 0.3  # in radii; rows nearer than about this are all alike


@dataclass(frozen=True)
class Cells:
    """`radii` are the mean distances of each cell's rows from its centre."""

    centres: np.ndarray
    radii: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, most: int = _MOST_CELLS) -> "Cells":
        points = points[:_FITTED_ROWS].astype(float)
        count = int(np.clip(len(points) // _ROWS_OF_A_CELL, 1, most))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # on fewer distinct rows than cells
            found = KMeans(count, n_init=1, max_iter=20, random_state=0).fit(points)
        shared = np.bincount(found.labels_, minlength=count) >= FEWEST_SHARING_ROWS
        centres = found.cluster_centers_[shared]
        cells, distances = pairwise_distances_argmin_min(points, centres)
        typical = distances.mean() + 1e-9
        sizes = np.bincount(cells, minlength=len(centres))
        return cls(centres, (np.bincount(cells, distances, len(centres)) + typical) / (sizes + 1))

    def nearest(self, points: np.ndarray) -> np.ndarray:
        return pairwise_distances_argmin_min(points.astype(float), self.centres)[0]

    def log_distance(self, points: np.ndarray) -> np.ndarray:
        """Each row's from its cell, in radii."""
        cells, distances = pairwise_distances_argmin_min(points.astype(float), self.centres)
        return np.log(distances / self.radii[cells] + _NEAR)


@dataclass(frozen=True)
class Coverage:
    """Where the reference has rows. `usual` is the distance of some that did not make the cells."""

    cells: Cells
    usual: float

    @classmethod
    def fit(cls, points: np.ndarray) -> "Coverage":
        cells = Cells.fit(points[::2])
        return cls(cells, float(cells.log_distance(points[1::2][:_FITTED_ROWS]).mean()))

    def remoteness(self, points: np.ndarray) -> float:
        """About 0 for any part of the reference, however unlike the whole, and more beyond it."""
        distances = self.cells.log_distance(points)
        by_chance = distances.std() / len(points) ** 0.5
        return max(float(distances.mean() - self.usual - by_chance), 0)
