"""Logged predictions: scores or a number for each row, with no model to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mlflow_autoeval.data.cells import holds_numbers, read_numbers
from mlflow_autoeval.data.collection import Collection, find_name
from mlflow_autoeval.data.label_columns import columns_named
from mlflow_autoeval.data.rows import InputFormat, Rows
from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.classification.labels import class_indices
from mlflow_autoeval.tasks.classification.task import Classification

_USUAL_NAMES = ("scores", "score", "probabilities", "probability", "proba", "logits",
                "predictions", "prediction", "y_pred_proba")  # fmt: skip
_LIST_PUNCTUATION = r"np\.float\d+|[\[\]{}(),;]"


@dataclass(frozen=True)
class ScoreFormat(InputFormat):
    """With `decisions`, a batch has one more column: the index of the class that was decided.

    `size` is a typical score's, by which 1,234 in a file is read.
    """

    kind: ClassVar[str] = "scores"
    columns: Sequence[str]
    decisions: str | None = None
    classes: Sequence[str] = ()
    size: float = 1.0

    @classmethod
    def infer(cls, collection: Collection, predictions: Any) -> "ScoreFormat":
        if not collection.is_frame:
            return cls([])
        if predictions is not None:
            names = predictions if isinstance(predictions, list | tuple) else [predictions]
            names = columns_named(collection, predictions) or names
            return cls([str(name) for name in names])
        columns = [str(name) for name in collection.items]
        usual = [name for name in _USUAL_NAMES if find_name(name, columns)]
        if not usual and len(columns) > 1:
            raise AutoEvalError(
                f"There is no model, so the data must hold scores or predictions. Say which of "
                f"{listing(columns)} they are in, with predictions=."
            )
        return cls((usual or columns)[:1])

    def for_task(self, task: Any, options: Options) -> "ScoreFormat":
        if options.decisions is None:
            return (
                self
                if task.typical_output == self.size
                else replace(self, size=task.typical_output)
            )
        if not isinstance(task, Classification):
            raise AutoEvalError(
                f"decisions applies to classification, and this task is {task.name}."
            )
        return replace(self, decisions=options.decisions, classes=task.classes)

    def read_new(self, collection: Collection, options: Options) -> Rows:
        """A log's columns may have other names than the reference's."""
        decisions = options.decisions
        if decisions is not None and self.decisions is None:
            raise AutoEvalError(
                "The reference was logged without decisions, so it says nothing of how often they "
                f"are right. Log it again with decisions={decisions!r}."
            )
        columns = self.columns
        if isinstance(options.predictions, str) and not columns_named(
            collection, options.predictions
        ):
            columns = [options.predictions]
        renamed = replace(self, columns=columns, decisions=decisions or self.decisions)
        return replace(renamed.read(collection), format=self)

    def items(self, collection: Collection) -> np.ndarray:
        if self.decisions is None:
            return self._scores(collection)
        decided = class_indices(collection.column(self.decisions), self.classes, partial=True)
        if (decided < 0).any():
            raise AutoEvalError(
                f"Column {self.decisions!r} names none of the model's classes in data row "
                f"{np.argmax(decided < 0) + 1}. Fill in the decision, or leave the row out."
            )
        return np.column_stack([self._scores(collection.set_aside(self.decisions)), decided])

    def split(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """A batch's scores, and its decisions if it has any."""
        if self.decisions is None:
            return batch, None
        return batch[:, :-1], batch[:, -1].astype(int)

    def keys(self, batch: np.ndarray) -> np.ndarray:
        return pd.util.hash_pandas_object(pd.DataFrame(batch, dtype="f4"), index=False).to_numpy()

    def _scores(self, collection: Collection) -> np.ndarray:
        if not collection.is_frame:
            return _matrix(np.asarray(collection.items), ",", self.size)
        several = collection.items.shape[1] > 1
        names = self.columns if several and self.columns else list(collection.items)
        delimiter = collection.delimiter or ","
        return np.hstack([_matrix(collection.column(name), delimiter, self.size) for name in names])


def _matrix(cells: pd.Series | np.ndarray, delimiter: str, size: float) -> np.ndarray:
    values = np.asarray(cells)
    first = values[0]
    if values.ndim == 1 and pd.api.types.infer_dtype(cells) == "string":
        cells = pd.Series(cells)
        cells.name = cells.name or "scores"
        if holds_numbers(cells[:1]):
            return read_numbers(cells.to_frame(), delimiter, {cells.name: size}).to_numpy(float)
        values = cells.str.replace(_LIST_PUNCTUATION, " ", regex=True).str.split().to_numpy()
    try:
        if isinstance(first, np.ndarray) and len(set(map(len, values))) == 1:
            whole = np.concatenate(values) if values.dtype == object else values
            return whole.astype(float).reshape(len(values), -1)
        rows = values.tolist() if values.dtype == object else values
        return np.asarray(rows, float).reshape(len(values), -1)
    except (ValueError, TypeError) as error:
        raise AutoEvalError(
            f"The predictions must be class scores, equally many in each row, but they start "
            f"with {first!r:.80}. Log probabilities or logits, not only labels."
        ) from error
