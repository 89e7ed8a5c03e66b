"""Logged predictions: class scores for each row, with no model to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.rows import InputFormat
from mlflow_autoeval.errors import AutoEvalError, listing

_USUAL_NAMES = ("scores", "score", "probabilities", "probability", "proba", "logits",
                "predictions", "prediction", "y_pred_proba")  # fmt: skip


@dataclass(frozen=True)
class ScoreFormat(InputFormat):
    kind: ClassVar[str] = "scores"
    columns: Sequence[str]

    @classmethod
    def infer(cls, collection: Collection, predictions: Any) -> "ScoreFormat":
        if not isinstance(collection.items, pd.DataFrame):
            return cls([])
        if predictions is not None:
            names = predictions if isinstance(predictions, list | tuple) else [predictions]
            return cls([str(name) for name in names])
        columns = [str(name) for name in collection.items]
        usual = [name for name in _USUAL_NAMES if name in columns] or columns
        if len(usual) > 1 and usual is columns:
            raise AutoEvalError(
                f"There is no model, so the data must hold class scores. Say which of "
                f"{listing(columns)} they are in, with predictions=."
            )
        return cls(usual[:1])

    def items(self, collection: Collection) -> np.ndarray:
        items = collection.items
        if not isinstance(items, pd.DataFrame):
            return _matrix(np.asarray(items))
        names = self.columns if items.shape[1] > 1 and self.columns else list(items)
        return np.hstack([_matrix(collection.column(name)) for name in names])

    def keys(self, batch: np.ndarray) -> np.ndarray:
        return pd.util.hash_pandas_object(pd.DataFrame(batch, dtype="f4"), index=False).to_numpy()


def _matrix(cells: np.ndarray) -> np.ndarray:
    first = cells[0]
    try:
        if isinstance(first, str):  # a list, as a CSV cell holds it
            text = (cell.replace(",", " ").strip("[] ").split() for cell in cells)
            return np.array(list(text), float)
        if isinstance(first, np.ndarray) and len(set(map(len, cells))) == 1:
            whole = np.concatenate(cells) if cells.dtype == object else cells
            return whole.astype(float).reshape(len(cells), -1)
        values = cells.tolist() if cells.dtype == object else cells
        return np.asarray(values, float).reshape(len(cells), -1)
    except (ValueError, TypeError, AttributeError) as error:
        raise AutoEvalError(
            f"The predictions must be class scores, equally many in each row, but they start "
            f"with {first!r:.80}. Log probabilities or logits, not only labels."
        ) from error
