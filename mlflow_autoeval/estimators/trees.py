"""scikit-learn's regression trees as plain arrays, which are stored without a pickle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from mlflow_autoeval.data.outputs import FEATURES, Outputs

_FOREST_TREES = 24
_STUDENT_TREES = 4
_STUDENT_LEAF_ROWS = 20
_STUDENT_COLUMNS = 128


@dataclass(frozen=True)
class Trees:
    """A sum of trees, whose nodes lie end to end. A leaf is its own child."""

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray  # (nodes, 2)
    values: np.ndarray
    depth: int

    @classmethod
    def of(cls, estimators: Sequence[Any], weight: float) -> "Trees":
        trees = [each.tree_ for each in estimators]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.vstack([np.column_stack([t.children_left, t.children_right]) for t in trees])
        own = np.arange(len(children))[:, None]
        children = np.where(children < 0, own, children + np.repeat(roots, sizes)[:, None])
        is_leaf = children[:, 0] == own[:, 0]
        values = weight * np.concatenate([tree.value.ravel() for tree in trees])
        return cls(
            roots=roots,
            features=np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int16),
            thresholds=np.concatenate([tree.threshold for tree in trees]),
            children=children.astype(np.int32),
            values=np.where(is_leaf, values, 0),
            depth=max(tree.max_depth for tree in trees),
        )

    @classmethod
    def forest(cls, inputs: np.ndarray, targets: np.ndarray, leaf_rows: int, seed: int) -> "Trees":
        """Extremely randomised trees, whose thresholds are no row's values."""
        forest = ExtraTreesRegressor(_FOREST_TREES, min_samples_leaf=leaf_rows, random_state=seed)
        return cls.of(forest.fit(inputs, targets).estimators_, 1 / _FOREST_TREES)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        inputs = inputs.astype(np.float32)  # as the trees were grown on
        rows = np.arange(len(inputs))[:, None]
        nodes = np.broadcast_to(self.roots, (len(inputs), len(self.roots)))
        for _ in range(self.depth):
            right = inputs[rows, self.features[nodes]] > self.thresholds[nodes]
            nodes = self.children[nodes, right.view(np.int8)]
        return self.values[nodes].sum(axis=1)


def extended(known: np.ndarray, outputs: Outputs) -> np.ndarray:
    """Columns for the first rows of a regression, carried over to all of them."""
    if len(known) == len(outputs):
        return known

    def inputs(chunk: Outputs) -> np.ndarray:
        features = [chunk.features[:, :_STUDENT_COLUMNS]] if FEATURES in chunk else []
        return np.column_stack([chunk.predictions, *features])

    student = ExtraTreesRegressor(
        _STUDENT_TREES, min_samples_leaf=_STUDENT_LEAF_ROWS, random_state=0
    )
    student.fit(inputs(outputs.take(slice(len(known)))), known)
    rest = outputs.take(slice(len(known), None)).map_chunks(lambda c: student.predict(inputs(c)))
    return np.concatenate([known, rest])
