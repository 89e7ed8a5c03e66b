"""The verdict in words, and the Markdown for a run's description."""

import re
from dataclasses import dataclass

import pandas as pd

from mlflow_autoeval.workflows.assessment import Assessment
from mlflow_autoeval.workflows.spot_check import SpotCheck

_SPOT_CHECK = "Label a small sample with `mlflow-autoeval audit` to settle it."
_HEADLINES = {
    "pass": "Accuracy looks fine",
    "fail": "Accuracy has dropped",
    "inconclusive": "Accuracy may have dropped",
}


@dataclass(frozen=True)
class Verdict:
    status: str
    headline: str
    reason: str
    advice: str


def verdict(assessment: Assessment) -> Verdict:
    estimate, gate = assessment.estimates[assessment.lead], assessment.gate(assessment.lead)
    limit = f"the limit of {gate.limit:.1%}" + (
        "" if gate.requested else " (5 points below the reference)"
    )
    headline = f"Gate: {gate.status}" if gate.requested else _HEADLINES[gate.status]
    if estimate.unfamiliar:
        reason = (
            f"The batch is unlike every meta-set: {estimate.unfamiliar}. The interval is widened."
        )
        return Verdict(
            gate.status, headline if gate.requested else "Unfamiliar data", reason, _SPOT_CHECK
        )
    reason, advice = {
        "pass": (f"The whole interval clears {limit}.", "No action is needed."),
        "fail": (
            f"The whole interval is below {limit}.",
            "Look at what changed in the inputs, or roll back.",
        ),
        "inconclusive": (f"The interval straddles {limit}.", _SPOT_CHECK),
    }[gate.status]
    return Verdict(gate.status, headline, reason, advice)


def change(estimate: float, reference: float) -> str:
    points = 100 * (estimate - reference)
    side = "below" if points < 0 else "above"
    return f"{abs(points):.1f} points {side} the reference's {reference:.1%}"


def verdict_markdown(assessment: Assessment, report_path: str) -> str:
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
    if assessment.segments is not None:
        worst = assessment.segments.iloc[0]
        facts.append(f"Worst segment: {plain(worst.segment)}, at {worst.estimated_accuracy:.1%}.")
    return _note(
        words.headline, [*facts, f"Report: `{report_path}/{lead}_report.html` under Artifacts."]
    )


def timeline_markdown(timeline: pd.DataFrame) -> str:
    if timeline.empty:
        return _note("No batch has closed yet", [])
    last = timeline.iloc[-1]
    figures = _figures(last.estimated_accuracy, last.accuracy_lower, last.accuracy_upper)
    drop = change(last.estimated_accuracy, last.reference_accuracy)
    facts = [f"Latest batch, {plain(last.batch)}: {figures}, {drop}."]
    headline = _HEADLINES[last.gate]
    if last.alert:
        began = timeline[timeline.alert[::-1].cummin()[::-1]].iloc[0]
        headline = f"Alert since {plain(began.batch)}"
    if last.gate == "inconclusive":
        facts.append(_SPOT_CHECK)
    facts.append(
        f"Alerts in {timeline.alert.sum()} of {len(timeline)} batches; "
        f"the limit is {last.limit:.1%}."
    )
    facts.append(
        f"Under Artifacts: `timeline.png`, and this batch's report in `batches/{last.step:04}`."
    )
    return _note(headline, facts)


def audit_markdown(result: SpotCheck, label_free: float, level: float) -> str:
    figures = _figures(result.accuracy, result.lower, result.upper, level)
    facts = [
        f"{figures}, from {result.labels} labels.",
        f"Without labels, the estimate was {label_free:.1%}.",
    ]
    return _note("Spot check", facts)


def plain(text: object) -> str:
    """Users' text as a Markdown code span, where nothing is a link, a tag or emphasis."""
    inert = re.sub(r"[`\s]+", " ", str(text)[:100]).replace(
        "<", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}"
    )
    return f"`{inert.strip() or '(none)'}`"


def _figures(estimate: float, lower: float, upper: float, level: float | None = None) -> str:
    name = "interval" if level is None else f"{100 * level:g}% interval"
    return f"**{estimate:.1%}** estimated accuracy ({name} {lower:.1%} to {upper:.1%})"


def _note(headline: str, facts: list[str]) -> str:
    return "\n".join([f"### {headline}", "", *(f"- {fact}" for fact in facts)])
