"""Classification: scores for each class, a decision, and one true class."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from mlflow_autoeval.data.names import label_name
from mlflow_autoeval.data.outputs import ENERGY, LOG_PROBS, PREDICTIONS, Outputs, RawOutputs
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.classification import labels
from mlflow_autoeval.tasks.classification.cost import Cost
from mlflow_autoeval.tasks.classification.decisions import DecisionRule, positive_class
from mlflow_autoeval.tasks.classification.distribution import ClassDistribution
from mlflow_autoeval.tasks.classification.labels import OTHER, UNLABELLED
from mlflow_autoeval.tasks.classification.metrics import (
    TWO_CLASS_METRICS,
    Accuracy,
    BalancedAccuracy,
    MacroF1,
)
from mlflow_autoeval.tasks.classification.scores import ScoreReading, scores_and_decisions
from mlflow_autoeval.tasks.distribution import TargetDistribution
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.replay import Replay
from mlflow_autoeval.tasks.task import ModelSample, Task, check_reference_size

_SAMPLED_ROWS = 5000
_LOWEST_COMPARED_LOG_PROBABILITY = -30


@dataclass(frozen=True)
class Classification(Task):
    """Targets and predictions are positions in `classes`. A target may be OTHER or UNLABELLED.

    The other fields are set once it is matched to a model. `top_score_only` marks a regressor
    that knows nothing of any other decisions.
    """

    name: ClassVar[str] = "classification"
    metrics: ClassVar[Sequence[Metric]] = (
        Accuracy(),
        BalancedAccuracy(),
        MacroF1(),
    )
    score_view: ClassVar[str] = LOG_PROBS

    classes: Sequence[str]
    reading: ScoreReading | None = None
    rule: DecisionRule = field(default_factory=DecisionRule)
    threshold: float | None = None
    top_score_only: bool = False

    @classmethod
    def accepts(cls, targets: np.ndarray, sample: ModelSample) -> bool:
        """Anything can be a class's name."""
        return True

    @classmethod
    def infer(cls, targets: np.ndarray, sample: ModelSample, options: Options) -> Self:
        scores = _scores_of(sample)
        reading = ScoreReading.infer(scores)
        given = sample.names if options.classes is None else options.classes
        if given is not None:
            return cls(labels.checked_classes(given, reading.class_count))
        top = reading.log_probabilities(scores).argmax(axis=1)
        classes = labels.infer_classes(labels.label_names(targets), reading.class_count, top)
        if reading.columns == 1 and options.pos_label is not None:
            # A single score is the positive class's, which is the second output.
            is_second = positive_class(options.pos_label, classes) == 1
            return cls(classes if is_second else classes[::-1])
        return cls(classes)

    def matched(
        self, targets: np.ndarray, sample: ModelSample, options: Options
    ) -> tuple[Self, np.ndarray]:
        if options.threshold is not None and not isinstance(options.threshold, float):
            raise AutoEvalError("threshold must be one number, but for a multilabel model.")
        scores = _scores_of(sample)
        reading = ScoreReading.infer(scores)
        classes = labels.checked_classes(self.classes, reading.class_count)
        own = [] if sample.names is None else [label_name(name) for name in sample.names]
        if sorted(own) == sorted(classes):
            places = pd.Index(own).get_indexer(classes)
            targets = np.where(targets == OTHER, OTHER, places[targets])
            classes = own
        log_probs = reading.log_probabilities(scores)
        _check_above_chance(targets, log_probs.argmax(axis=1), len(classes))
        has_logged_decisions = sample.are_logged and sample.outputs[0].decided is not None
        if has_logged_decisions and options.threshold is not None:
            raise AutoEvalError(
                "The reference has a column of decisions, so threshold cannot apply."
            )
        rule = DecisionRule.of(
            classes, reading, options.threshold, options.pos_label, gives_margins=sample.are_margins
        )
        task = type(self)(classes, reading, rule, options.threshold)
        decided = task.read_outputs(sample.outputs).predictions
        if has_logged_decisions:
            task = replace(task, rule=rule.imitating(log_probs, decided))
        return task, targets

    @property
    def views(self) -> frozenset[str]:
        has_logits = self.reading is not None and self.reading.scale == "logits"
        return super().views | {ENERGY} if has_logits else super().views

    @property
    def default_metrics(self) -> Sequence[Metric]:
        if len(self.classes) > 2:
            return self.metrics
        return (self.metric, *(kind(self.rule.positive) for kind in TWO_CLASS_METRICS), MacroF1())

    def cost(self, costs: Any) -> Metric:
        return Cost(costs, self.classes)

    def replay(self, outputs: Outputs) -> Replay:
        classes = labels.typed_classes(self.classes)
        order = np.argsort(classes)
        probabilities = softmax(outputs.log_probs.astype(float), axis=1)[:, order]
        positive = classes.tolist()[self.rule.positive] if len(classes) == 2 else None
        predictions = classes[outputs.predictions]
        return Replay("classifier", predictions, probabilities, classes[order], positive)

    def made_up_outputs(self, rng: np.random.Generator) -> Outputs:
        count = len(self.classes)
        predictions = np.arange(max(100, 2 * count)) % count
        logits = rng.random((len(predictions), count)) + 3 * np.eye(count)[predictions]
        return Outputs({LOG_PROBS: log_softmax(logits, axis=1), PREDICTIONS: predictions})

    def numbered(self) -> Self:
        names = [str(number) for number in range(len(self.classes))]
        return replace(self, classes=names if self.rule.positive == 1 else names[::-1])

    def as_written(self, targets: np.ndarray) -> np.ndarray:
        classes = labels.typed_classes(self.classes)
        if (targets == OTHER).any():
            classes = np.append(
                classes, "other" if classes.dtype.kind == "U" else classes.max() + 1
            )
        return classes[targets]

    def mismatch(self, options: Options) -> str | None:
        positive = self.classes[self.rule.positive]
        same_class = options.pos_label is None or label_name(options.pos_label) == positive
        if same_class and options.threshold in (None, self.threshold):
            return None
        return f"threshold={self.threshold} and pos_label={positive!r}"

    def read_outputs(self, raw: Sequence[RawOutputs]) -> Outputs:
        return Outputs.join(self._read(scores_and_decisions(part)) for part in raw)

    def read_targets(self, raw: Any, *, partial: bool = False) -> np.ndarray:
        return labels.class_indices(raw, self.classes, partial=partial)

    @classmethod
    def target_keys(cls, raw: np.ndarray) -> np.ndarray:
        return pd.util.hash_array(labels.label_names(raw))

    def is_labelled(self, targets: np.ndarray) -> np.ndarray:
        return targets != UNLABELLED

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return np.where(targets == OTHER, targets.max() + 1, targets)

    def margins(self, outputs: Outputs) -> np.ndarray:
        return np.abs(self.rule.margins(outputs.log_probs))

    def comparable_scores(self, outputs: Outputs) -> np.ndarray:
        return outputs.log_probs.clip(_LOWEST_COMPARED_LOG_PROBABILITY)

    def read_logged(self, raw: RawOutputs) -> Outputs:
        assert self.reading
        self.reading.check_scale(raw.returned)
        logged = self.read_outputs([RawOutputs(raw.returned, raw.rows)])
        if raw.decided is not None:  # the rule only imitates these
            logged.arrays[PREDICTIONS] = raw.decided
        return logged

    def evidence(self, outputs: Outputs) -> np.ndarray:
        return outputs.log_probs - outputs.log_probs.mean(axis=1, keepdims=True)

    def with_evidence(self, outputs: Outputs, evidence: np.ndarray) -> Outputs:
        """A row keeps its decision until a shift carries its scores over to another class."""
        assert self.reading
        as_logits = replace(self.reading, scale="logits", columns=evidence.shape[1])
        before = self.rule.by_scores(outputs.log_probs)
        after = self.rule.by_scores(evidence)
        changed = {
            LOG_PROBS: as_logits.log_probabilities(evidence),
            PREDICTIONS: np.where(after == before, outputs.predictions, after),
        }
        return Outputs(outputs.arrays | changed)

    def plain_distribution(self, outputs: Outputs) -> TargetDistribution:
        proba_correct = np.exp(outputs.log_probs[np.arange(len(outputs)), outputs.predictions])
        class_proba = np.exp(outputs.log_probs[:_SAMPLED_ROWS])
        return ClassDistribution.of(self.classes, outputs, proba_correct, class_proba)

    def _read(self, raw: RawOutputs) -> Outputs:
        scores = raw.returned
        # Until it is matched to a model, any scores will do to tell one model from another.
        reading = self.reading or ScoreReading("logits", scores.shape[1])
        log_probs = reading.log_probabilities(scores)
        if self.rule.cut is not None:
            decided = self.rule.by_scores(reading.exact_log_probabilities(scores))
        elif raw.decided_names is not None:
            decided = self._positions_of(raw.decided_names)
        else:
            decided = log_probs.argmax(axis=1) if raw.decided is None else raw.decided
        if self.top_score_only and (decided != log_probs.argmax(axis=1)).any():
            raise AutoEvalError(
                "This model's decisions differ from its top scores, and the regressor is from a "
                "release that went by those. Fit a new one with fit_regressor, and use that."
            )
        arrays = {LOG_PROBS: log_probs, PREDICTIONS: decided.astype(np.int64, copy=False)}
        if ENERGY in self.views:
            arrays[ENERGY] = log_probs.max(axis=1) - reading.logits(scores).max(axis=1)
        return Outputs(arrays)

    def _positions_of(self, decided: np.ndarray) -> np.ndarray:
        try:
            return self.read_targets(decided)
        except AutoEvalError as error:
            raise AutoEvalError(f"The model's own decisions cannot be read. {error}") from error


def _scores_of(sample: ModelSample) -> np.ndarray:
    return np.concatenate([scores_and_decisions(part).returned for part in sample.outputs])


def _check_above_chance(targets: np.ndarray, top: np.ndarray, class_count: int) -> None:
    """By the top score, since a threshold may rightly trade accuracy away."""
    known = targets != OTHER
    check_reference_size(int(known.sum()), "rows of the model's classes")
    accuracy = np.mean((top == targets[: len(top)])[known[: len(top)]])
    # Guessing the commonest class is a fair model of a rare event, so chance is 1 in K.
    chance = 1 / class_count
    if accuracy < chance + min(0.1, 0.1 * (1 - chance) + 0.005):
        raise AutoEvalError(
            f"The model gets {accuracy:.1%} of the reference right, which is near chance "
            f"({chance:.1%}). Check preprocess (size, scale, mean and std) and the class order "
            "(classes=)."
        )
