"""What a series must log of a batch that is new, has changed, or has other labels than before."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.errors import AutoEvalError, warn
from mlflow_autoeval.workflows.assessment import Assessment
from mlflow_autoeval.workflows.assessor import Assessor
from mlflow_autoeval.workflows.cuts import Cut
from mlflow_autoeval.workflows.gate import Limit
from mlflow_autoeval.workflows.timeline import Entry

_NAMED_SEGMENTS = 3


def updated(
    logged: Entry | None,
    name: str,
    rows: Rows,
    assessor: Assessor,
    labels: np.ndarray | None,
    segments: np.ndarray | None,
    cut: Cut,
) -> tuple[Entry, Assessment] | None:
    """The batch's entry and its assessment, or None where the `logged` one stands."""
    own_labels = None if labels is None else labels[rows.positions]
    count = 0 if own_labels is None else assessor.regressor.task.is_labelled(own_labels).sum()
    own_labels = own_labels if count else None
    new_rows = logged is None or _has_new_rows(logged, rows, cut)
    if not (new_rows or _has_new_labels(logged, own_labels, count)):
        return None
    assessment = assessor.assess(assessor.observe(rows), labels, segments)
    if logged is None:
        return _entry(name, rows, assessment, own_labels), assessment
    assessment = assessment if new_rows else _as_logged(assessment, logged)
    entry = _entry(name, rows, assessment, own_labels)
    entry = replace(entry, step=logged.step, revision=logged.revision)
    if not new_rows:
        return replace(entry, lead=logged.lead, metrics=logged.metrics), assessment
    if entry.actual is None and logged.actual is not None and len(rows) > logged.rows:
        level = assessment.options[assessment.lead].confidence_level
        actual = logged.actual.in_larger_batch(assessment.chosen, len(rows), level)
        return replace(entry, actual=actual), replace(assessment, actual=actual)
    return entry, assessment


def holds_same_rows(entry: Entry, rows: Rows) -> bool:
    """Format 1 remembers only a batch's first and last row."""
    return entry.content == rows.digest() if entry.content else entry.ends == _ends(rows)


def _has_new_rows(entry: Entry, rows: Rows, cut: Cut) -> bool:
    if cut.size:
        if entry.ends != _ends(rows):
            raise AutoEvalError(
                f"The batch {entry.batch!r} no longer holds the rows that were logged. Cutting by "
                "size needs data that only grows at its end. Start another series for other data."
            )
        return False
    if len(rows) == entry.rows:
        changed = entry.content is not None and not holds_same_rows(entry, rows)
        if changed:
            warn(
                f"The batch {entry.batch!r} holds other rows than before, so it is estimated again."
            )
        return changed
    grown = len(rows) > entry.rows
    outcome = "It is estimated again." if grown else "These are taken for a part, and passed over."
    warn(
        f"The batch {entry.batch!r} had {entry.rows} rows when it was logged and has {len(rows)} "
        f"now. {outcome}"
    )
    return grown


def _has_new_labels(entry: Entry | None, labels: np.ndarray | None, count: int) -> bool:
    if entry is None or labels is None or len(labels) != entry.rows:
        return False
    if _labelling(labels) == entry.labelling:
        return False
    if entry.actual is not None and count < entry.actual.labels:
        warn(
            f"The batch {entry.batch!r} had {entry.actual.labels} labels and has {count} now, so "
            "its figure stays. Labels are not stored: pass all that are known, not only the new."
        )
        return False
    return True


def _as_logged(assessment: Assessment, entry: Entry) -> Assessment:
    """Labels change neither a batch's estimate nor its limits, even under another regressor."""
    lead = assessment.lead
    estimate = assessment.estimates[lead]
    if lead == entry.lead:
        logged = entry.estimate
        estimate = replace(
            estimate,
            value=logged.value,
            lower=logged.lower,
            upper=logged.upper,
            others={**estimate.others, **logged.others},
        )
    limits = assessment.limits[lead]
    if _by_metric(limits) != _by_metric(entry.limits):
        limits = entry.limits
    return replace(
        assessment,
        estimates={**assessment.estimates, lead: estimate},
        limits={**assessment.limits, lead: limits},
    )


def _by_metric(limits: Sequence[Limit]) -> dict[str, float]:
    return {limit.metric.name: limit.value for limit in limits}


def _entry(name: str, rows: Rows, assessment: Assessment, labels: np.ndarray | None) -> Entry:
    metrics: dict[str, float] = {}
    for evaluator in assessment.estimates:
        metrics |= assessment.metrics(evaluator, with_actual=False)
    limits = assessment.limits[assessment.lead]
    return Entry(
        batch=name,
        step=0,
        time=time.time_ns() // 10**6,
        rows=len(rows),
        ends=_ends(rows),
        lead=assessment.lead,
        limit=next((each.value for each in limits if each.leads), None),
        other_limits=[(each.metric.record(), each.value) for each in limits if not each.leads],
        metrics=metrics,
        content=rows.digest(),
        actual=assessment.actual,
        labelling=None if labels is None else _labelling(labels),
        weak_segments=[each.name[:40] for each, _ in assessment.weak_segments()[:_NAMED_SEGMENTS]],
    )


def _labelling(labels: np.ndarray) -> str:
    return short_digest([np.ascontiguousarray(labels)])[:12]


def _ends(rows: Rows) -> str:
    return short_digest([rows.format.keys(rows.subset(np.array([0, -1])).batch()).tobytes()])[:12]
