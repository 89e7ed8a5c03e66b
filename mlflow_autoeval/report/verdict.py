"""The verdict in words, and the Markdown for a run's description."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mlflow_autoeval.workflows.actual import Actual
from mlflow_autoeval.workflows.assessment import Assessment
from mlflow_autoeval.workflows.gate import Gate, Limit
from mlflow_autoeval.workflows.spot_check import SpotCheck
from mlflow_autoeval.workflows.timeline import Timeline

_SPOT_CHECK = "Label a small sample with `mlflow-autoeval audit` to settle it."
_HEADLINES = {
    "pass": "Accuracy looks fine",
    "fail": "Accuracy has dropped",
    "inconclusive": "Accuracy may have dropped",
}
_PLACES = {"pass": "clears", "fail": "is below", "inconclusive": "straddles"}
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
    estimate, gate = assessment.estimates[assessment.lead], assessment.gate(assessment.lead)
    status, advice = gate.status, _ADVICE[gate.status]
    headline = _headline(gate.status, gate.limit)
    reason = f"The whole interval {_PLACES[status]} {_limit(gate.limit)}."
    if status == "inconclusive":
        reason = f"The interval straddles {_limit(gate.limit)}."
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
        names = [f"{plain(each.name)} ({each.accuracy:.1%})" for each in weak]
        reason = f"{reason} {_below_the_limit(names)}"
        if status == "pass":
            headline = f"{headline} overall, but not in {plain(weak[0].name)}"
            status, advice = "inconclusive", "Look at what changed there."
    return Verdict(status, headline, reason, advice)


def change(estimate: float, reference: float) -> str:
    points = 100 * (estimate - reference)
    side = "below" if points < 0 else "above"
    return f"{abs(points):.1f} points {side} the reference's {reference:.1%}"


def verdict_markdown(assessment: Assessment, batch_name: str, report_path: str) -> str:
    lead, words = assessment.lead, verdict(assessment)
    estimate = assessment.estimates[lead]
    facts = [
        _figures(
            estimate.accuracy,
            estimate.lower,
            estimate.upper,
            assessment.options[lead].confidence_level,
        )
        + f", {change(estimate.accuracy, assessment.regressor.reference_accuracy)}.",
        f"{words.reason} {words.advice}",
    ]
    if words.status != "pass" and estimate.breakdown and estimate.breakdown.looks_like:
        facts.append(f"Looks like: {', '.join(estimate.breakdown.looks_like)}.")
    if assessment.segments and not assessment.weak_segments():
        worst = assessment.segments[0]
        facts.append(f"Worst segment: {plain(worst.name)}, at {worst.accuracy:.1%}.")
    return _note(
        f"{plain(batch_name)}: {words.headline}",
        [*facts, f"Report: `{report_path}/{lead}_report.html` under Artifacts."],
    )


def timeline_markdown(timeline: Timeline) -> str:
    if not timeline.entries:
        return _note("No batch has closed yet", [])
    last, table = timeline.entries[-1], timeline.table()
    estimate, gate = last.estimate, last.gate()
    figures = _figures(estimate.accuracy, estimate.lower, estimate.upper)
    drop = change(estimate.accuracy, last.figure("reference_accuracy"))
    facts = [f"Latest batch, {plain(last.batch)}: {figures}, {drop}."]
    headline = _HEADLINES[timeline.status()]
    if last.actual is not None:
        facts.append(_labels_give(last.actual, gate))
    if last.weak_segments:
        facts.append(_below_the_limit([plain(name) for name in last.weak_segments]))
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
    facts.append(
        f"Alerts in {table.alert.sum()} of {len(table)} batches; the limit is {last.limit:.1%}."
    )
    facts.append(
        f"Under Artifacts: `timeline.png`, and this batch's report in `batches/{last.step:04}`."
    )
    return _note(headline, facts)


def audit_markdown(result: SpotCheck, label_free: float, level: float, limit: Limit) -> str:
    figures = _figures(result.accuracy, result.lower, result.upper, level)
    status = limit.status(result.lower, result.upper)
    facts = [
        f"{figures}, from {result.labels} labels.",
        f"The interval {_PLACES[status]} {_limit(limit)}.",
        f"Without labels, the estimate was {label_free:.1%}.",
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
    return f"Gate: {status}" if limit.requested else _HEADLINES[status]


def _limit(limit: Limit) -> str:
    words = f"the limit of {limit.accuracy:.1%}"
    return words if limit.requested else f"{words} (5 points below the reference)"


def _labels_give(actual: Actual, gate: Gate) -> str:
    sentence = f"The {actual.labels:,} labels give {actual.accuracy:.1%}"
    if actual.lower < actual.upper:
        sentence += f" ({actual.lower:.1%} to {actual.upper:.1%} for the whole batch)"
    if not gate.by_labels:
        return f"{sentence}, which settles nothing."
    sentence += f", which {_PLACES[gate.status]} {_limit(gate.limit)}."
    if gate.labels_disagree:
        sentence += " The labels disagree with the estimate, and overrule it."
    return sentence


def _below_the_limit(segments: Sequence[str]) -> str:
    others = len(segments) - _NAMED_SEGMENTS
    named = ", ".join(segments[:_NAMED_SEGMENTS]) + (f" and {others} more" if others > 0 else "")
    return f"Segments below the limit: {named}."


def _figures(estimate: float, lower: float, upper: float, level: float | None = None) -> str:
    name = "interval" if level is None else f"{100 * level:g}% interval"
    return f"**{estimate:.1%}** estimated accuracy ({name} {lower:.1%} to {upper:.1%})"


def _note(headline: str, facts: list[str]) -> str:
    return "\n".join([f"### {headline}", "", *(f"- {fact}" for fact in facts)])
