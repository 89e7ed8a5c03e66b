"""Multilabel: a score and a decision for each label, and any number of true labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from mlflow_autoeval.data.names import label_name
from mlflow_autoeval.data.outputs import LABEL_LOGITS, PREDICTIONS, Outputs, RawOutputs
from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval.options import Options, Threshold
from mlflow_autoeval.tasks.classification.decisions import TIE, log_odds_of
from mlflow_autoeval.tasks.classification.labels import checked_classes
from mlflow_autoeval.tasks.classification.metrics import Accuracy, MacroF1
from mlflow_autoeval.tasks.classification.scores import are_independent_chances, scale_of
from mlflow_autoeval.tasks.distribution import TargetDistribution
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.multilabel.distribution import LabelDistribution
from mlflow_autoeval.tasks.multilabel.metrics import HammingLoss, MicroF1
from mlflow_autoeval.tasks.multilabel.scores import label_scores, names_of_scores
from mlflow_autoeval.tasks.multilabel.targets import (
    SEPARATORS,
    UNLABELLED,
    is_list,
    label_matrix,
    names_in,
)
from mlflow_autoeval.tasks.replay import Replay
from mlflow_autoeval.tasks.task import ModelSample, Task, check_reference_size

_LARGEST_LOGIT = 30  # stands in for the exact zeros and ones of tree models
_LEAST_ROC_AUC = 0.55
_INSPECTED_ROWS = 5000


@dataclass(frozen=True)
class Multilabel(Task):
    """Targets and predictions are (N, labels) matrices of 0 and 1. A row may be UNLABELLED.

    Once it is matched to a model, `scale` is that of its scores, and `cuts` has each label's
    threshold as log-odds. With none, the model's own decisions hold, or else even odds.
    """

    name: ClassVar[str] = "multilabel"
    metrics: ClassVar[Sequence[Metric]] = (MicroF1(), MacroF1(), HammingLoss(), Accuracy())
    score_view: ClassVar[str] = LABEL_LOGITS

    labels: Sequence[str]
    scale: str = "logits"
    cuts: Sequence[float] | None = None
    threshold: Threshold | None = None

    @classmethod
    def accepts(cls, targets: np.ndarray, sample: ModelSample) -> bool:
        """Rows that each have one label are a classifier's, unless the model says otherwise."""
        if sample.task is not None:
            return sample.task == cls.name
        try:
            scores = _scores_of(sample)
        except ValueError:
            return False
        are_sigmoids = are_independent_chances(scores) and scale_of(scores) == "logits"
        first = targets[:_INSPECTED_ROWS]
        if not (targets.dtype.names or any(is_list(row) and len(row) != 1 for row in first)):
            return are_sigmoids and any(SEPARATORS.search(str(each)) for each in first)
        try:
            counts = label_matrix(targets, _labels(targets, sample, None)).sum(axis=1)
        except AutoEvalError:
            return scores.shape[1] > 1  # so that this task says what is wrong
        return are_sigmoids or bool((counts[counts >= 0] != 1).any())

    @classmethod
    def infer(cls, targets: np.ndarray, sample: ModelSample, options: Options) -> Self:
        return cls(_labels(targets, sample, options.classes))

    def matched(
        self, targets: np.ndarray, sample: ModelSample, options: Options
    ) -> tuple[Self, np.ndarray]:
        if options.pos_label is not None:
            raise AutoEvalError("pos_label applies to two classes, and this model is multilabel.")
        check_reference_size(len(targets))
        scores = _scores_of(sample)
        labels = checked_classes(self.labels, scores.shape[1])
        if sorted(own := _own_names(sample) or []) == sorted(labels):
            targets = targets[:, pd.Index(labels).get_indexer(own)]
            labels = own
        _check_above_chance(targets[: len(scores)], scores)
        scale = _scale_of(scores)
        cuts = None
        if options.threshold is not None:
            thresholds = _for_each_label(options.threshold, labels)
            cuts = [log_odds_of(each, scale, sample.are_margins) for each in thresholds]
        return type(self)(labels, scale, cuts, options.threshold), targets

    def mismatch(self, options: Options) -> str | None:
        return (
            None if options.threshold in (None, self.threshold) else f"threshold={self.threshold}"
        )

    def read_outputs(self, raw: Sequence[RawOutputs]) -> Outputs:
        return Outputs.join(map(self._read, raw))

    def read_logged(self, raw: RawOutputs) -> Outputs:
        if (
            self.scale == "logits"
            and raw.returned.size >= 100
            and _scale_of(raw.returned) != "logits"
        ):
            raise AutoEvalError(
                "The scores are in another scale: they look like probabilities, but the "
                "reference's are logits. Convert them."
            )
        return self._read(raw)

    def read_targets(self, raw: Any, *, partial: bool = False) -> np.ndarray:
        matrix = label_matrix(raw, self.labels)
        if not partial and (missing := ~self.is_labelled(matrix)).any():
            raise AutoEvalError(
                f"Row {missing.argmax()} has no targets. Write 'none' if it has no label, or leave "
                "the row out."
            )
        return matrix

    @classmethod
    def target_keys(cls, raw: np.ndarray) -> np.ndarray:
        if raw.ndim == 2 or raw.dtype.names:
            return pd.util.hash_pandas_object(pd.DataFrame(raw), index=False).to_numpy()
        return super().target_keys(
            pd.Series(raw).map(lambda row: sorted(row) if isinstance(row, set) else row).to_numpy()
        )

    def is_labelled(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, 0] != UNLABELLED

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Each row's rarest label."""
        rarity = targets / (targets.sum(axis=0) + 1)
        rarest = np.where(targets.any(axis=1), rarity.argmax(axis=1), len(self.labels))
        return np.unique(rarest, return_inverse=True)[1]

    def margins(self, outputs: Outputs) -> np.ndarray:
        return np.abs(outputs.arrays[LABEL_LOGITS] - np.array(self.cuts or 0)).min(axis=1)

    def with_evidence(self, outputs: Outputs, evidence: np.ndarray) -> Outputs:
        logits = evidence + outputs.arrays[LABEL_LOGITS].mean(axis=0)
        return replace(self, scale="logits")._read(RawOutputs(logits, len(logits)))

    def replay(self, outputs: Outputs) -> Replay:
        probabilities = expit(outputs.arrays[LABEL_LOGITS].astype(float))
        # scikit-learn takes two classes for a single label's, unless they come as one row.
        return Replay("classifier", outputs.predictions, probabilities, np.eye(len(self.labels)))

    def made_up_outputs(self, rng: np.random.Generator) -> Outputs:
        logits = rng.normal(size=(100, len(self.labels)))
        return Multilabel(self.labels)._read(RawOutputs(logits, len(logits)))

    def plain_distribution(self, outputs: Outputs) -> TargetDistribution:
        return LabelDistribution.of_independent(
            self.labels, outputs.predictions, expit(outputs.arrays[LABEL_LOGITS])
        )

    def _read(self, raw: RawOutputs) -> Outputs:
        scores = label_scores(raw, self.labels)
        if scores.shape[1] != len(self.labels):
            raise AutoEvalError(
                f"There are {scores.shape[1]} scores a row, but the reference has "
                f"{len(self.labels)}."
            )
        logits = scores
        if self.scale == "probabilities":
            if not are_independent_chances(scores):
                raise AutoEvalError(
                    f"The scores are in another scale: they run from {scores.min():.3g} to "
                    f"{scores.max():.3g}, but the reference's are probabilities. Convert them."
                )
            logits = logit(scores.astype(float).clip(0, 1))
        if self.cuts is not None:
            decided = logits >= np.array(self.cuts) - TIE
        else:
            decided = logits > 0 if raw.decided_flags is None else raw.decided_flags
        logits = logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT).astype(np.float32)
        return Outputs({LABEL_LOGITS: logits, PREDICTIONS: decided.astype(np.int8)})


def _scores_of(sample: ModelSample) -> np.ndarray:
    labels = _own_names(sample) or ()
    return np.concatenate([label_scores(part, labels) for part in sample.outputs])


def _scale_of(scores: np.ndarray) -> str:
    return "probabilities" if are_independent_chances(scores) else "logits"


def _own_names(sample: ModelSample) -> list[str] | None:
    """Numbers that only count the outputs are no names."""
    given = names_of_scores(sample.outputs[0]) if sample.names is None else sample.names
    names = [label_name(name) for name in ([] if given is None else given)]
    return None if names == [str(place) for place in range(len(names))] else names


def _labels(targets: np.ndarray, sample: ModelSample, given: Any) -> list[str]:
    count = _scores_of(sample).shape[1]
    if given is not None:
        return checked_classes(given, count)
    names = _own_names(sample) or names_in(targets, count) or list(map(str, range(count)))
    if len(names) != count:
        raise AutoEvalError(
            f"The targets name {len(names)} labels ({listing(names)}), but the model has {count} "
            "outputs. Pass classes=, the labels' names in the order of its outputs."
        )
    return names


def _for_each_label(threshold: Threshold, labels: Sequence[str]) -> list[float]:
    if isinstance(threshold, float):
        return [threshold] * len(labels)
    if isinstance(threshold, dict):
        by_name = {label_name(name): value for name, value in threshold.items()}
        if set(by_name) == set(labels):
            return [by_name[label] for label in labels]
    elif len(threshold) == len(labels):
        return threshold
    raise AutoEvalError(
        f"threshold must be one number, or one for each of the {len(labels)} labels "
        f"({listing(labels)}). It has {len(threshold)}: {listing(threshold)}."
    )


def _check_above_chance(targets: np.ndarray, scores: np.ndarray) -> None:
    """By how often a row that has a label outscores one that lacks it."""
    positives = targets.sum(axis=0)
    pairs = positives @ (len(targets) - positives)
    ranks = pd.DataFrame(scores).rank().to_numpy()
    ordered = (ranks * targets).sum() - positives @ (positives + 1) / 2
    if ordered < _LEAST_ROC_AUC * pairs:
        raise AutoEvalError(
            f"On the reference the model's ROC AUC is {ordered / pairs:.0%}, which is near chance. "
            "Check preprocess, and the order of the labels (classes=)."
        )
