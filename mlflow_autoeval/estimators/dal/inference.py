"""Estimate with a fitted `dal`."""

import numpy as np

from mlflow_autoeval.data.outputs import SAMPLED_VIEWS, Outputs
from mlflow_autoeval.data.rows import InputFormat
from mlflow_autoeval.estimators.buckets import bucket_shares
from mlflow_autoeval.estimators.dal import settings
from mlflow_autoeval.estimators.dal.calibration import Judgement, calibration_for
from mlflow_autoeval.estimators.dal.drift import HALF_NEW
from mlflow_autoeval.estimators.dal.evidence import Evidence, gather
from mlflow_autoeval.estimators.dal.novelty import Novelty
from mlflow_autoeval.estimators.dal.row_chances import distribution_of, doubt_in
from mlflow_autoeval.estimators.dal.state import DalState, ReferenceSummary
from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.estimators.row_statistics import confidence, feature_summary
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.tasks.classification.task import Classification
from mlflow_autoeval.tasks.distribution import ReportSection
from mlflow_autoeval.tasks.task import Task

_SHOWN_SETS = 500


def evidence_in(state: DalState, batch: Observed) -> Evidence:
    return gather(state, batch.outputs, _sample_of(batch), batch.embeddings)


def estimate(state: DalState, batch: Observed, task: Task, level: float) -> Estimate:
    assert isinstance(task, Classification)
    outputs = batch.outputs
    evidence = evidence_in(state, batch)
    facts = evidence.facts
    calibration = calibration_for(batch.rows.format.kind, with_encoder=evidence.has_encoder)
    judgement = calibration.judge(facts, evidence.near_facts, level)
    doubt = doubt_in(evidence, judgement, calibration, level)
    distribution = distribution_of(evidence, judgement, outputs, task, doubt)
    confidences = confidence(outputs)
    statistics = _bucket_shifts(state.reference, outputs, confidences)
    if evidence.has_encoder:
        statistics["estimated_unknown_share"] = distribution.unknown_share
    novelty = evidence.novelty
    is_extrapolating = novelty.score > settings.EXTRAPOLATING
    return Estimate(
        judgement.value,
        judgement.lower,
        judgement.upper,
        unfamiliar=f"most of all in {novelty.main_cause}" if is_extrapolating else None,
        statistics=statistics,
        distribution=distribution,
        looks_like=state.resemblance.looks_like(_sample_of(batch)),
        remarks=_remarks(evidence, judgement, batch.rows.format),
        report_section=_report_section(state, confidences, novelty, facts["mean confidence"]),
    )


def _sample_of(batch: Observed) -> Outputs:
    return batch.sample_with(SAMPLED_VIEWS, settings.SAMPLE_ROWS)


def _remarks(evidence: Evidence, judgement: Judgement, input_format: InputFormat) -> list[str]:
    remarks = []
    far_share = evidence.facts.get("far share")
    if judgement.is_ambiguous:
        remarks.append(
            f"{far_share:.0%} of the rows are far from the reference. They may be of no known "
            "class, or from a new source, and the interval spans both readings."
        )
    elif judgement.unknown_share:
        remarks.append(
            f"{far_share:.0%} of the rows seem to be of no known class, and count as wrong."
        )
    if evidence.facts["drift"] > HALF_NEW and (
        part := input_format.most_moved(evidence.squared_gaps)
    ):
        remarks.append(f"The inputs have moved, most of all {part}.")
    return remarks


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
