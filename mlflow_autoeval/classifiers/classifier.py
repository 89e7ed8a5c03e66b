"""A model with its input format: batches in, `Outputs` out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlflow_autoeval.classifiers.decisions import DecisionRule
from mlflow_autoeval.classifiers.outputs import (
    DECISIONS,
    DESCRIPTOR,
    FEATURES,
    LOG_PROBS,
    REALIGNED,
    Outputs,
)
from mlflow_autoeval.classifiers.scores import Answer, ScoreReading
from mlflow_autoeval.data.rows import Batch, InputFormat
from mlflow_autoeval.data.score_format import ScoreFormat
from mlflow_autoeval.data.table_format import TableFormat


@dataclass(frozen=True)
class Setup:
    """How to run a classifier, as learnt from the reference and stored with the regressor."""

    reading: ScoreReading
    reduced_precision: bool = False
    channel_statistics: Sequence[np.ndarray] = ()
    rule: DecisionRule = field(default_factory=DecisionRule)

    def read(self, answer: Answer) -> dict[str, np.ndarray]:
        """The log-probabilities, and the decisions where the top score does not make them."""
        arrays = {LOG_PROBS: self.reading.log_probabilities(answer.scores)}
        decided = self.rule.decide(answer, self.reading)
        return arrays if decided is None else arrays | {DECISIONS: decided}


class Classifier:
    """`predict` takes a batch and gives class scores."""

    on_accelerator = False

    def __init__(self, input_format: InputFormat, predict: Callable[[Any], Any]) -> None:
        self.format, self._predict = input_format, predict
        self.views: frozenset[str] = frozenset()

    def answer(self, batch: Batch) -> Answer:
        """The model's own outputs, at full precision."""
        return Answer.of(self._predict(batch), len(batch))

    def calibrate(self, batch: Batch, reading: ScoreReading, *, exact: bool) -> Setup:
        """The fastest setup worth trying, given some reference rows."""
        return Setup(reading)

    def load(self, batch: Batch, setup: Setup) -> Any:
        """A batch in the form that shifts and `observe` take."""
        return batch

    def observe(self, loaded: Any, setup: Setup, views: frozenset[str]) -> Outputs:
        """`views` may hold LOG_PROBS and any of `self.views`."""
        return Outputs(setup.read(self.answer(loaded)))


class TableClassifier(Classifier):
    format: TableFormat

    def __init__(self, input_format: TableFormat, predict: Callable[[Any], Any]) -> None:
        super().__init__(input_format, predict)
        numeric = any("mean" in column for column in input_format.features)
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


@dataclass(frozen=True)
class LoggedRows:
    """Shifts change `log_probs`, and leave what was logged as it is."""

    log_probs: np.ndarray
    logged: Outputs


class LoggedScores(Classifier):
    """No model: the rows are its scores, and perhaps its decisions."""

    def __init__(self, input_format: ScoreFormat) -> None:
        super().__init__(input_format, np.asarray)
        self._split = input_format.split

    def answer(self, batch: np.ndarray) -> Answer:
        return Answer(*self._split(batch))

    def load(self, batch: np.ndarray, setup: Setup) -> LoggedRows:
        answer = self.answer(batch)
        setup.reading.check_scale(answer.scores)
        logged = setup.read(answer)
        if answer.decided is not None:  # the rule only imitates these
            logged[DECISIONS] = answer.decided
        return LoggedRows(logged[LOG_PROBS], Outputs(logged))

    def observe(self, loaded: LoggedRows, setup: Setup, views: frozenset[str]) -> Outputs:
        as_logits = ScoreReading("logits", loaded.log_probs.shape[1], setup.reading.floor)
        arrays = {LOG_PROBS: as_logits.log_probabilities(loaded.log_probs)}
        if DECISIONS in loaded.logged:
            # A row keeps its decision until a shift carries its scores over to another class.
            before = setup.rule.by_scores(loaded.logged.log_probs)
            after = setup.rule.by_scores(loaded.log_probs)
            arrays[DECISIONS] = np.where(after == before, loaded.logged.predicted, after)
        return Outputs(arrays)
