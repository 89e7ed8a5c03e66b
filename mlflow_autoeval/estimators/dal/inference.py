"""Estimate with a fitted `dal`."""

from collections.abc import Callable, Sequence

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.buckets import bucket_shares
from mlflow_autoeval.estimators.dal import settings, uncertainty
from mlflow_autoeval.estimators.dal.ensemble import members_proba
from mlflow_autoeval.estimators.dal.extension import extend_to_batch
from mlflow_autoeval.estimators.dal.novelty import Novelty
from mlflow_autoeval.estimators.dal.opinions import Fold, of_rows
from mlflow_autoeval.estimators.dal.signals import Signals, group_signals
from mlflow_autoeval.estimators.dal.state import DalState, ReferenceSummary
from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.estimators.intervals import accuracy_interval, beyond_noise
from mlflow_autoeval.estimators.row_statistics import confidence, feature_summary
from mlflow_autoeval.modalities.modality import Modality
from mlflow_autoeval.tasks.classification.distribution import ClassDistribution
from mlflow_autoeval.tasks.classification.task import Classification
from mlflow_autoeval.tasks.distribution import ReportSection
from mlflow_autoeval.tasks.task import Task

_SHOWN_SETS = 500


def estimate(
    state: DalState,
    outputs: Outputs,
    sample: Outputs | None,
    task: Task,
    modality: Modality,
    level: float,
) -> Estimate:
    """Each fold judges the sample, and their mean is extended to every row."""
    assert isinstance(task, Classification)
    sample = sample or outputs.take(slice(settings.SAMPLE_ROWS))
    by_fold = [_in_groups(fold, sample, state.group_rows) for fold in state.folds]

    def mean_over_folds(of_group: Callable[[Signals], np.ndarray]) -> np.ndarray:
        return np.mean([np.concatenate(list(map(of_group, groups))) for groups in by_fold], axis=0)

    members = mean_over_folds(lambda group: members_proba(state.ensemble, group))
    calibrated = mean_over_folds(lambda group: group.rows["confidence/probability"])
    balanced = mean_over_folds(lambda group: group.rows["balanced/probability"])
    class_proba = mean_over_folds(lambda group: group.class_proba)
    all_groups = [group for groups in by_fold for group in groups]
    novelty = state.novelty_detector.novelty(all_groups, min(1, len(sample) / state.group_rows))
    residuals = state.sets.held_out - state.sets.accuracies
    local_variance = beyond_noise(residuals, state.sets.sampling_variances, novelty.similarity)

    sample_proba = uncertainty.weighted_mean(members, state.reference)
    sample_proba = uncertainty.shrunk_to_confidence(
        sample_proba, calibrated, balanced, local_variance, modality
    )
    proba_correct, extension_variance = extend_to_batch(state.folds[0], outputs, sample_proba)
    distribution = ClassDistribution.of(
        task.classes, outputs.predictions, proba_correct, class_proba
    )
    accuracy = task.metric.expected(distribution, outputs)

    estimates = np.append(members.mean(axis=0), np.full(settings.MEMBERS, sample_proba.mean()))
    variance = uncertainty.shift_variance(local_variance, estimates, novelty.score, state.reference)
    lower, upper = accuracy_interval(
        accuracy,
        variance + extension_variance,
        len(outputs),
        level,
        row_variance=float(np.mean(proba_correct * (1 - proba_correct))),
        unseen=uncertainty.unseen_error(accuracy, sample, state.reference, modality),
    )
    confidences = confidence(outputs)
    is_extrapolating = novelty.score > settings.EXTRAPOLATING
    return Estimate(
        accuracy,
        lower,
        upper,
        unfamiliar=f"most of all in {novelty.main_cause}" if is_extrapolating else None,
        statistics=_bucket_shifts(state.reference, outputs, confidences),
        distribution=distribution,
        looks_like=state.resemblance.looks_like(sample),
        report_section=_report_section(state, confidences, novelty, float(calibrated.mean())),
    )


def _in_groups(fold: Fold, sample: Outputs, size: int) -> Sequence[Signals]:
    """Groups of about the meta-sets' size, so that a batch's size cannot bias its signals."""
    opinions = fold.opinions(sample)
    groups = np.array_split(np.arange(len(sample)), max(1, round(len(sample) / size)))
    return [group_signals(fold, sample.take(rows), of_rows(opinions, rows)) for rows in groups]


def _bucket_shifts(
    reference: ReferenceSummary, outputs: Outputs, confidences: np.ndarray
) -> dict[str, float]:
    """The DAL paper's own two statistics."""
    shifts = {"confidence_shift": reference.confidence_buckets.shift(confidences)}
    if reference.feature_buckets is not None:
        shifts["feature_shift"] = reference.feature_buckets.shift(feature_summary(outputs))
    return shifts


def _report_section(
    state: DalState, confidences: np.ndarray, novelty: Novelty, mean_confidence: float
) -> ReportSection:
    similarity = novelty.similarity / novelty.similarity.max()
    sets = np.column_stack([state.sets.mean_confidences, state.sets.accuracies, similarity])
    buckets = state.reference.confidence_buckets
    shares = np.column_stack([buckets.shares, bucket_shares(confidences, buckets.edges)])
    values = {
        "sets": sets[:_SHOWN_SETS].tolist(),
        "position": mean_confidence,
        "buckets": shares.tolist(),
    }
    return ReportSection("estimators/dal/report.html", values)
