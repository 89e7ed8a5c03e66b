"""Whatever a multilabel model returns, read as a score for each label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.data.outputs import SCORE_NAMES, RawOutputs, find_scores
from mlflow_autoeval.errors import AutoEvalError


def label_scores(raw: RawOutputs, labels: Sequence[str] = ()) -> np.ndarray:
    """(N, labels). Scores that come with the labels' names are put in their order."""
    returned = _named_scores(raw.returned)
    if isinstance(returned, pd.DataFrame):
        returned = returned.rename(columns=str)
        returned = returned[list(labels)] if set(returned) == set(labels) else returned
    elif isinstance(returned, list) and np.ndim(returned[0]) == 2:
        returned = np.column_stack([_of_positive_class(as_array(each)) for each in returned])
    scores = as_array(find_scores(returned))
    if scores.ndim != 2 or len(scores) != raw.rows or scores.dtype.kind != "f":
        raise AutoEvalError(
            f"A multilabel model must return a score for each label. For {raw.rows} rows it gives "
            f"{scores.dtype} of the shape {scores.shape}."
        )
    if np.isnan(scores).any():
        raise AutoEvalError(
            f"The model's outputs are NaN for {np.isnan(scores).any(axis=1).sum()} of {raw.rows} "
            "rows in a batch. Check the inputs and the model's weights."
        )
    return scores


def names_of_scores(raw: RawOutputs) -> list[str] | None:
    returned = _named_scores(raw.returned)
    is_named = isinstance(returned, pd.DataFrame) and returned.columns.inferred_type == "string"
    return list(returned) if is_named else None


def _named_scores(returned: Any) -> Any:
    """A table of scores by label, where the model names them."""
    first = returned[0] if isinstance(returned, list) else None
    if isinstance(first, list) and isinstance(first[0], Mapping):  # a pipeline's, best first
        rows = [{each["label"]: each["score"] for each in row} for row in returned]
        return pd.DataFrame(rows).sort_index(axis=1)
    if isinstance(first, Mapping):
        returned = pd.DataFrame(returned)
    if isinstance(returned, pd.DataFrame):
        nested = [name for name in returned if np.ndim(returned[name].iloc[0])]
        nested = [name for name in nested if name in SCORE_NAMES] or nested
        return np.stack(returned[nested[0]].to_list()) if nested else returned
    return returned


def _of_positive_class(probabilities: np.ndarray) -> np.ndarray:
    """One of the arrays that scikit-learn gives for each output."""
    if probabilities.shape[1] > 2:
        raise AutoEvalError(
            f"One of the model's outputs has {probabilities.shape[1]} classes. Each label of a "
            "multilabel model is present or absent: evaluate other outputs one at a time."
        )
    # A label that no training row had is given only its one class.
    return probabilities[:, 1] if probabilities.shape[1] == 2 else np.zeros(len(probabilities))
