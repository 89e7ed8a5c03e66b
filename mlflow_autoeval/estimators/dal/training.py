"""Fit `dal`. Each meta-set is judged by what was learnt from the other fold of the reference."""

from collections.abc import Collection, Sequence

import numpy as np

from mlflow_autoeval.data.outputs import FEATURES, KEYS, Labelled
from mlflow_autoeval.estimators.buckets import Buckets
from mlflow_autoeval.estimators.cells import Coverage
from mlflow_autoeval.estimators.dal import settings
from mlflow_autoeval.estimators.dal.drift import InputSummary
from mlflow_autoeval.estimators.dal.ensemble import (
    Example,
    fit_ensemble,
    hidden_from,
    members_proba,
)
from mlflow_autoeval.estimators.dal.far_rows import FarRowDetector
from mlflow_autoeval.estimators.dal.network import Network
from mlflow_autoeval.estimators.dal.novelty import NoveltyDetector
from mlflow_autoeval.estimators.dal.opinions import (
    Fold,
    has_enough_of_each_class,
    of_rows,
)
from mlflow_autoeval.estimators.dal.probe import Probe
from mlflow_autoeval.estimators.dal.resemblance import Resemblance
from mlflow_autoeval.estimators.dal.signals import group_signals
from mlflow_autoeval.estimators.dal.state import (
    DalState,
    EncoderState,
    ReferenceSummary,
    TrainingSets,
)
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.isotonic import Isotonic
from mlflow_autoeval.estimators.projection import InputSpace
from mlflow_autoeval.estimators.row_statistics import (
    confidence,
    feature_summary,
    is_correct,
    mean_copies,
)
from mlflow_autoeval.pipeline.meta_set import MetaSet
from mlflow_autoeval.pipeline.recipes import reference_folds, stratum_weights
from mlflow_autoeval.tasks.classification.counts import log_odds

_JEFFREYS_ROWS = 0.5


def train(
    data: FitData,
    meta_sets: Sequence[MetaSet],
    sets: Sequence[Labelled],
    without: Collection[str],
) -> DalState:
    rng = np.random.default_rng(data.options.seed)
    folds = _fit_folds(data, meta_sets, sets, rng)
    opinions = [
        folds[1 - drawn.fold].opinions(each.outputs)
        for drawn, each in zip(meta_sets, sets, strict=True)
    ]

    def example(number: int, rows: np.ndarray | slice) -> Example:
        part = sets[number].take(rows)
        other_fold = folds[1 - meta_sets[number].fold]
        signals = group_signals(other_fold, part.outputs, of_rows(opinions[number], rows))
        weight = 1 if meta_sets[number].shifts else settings.CLEAN_SET_WEIGHT
        return Example(signals, is_correct(part), number, weight)

    whole = [example(number, slice(None)) for number in range(len(sets))]
    resampled = [
        example(number, _resampled(data.task.strata(each.targets), rng))
        for number, each in enumerate(sets)
    ]
    ensemble = fit_ensemble(whole + resampled, rng, without)
    held_out = _held_out(ensemble, whole)
    unshifted = np.array([not drawn.shifts for drawn in meta_sets])
    shortfalls = (held_out.accuracies - held_out.held_out)[unshifted]
    return DalState(
        folds=folds,
        ensemble=ensemble,
        group_rows=round(np.mean([len(each) for each in sets])),
        novelty_detector=NoveltyDetector.fit([each.signals for each in whole]),
        resemblance=Resemblance.fit([s.outputs for s in sets], [m.shifts for m in meta_sets]),
        sets=held_out,
        reference=_summary(data, folds, shortfalls),
        encoder=_encoder_state(data),
    )


def fold_numbers(data: FitData) -> np.ndarray:
    return reference_folds(data.task.strata(data.measured.reference.targets))


def own_fold_sets(data: FitData) -> list[Labelled]:
    """The paper's recipe draws from the whole reference, and a fold must not judge its own rows."""
    folds = fold_numbers(data)
    return [
        each.take(np.flatnonzero(folds[drawn.rows] == drawn.fold)[: settings.MOST_GROUP_ROWS])
        for each, drawn in zip(data.measured.sets, data.measured.meta_sets, strict=True)
    ]


def _fold_rows(data: FitData, fold: int) -> Labelled:
    rows = np.flatnonzero(fold_numbers(data) == fold)
    return data.measured.reference.take(rows[: settings.MOST_FOLD_ROWS])


def _fit_folds(
    data: FitData, meta_sets: Sequence[MetaSet], sets: Sequence[Labelled], rng: np.random.Generator
) -> tuple[Fold, ...]:
    by_class = has_enough_of_each_class(data.measured.reference.targets)
    folds = []
    for fold in (0, 1):
        own = [each for each, drawn in zip(sets, meta_sets, strict=True) if drawn.fold == fold]
        folds.append(Fold.fit(_fold_rows(data, fold), own, data.options, rng, by_class=by_class))
    return tuple(folds)


def _resampled(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another class mix or a much smaller size, at no cost in forward passes."""
    if rng.random() < 0.25:
        return np.arange(int(np.exp(rng.uniform(0, np.log(len(strata))))))
    weights = stratum_weights(rng, strata, extreme=False)
    return rng.choice(len(strata), max(1, 3 * len(strata) // 4), p=weights / weights.sum())


def _held_out(ensemble: Network, sets: Sequence[Example]) -> TrainingSets:
    probas = [
        members_proba(ensemble, each.signals)[:, hidden_from(each.set_number)].mean(axis=1)
        for each in sets
    ]
    return TrainingSets(
        held_out=np.array([proba.mean() for proba in probas], float),
        accuracies=np.array([each.correct.mean() for each in sets]),
        sampling_variances=np.array([np.mean(p * (1 - p)) / len(p) for p in probas]),
        mean_confidences=np.array([each.signals.mean_confidence for each in sets]),
    )


def _summary(data: FitData, folds: Sequence[Fold], shortfalls: np.ndarray) -> ReferenceSummary:
    outputs = data.measured.reference.outputs
    correct = is_correct(data.measured.reference)
    smoothed = (np.count_nonzero(correct) + 1) / (len(correct) + 2)
    feature_buckets = None
    if FEATURES in outputs:
        feature_buckets = Buckets.fit(feature_summary(outputs), data.options)
    confidences = [outputs.map_chunks(fold.calibrated_confidence).mean() for fold in folds]
    second_class = None
    if outputs.log_probs.shape[1] == 2:
        second_class = _second_class(data.measured.reference)
    columns = None
    if folds[0].probe is not None:
        columns = InputSpace.fit(outputs, data.task.score_view)
    seen = outputs.take(slice(2 * settings.MOST_FOLD_ROWS))
    return ReferenceSummary(
        accuracy=float(correct.mean()),
        variance=smoothed * (1 - smoothed) / len(correct),
        underconfidence=float(correct.mean() - np.mean(confidences)),
        ensemble_shortfall=float(shortfalls.sum() / (len(shortfalls) + 1)),
        collision_rate=(mean_copies(outputs) - 1) / (len(outputs) - 1),
        inputs=InputSummary.fit(outputs),
        confidence_buckets=Buckets.fit(confidence(outputs), data.options),
        feature_buckets=feature_buckets,
        second_class=second_class,
        columns=columns,
        coverage=Coverage.fit(columns.points(seen)) if columns else None,
    )


def _second_class(reference: Labelled) -> Isotonic:
    """A row of no class is wrong either way, so it counts for the class that was not predicted."""
    is_second = is_correct(reference) == (reference.outputs.predictions == 1)
    return Isotonic.fit(log_odds(reference.outputs), is_second, _JEFFREYS_ROWS)


def _encoder_state(data: FitData) -> EncoderState | None:
    embeddings = data.measured.embeddings
    if embeddings is None:
        return None
    reference = data.measured.reference
    # A copy would vouch for a row that is meant to be held out.
    _, distinct = np.unique(reference.outputs.arrays[KEYS][: len(embeddings)], return_index=True)
    sample = reference.take(distinct)
    if not (
        has_enough_of_each_class(sample.targets) and has_enough_of_each_class(reference.targets)
    ):
        return None
    return EncoderState(
        Probe.fit(embeddings[distinct], sample, is_correct(reference).mean()),
        FarRowDetector.fit(embeddings[distinct], sample.outputs),
    )
