"""The verdict in words, and the Markdown for a run's description."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.assessment import Assessment
from mlflow_autoeval.workflows.gate import Gate, Limit
from mlflow_autoeval.workflows.spot_check import SpotCheck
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
    metric = assessment.metric
    estimate = assessment.estimates[assessment.lead]
    gate = assessment.gate(assessment.lead)
    status = gate.status
    advice = _ADVICE[status]
    headline = _headline(gate.status, gate.limit)
    reason = f"The whole interval {_place(status, gate.limit)}."
    if status == "inconclusive":
        reason = f"The interval {_place(status, gate.limit)}."
    if estimate.unfamiliar and not gate.by_labels:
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
        names = [f"{plain(each.name)} ({metric.format(each.value)})" for each in weak]
        reason = f"{reason} {_past_the_limit(names, metric)}"
        if status == "pass":
            headline = f"{headline} overall, but not in {plain(weak[0].name)}"
            status = "inconclusive"
            advice = "Look at what changed there."
    return Verdict(status, headline, reason, advice)


def change(metric: Metric, estimate: float, reference: float) -> str:
    side = "below" if estimate < reference else "above"
    difference = metric.format_difference(abs(estimate - reference))
    return f"{difference} {side} the reference's {metric.format(reference)}"


def verdict_markdown(assessment: Assessment, batch_name: str, report_path: str) -> str:
    lead = assessment.lead
    metric = assessment.metric
    estimate = assessment.estimates[lead]
    words = verdict(assessment)
    figures = _figures(metric, estimate, assessment.options[lead].confidence_level)
    facts = [
        f"{figures}, {change(metric, estimate.value, assessment.regressor.reference_value)}.",
        f"{words.reason} {words.advice}",
    ]
    if words.status != "pass" and estimate.looks_like:
        facts.append(f"Looks like: {', '.join(estimate.looks_like)}.")
    if assessment.segments and not assessment.weak_segments():
        worst = assessment.segments[0]
        facts.append(f"Worst segment: {plain(worst.name)}, at {metric.format(worst.value)}.")
    facts.append(f"Report: `{report_path}/{lead}_report.html` under Artifacts.")
    return _note(f"{plain(batch_name)}: {words.headline}", facts)


def timeline_markdown(timeline: Timeline) -> str:
    if not timeline.entries:
        return _note("No batch has closed yet", [])
    last = timeline.entries[-1]
    metric = last.metric
    gate = last.gate()
    table = timeline.table(metric)
    drop = change(metric, last.estimate.value, last.reference)
    facts = [f"Latest batch, {plain(last.batch)}: {_figures(metric, last.estimate)}, {drop}."]
    headline = _trend(timeline.status(), metric)
    if last.actual is not None:
        facts.append(_labels_give(last.actual, gate))
    if last.weak_segments:
        facts.append(_past_the_limit([plain(name) for name in last.weak_segments], metric))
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
    limit = metric.format(last.limit)
    facts.append(f"Alerts in {table.alert.sum()} of {len(table)} batches; the limit is {limit}.")
    facts.append(
        f"Under Artifacts: `timeline.png`, and this batch's report in `batches/{last.step:04}`."
    )
    return _note(headline, facts)


def audit_markdown(result: SpotCheck, label_free: float, level: float, limit: Limit) -> str:
    status = limit.status(result.lower, result.upper)
    facts = [
        f"{_figures(limit.metric, result, level)}, from {result.labels} labels.",
        f"The interval {_place(status, limit)}.",
        f"Without labels, the estimate was {limit.metric.format(label_free)}.",
    ]
    if not result.lower <= label_free <= result.upper:
        facts[-1] += " The labels disagree with it."
    return _note(f"Spot check. {_headline(status, limit)}", facts)


def plain(text: object) -> str:
    """Users' text as a Markdown code span, where nothing is a link, a tag or emphasis."""
    inert = re.sub(r"[`\s]+", " ", str(text)[:100]).replace(
        "<", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}"
    )
    return f"`{inert.strip() or '(none)'}`"


def _headline(status: str, limit: Limit) -> str:
    return f"Gate: {status}" if limit.requested else _trend(status, limit.metric)


def _trend(status: str, metric: Metric) -> str:
    moved = "dropped" if metric.greater_is_better else "risen"
    words = {"pass": "looks fine", "fail": f"has {moved}", "inconclusive": f"may have {moved}"}
    return f"{metric.title[0].upper()}{metric.title[1:]} {words[status]}"


def _worse(metric: Metric) -> str:
    return "below" if metric.greater_is_better else "above"


def _place(status: str, limit: Limit) -> str:
    metric = limit.metric
    verbs = {"pass": "clears", "fail": f"is {_worse(metric)}", "inconclusive": "straddles"}
    words = f"{verbs[status]} the limit of {metric.format(limit.value)}"
    if limit.default_tolerance is None:
        return words
    tolerance = metric.format_difference(limit.default_tolerance).replace(".0 ", " ")
    return f"{words} ({tolerance} {_worse(metric)} the reference)"


def _labels_give(actual: Actual, gate: Gate) -> str:
    shown = gate.limit.metric.format
    sentence = f"The {actual.labels:,} labels give {shown(actual.value)}"
    if actual.lower < actual.upper:
        sentence += f" ({shown(actual.lower)} to {shown(actual.upper)} for the whole batch)"
    if not gate.by_labels:
        return f"{sentence}, which settles nothing."
    sentence += f", which {_place(gate.status, gate.limit)}."
    if gate.labels_disagree:
        sentence += " The labels disagree with the estimate, and overrule it."
    return sentence


def _past_the_limit(segments: Sequence[str], metric: Metric) -> str:
    others = len(segments) - _NAMED_SEGMENTS
    named = ", ".join(segments[:_NAMED_SEGMENTS]) + (f" and {others} more" if others > 0 else "")
    return f"Segments {_worse(metric)} the limit: {named}."


def _figures(metric: Metric, estimate: Estimate | SpotCheck, level: float | None = None) -> str:
    name = "interval" if level is None else f"{100 * level:g}% interval"
    bounds = f"{metric.format(estimate.lower)} to {metric.format(estimate.upper)}"
    return f"**{metric.format(estimate.value)}** estimated {metric.title} ({name} {bounds})"


def _note(headline: str, facts: list[str]) -> str:
    return "\n".join([f"### {headline}", "", *(f"- {fact}" for fact in facts)])
