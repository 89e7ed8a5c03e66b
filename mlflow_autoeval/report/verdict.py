"""The verdict in words, and the Markdown for a run's description."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlflow_autoeval.tasks.metric_spec import Interval, MetricSpec
from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.assessment import Assessment, Segment
from mlflow_autoeval.workflows.gate import Gate, Limit
from mlflow_autoeval.workflows.timeline import Timeline

_SPOT_CHECK = "Label a small sample with `mlflow-autoeval audit` to settle it."
_ADVICE = {
    "pass": "No action is needed.",
    "fail": "Look at what changed in the inputs, or roll back.",
    "inconclusive": _SPOT_CHECK,
}
_NAMED_SEGMENTS = 3


@dataclass(frozen=True)
class Verdict:
    status: str
    headline: str
    reason: str
    advice: str


def verdict(assessment: Assessment) -> Verdict:
    estimate = assessment.estimates[assessment.lead]
    gate = assessment.gate(assessment.lead)
    status = gate.status
    advice = _ADVICE[status]
    headline = _headline(gate.status, gate.limit)
    reason = f"The whole interval {_place(status, gate.limit)}."
    if status == "inconclusive":
        reason = f"The interval {_place(status, gate.limit)}."
    if not gate.limit.interval_in(estimate).is_defined:
        reason = f"With no estimate of {gate.limit.metric.title}, its limit cannot be judged."
    elif estimate.unfamiliar and not gate.by_labels:
        reason = (
            f"The batch is unlike every meta-set: {estimate.unfamiliar}. The interval is widened."
        )
        headline = headline if gate.limit.requested else "Unfamiliar data"
    if assessment.actual is not None:
        labels = _labels_give(assessment.actual, gate)
        reason = labels if gate.by_labels else f"{reason} {labels}"
    if gate.labels_disagree and status == "fail":
        advice = "Check how the rows were labelled and what has changed, or roll back."
    if weak := assessment.weak_segments():
        names = [_segment(each, limit) for each, limit in weak]
        reason = f"{reason} {_past_the_limit(names, [limit for _, limit in weak])}"
        if status == "pass":
            headline = f"{headline} overall, but not in {plain(weak[0][0].name)}"
            status = "inconclusive"
            advice = "Look at what changed there."
    return Verdict(status, headline, reason, advice)


def change(metric: MetricSpec, estimate: float, reference: float) -> str:
    """A clause that starts with a comma, or nothing where either is unknown."""
    if np.isnan(estimate - reference):
        return ""
    side = "below" if estimate < reference else "above"
    difference = metric.format_difference(abs(estimate - reference))
    return f", {difference} {side} the reference's {metric.format(reference)}"


def verdict_markdown(assessment: Assessment, batch_name: str, report_path: str) -> str:
    lead = assessment.lead
    estimate = assessment.estimates[lead]
    words = verdict(assessment)
    level = assessment.options[lead].confidence_level
    facts = []
    for limit in assessment.limits[lead]:
        found = limit.interval_in(estimate)
        reference = assessment.reference_values.get(limit.metric.name, np.nan)
        moved = change(limit.metric, found.value, reference)
        facts.append(f"{_figures(limit.metric, found, level)}{moved}.")
    facts += [f"{words.reason} {words.advice}", *assessment.undefined()]
    if words.status != "pass" and estimate.looks_like:
        facts.append(f"Looks like: {', '.join(estimate.looks_like)}.")
    if assessment.segments and not assessment.weak_segments():
        worst = assessment.ranked_segments()[0]
        limit = assessment.gate(lead).limit
        value = limit.metric.format(worst.value(limit))
        facts.append(f"Worst segment: {plain(worst.name)}, at {value}.")
    facts.append(f"Report: `{report_path}/{lead}_report.html` under Artifacts.")
    return _note(f"{plain(batch_name)}: {words.headline}", facts)


def timeline_markdown(timeline: Timeline, table: pd.DataFrame) -> str:
    if not timeline.entries:
        return _note("No batch has closed yet", [])
    last = timeline.entries[-1]
    gate = last.gate()
    metric = gate.limit.metric
    found = gate.limit.interval_in(last.estimate)
    moved = change(metric, found.value, last.figure(f"reference_{metric.name}"))
    facts = [f"Latest batch, {plain(last.batch)}: {_figures(metric, found)}{moved}."]
    headline = _trend(timeline.status(), metric)
    if last.actual is not None:
        facts.append(_labels_give(last.actual, gate))
    if last.weak_segments:
        facts.append(_past_the_limit([plain(name) for name in last.weak_segments], last.limits))
        if timeline.status() == "pass":
            headline = f"{headline} overall, but not in {plain(last.weak_segments[0])}"
    refuting = timeline.refuting_labels()
    if refuting is not None and refuting.actual is not None and refuting is not last:
        headline = f"Alert from the labels of {plain(refuting.batch)}"
        labels = _labels_give(refuting.actual, refuting.gate())
        facts.append(f"In {plain(refuting.batch)}: {labels} Later estimates may be as wrong.")
    if gate.alert:
        began = table[table.alert[::-1].cummin()[::-1]].iloc[0]
        headline = f"Alert since {plain(began.batch)}"
    if timeline.status() == "inconclusive":
        facts.append(_SPOT_CHECK)
    limit = metric.format(gate.limit.value)
    facts.append(f"Alerts in {table.alert.sum()} of {len(table)} batches; the limit is {limit}.")
    facts.append(
        f"Under Artifacts: `timeline.png`, and this batch's report in `batches/{last.step:04}`."
    )
    return _note(headline, facts)


def audit_markdown(gate: Gate, result: Actual, label_free: float, level: float) -> str:
    """Of the metric that decides the gate."""
    limit = gate.limit
    found = limit.interval_in(result)
    facts = [f"{_figures(limit.metric, found, level)}, from {result.labels} labels."]
    if found.is_defined:
        facts.append(f"The interval {_place(gate.status, limit)}.")
    facts.append(f"Without labels, the estimate was {limit.metric.format(label_free)}.")
    if found.excludes(Interval(label_free, label_free, label_free)):
        facts[-1] += " The labels disagree with it."
    return _note(f"Spot check. {_headline(gate.status, limit)}", facts)


def plain(text: object) -> str:
    """Users' text as a Markdown code span, where nothing is a link, a tag or emphasis."""
    inert = re.sub(r"[`\s]+", " ", str(text)[:100]).replace(
        "<", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}"
    )
    return f"`{inert.strip() or '(none)'}`"


def _headline(status: str, limit: Limit) -> str:
    return f"Gate: {status}" if limit.requested else _trend(status, limit.metric)


def _trend(status: str, metric: MetricSpec) -> str:
    moved = "dropped" if metric.greater_is_better else "risen"
    words = {"pass": "looks fine", "fail": f"has {moved}", "inconclusive": f"may have {moved}"}
    return f"{metric.title[0].upper()}{metric.title[1:]} {words[status]}"


def _worse(metric: MetricSpec) -> str:
    return "below" if metric.greater_is_better else "above"


def _place(status: str, limit: Limit) -> str:
    metric = limit.metric
    verbs = {"pass": "clears", "fail": f"is {_worse(metric)}", "inconclusive": "straddles"}
    words = f"{verbs[status]} the limit of {metric.format(limit.value)}"
    if not limit.leads:
        return f"{words} on {metric.title}"
    if limit.default_tolerance is None:
        return words
    tolerance = metric.format_difference(limit.default_tolerance).replace(".0 ", " ")
    return f"{words} ({tolerance} {_worse(metric)} the reference)"


def _labels_give(actual: Actual, gate: Gate) -> str:
    shown = gate.limit.metric.format
    found = gate.limit.interval_in(actual)
    if not found.is_defined:
        return f"The {actual.labels:,} labels give no {gate.limit.metric.title}."
    sentence = f"The {actual.labels:,} labels give {shown(found.value)}"
    if found.width:
        sentence += f" ({shown(found.lower)} to {shown(found.upper)} for the whole batch)"
    if not gate.by_labels:
        return f"{sentence}, which settles nothing."
    sentence += f", which {_place(gate.status, gate.limit)}."
    if gate.labels_disagree:
        sentence += " The labels disagree with the estimate, and overrule it."
    return sentence


def _segment(segment: Segment, limit: Limit) -> str:
    value = limit.metric.format(segment.value(limit))
    named = value if limit.leads else f"{limit.metric.title} {value}"
    return f"{plain(segment.name)} ({named})"


def _past_the_limit(segments: Sequence[str], limits: Sequence[Limit]) -> str:
    others = len(segments) - _NAMED_SEGMENTS
    named = ", ".join(segments[:_NAMED_SEGMENTS]) + (f" and {others} more" if others > 0 else "")
    sides = " or ".join(dict.fromkeys(_worse(limit.metric) for limit in limits))
    return f"Segments {sides} the limit: {named}."


def _figures(metric: MetricSpec, estimate: Interval, level: float | None = None) -> str:
    if not estimate.is_defined:
        return f"No estimate of {metric.title}"
    name = "interval" if level is None else f"{100 * level:g}% interval"
    bounds = f"{metric.format(estimate.lower)} to {metric.format(estimate.upper)}"
    return f"**{metric.format(estimate.value)}** estimated {metric.title} ({name} {bounds})"


def _note(headline: str, facts: list[str]) -> str:
    return "\n".join([f"### {headline}", "", *(f"- {fact}" for fact in facts)])
