"""A model with its input format: batches in, `Outputs` out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlflow_autoeval.classifiers.outputs import DESCRIPTOR, FEATURES, LOG_PROBS, REALIGNED, Outputs
from mlflow_autoeval.classifiers.scores import ScoreReading, score_matrix
from mlflow_autoeval.data.rows import Batch, InputFormat
from mlflow_autoeval.data.table_format import TableFormat


@dataclass(frozen=True)
class Setup:
    """How to run a classifier, as learnt from the reference and stored with the regressor."""

    reading: ScoreReading
    reduced_precision: bool = False
    channel_statistics: Sequence[np.ndarray] = ()


class Classifier:
    """`predict` takes a batch and gives class scores."""

    on_accelerator = False

    def __init__(self, input_format: InputFormat, predict: Callable[[Any], Any]) -> None:
        self.format, self._predict = input_format, predict
        self.views: frozenset[str] = frozenset()

    def scores(self, batch: Batch) -> np.ndarray:
        """The model's own outputs, at full precision."""
        return score_matrix(self._predict(batch), len(batch))

    def calibrate(self, batch: Batch, reading: ScoreReading, *, exact: bool) -> Setup:
        """The fastest setup worth trying, given some reference rows."""
        return Setup(reading)

    def load(self, batch: Batch, setup: Setup) -> Any:
        """A batch in the form that shifts and `observe` take."""
        return batch

    def observe(self, loaded: Any, setup: Setup, views: frozenset[str]) -> Outputs:
        """`views` may hold LOG_PROBS and any of `self.views`."""
        return Outputs({LOG_PROBS: setup.reading.log_probabilities(self.scores(loaded))})


class TableClassifier(Classifier):
    format: TableFormat

    def __init__(self, input_format: TableFormat, predict: Callable[[Any], Any]) -> None:
        super().__init__(input_format, predict)
        numeric = any("mean" in column for column in input_format.columns)
        self.views = frozenset({FEATURES, REALIGNED} if numeric else {FEATURES})

    def observe(self, loaded: Any, setup: Setup, views: frozenset[str]) -> Outputs:
        arrays = super().observe(loaded, setup, views).arrays if LOG_PROBS in views else {}
        if FEATURES in views:
            arrays[FEATURES] = self.format.encode(loaded)
        if REALIGNED in views:
            arrays[REALIGNED] = (
                super().observe(self.format.realigned(loaded), setup, views).log_probs
            )
        return Outputs(arrays)


class TextClassifier(Classifier):
    def __init__(self, input_format: InputFormat, predict: Callable[[Any], Any]) -> None:
        super().__init__(input_format, predict)
        self.views = frozenset({DESCRIPTOR})

    def observe(self, loaded: Any, setup: Setup, views: frozenset[str]) -> Outputs:
        from sklearn.feature_extraction.text import HashingVectorizer

        arrays = super().observe(loaded, setup, views).arrays if LOG_PROBS in views else {}
        if DESCRIPTOR in views:
            words = HashingVectorizer(n_features=1024, binary=True, dtype=np.float32)
            arrays[DESCRIPTOR] = words.transform(loaded).toarray()
        return Outputs(arrays)


class LoggedScores(Classifier):
    """No model: the rows are its scores."""

    def __init__(self, input_format: InputFormat) -> None:
        super().__init__(input_format, np.asarray)

    def load(self, batch: np.ndarray, setup: Setup) -> np.ndarray:
        setup.reading.check_scale(batch)
        return setup.reading.log_probabilities(batch)

    def observe(self, loaded: np.ndarray, setup: Setup, views: frozenset[str]) -> Outputs:
        as_logits = ScoreReading("logits", loaded.shape[1], setup.reading.floor)
        return Outputs({LOG_PROBS: as_logits.log_probabilities(loaded)})
