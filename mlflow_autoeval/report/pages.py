"""Self-contained HTML reports. Charts are inline SVG, which costs far less than plotting."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.report.verdict import change, verdict
from mlflow_autoeval.tasks.metric_spec import MetricSpec
from mlflow_autoeval.workflows.assessment import Assessment
from mlflow_autoeval.workflows.gate import judge

_SHOWN_ROWS = 24
_SHOWN_SETS = 500


@dataclass(frozen=True)
class Axis:
    """A metric's range on a chart: its own bounds where it has them, or else the values shown."""

    low: float
    high: float

    @classmethod
    def of(cls, metric: MetricSpec, values: Iterable[float]) -> "Axis":
        finite = [value for value in (*values, *metric.bounds) if np.isfinite(value)]
        low, high = metric.bounds
        margin = 0.2 * (np.ptp(finite) or 1)
        return cls(max(low, min(finite) - margin), min(high, max(finite) + margin))

    def share(self, value: float) -> float:
        return float(np.clip((value - self.low) / (self.high - self.low), 0, 1))


def batch_page(assessment: Assessment, batch_name: str) -> str:
    """It is headed by the metric that decides the gate."""
    lead = assessment.lead
    estimate = assessment.estimates[lead]
    level = assessment.options[lead].confidence_level
    limit = assessment.gate(lead).limit
    metric = limit.metric
    shown = limit.interval_in(estimate)
    reference = assessment.reference_values.get(metric.name, np.nan)
    everyone = [*assessment.estimates.values(), *(s.estimate for s in assessment.segments or ())]
    ends = [end for each in map(limit.interval_in, everyone) for end in (each.lower, each.upper)]
    sections = [estimate.report_section]
    if estimate.distribution is not None:
        sections.append(estimate.distribution.report_section(level))
    return _render(
        "batch.html",
        name=batch_name,
        assessment=assessment,
        metric=metric,
        axis=Axis.of(metric, [reference, limit.value, *ends]),
        estimate=estimate,
        shown=shown,
        every_metric=_every_metric(assessment),
        rows=len(assessment.observed.rows),
        verdict=verdict(assessment),
        limit=limit,
        level=level,
        reference=None if np.isnan(reference) else reference,
        change=change(metric, shown.value, reference),
        sections=list(filter(None, sections)),
        doubtful=_doubtful_rows(assessment),
    )


def regressor_page(regressor: Regressor) -> str:
    metric = regressor.task.metric
    values = np.array(regressor.set_values)
    severities = pd.DataFrame(list(regressor.set_shifts)).fillna(0)
    # Each set counts for its strongest shift, or a mild one would be blamed for its company.
    strongest = severities.idxmax(axis=1)[severities.max(axis=1) > 0]
    shifts = [
        {
            "name": str(name).replace("_", " "),
            "mean": values[sets].mean(),
            "points": np.column_stack([severities.loc[sets, name], values[sets]])[:_SHOWN_SETS],
        }
        for name, sets in strongest.groupby(strongest).groups.items()
    ]
    return _render(
        "regressor.html",
        regressor=regressor,
        metric=metric,
        axis=Axis.of(metric, values),
        quality={name: each.validation().quality() for name, each in regressor.estimators.items()},
        shifts=sorted(shifts, key=lambda shift: metric.as_gain(shift["mean"])),
    )


def _every_metric(assessment: Assessment) -> list[dict[str, Any]]:
    estimate = assessment.estimates[assessment.lead]
    actual = assessment.actual
    estimated = estimate.intervals(assessment.metric.name)
    measured = actual.intervals(assessment.metric.name) if actual else {}
    gates = {
        limit.metric.name: judge(estimate, [limit], actual)
        for limit in assessment.limits[assessment.lead]
    }
    return [
        {
            "metric": metric,
            "estimate": estimated[metric.name],
            "reference": assessment.reference_values.get(metric.name),
            "actual": measured.get(metric.name),
            "gate": gates.get(metric.name),
        }
        for metric in assessment.chosen
        if metric.name in estimated
    ]


def _doubtful_rows(assessment: Assessment) -> list[tuple[Any, list[str], dict[str, str]]]:
    """Each row's name, what is said of it, and with `log_samples` its content."""
    distribution = assessment.estimates[assessment.lead].distribution
    captions = {} if distribution is None else distribution.most_doubtful(_SHOWN_ROWS)
    if not captions:
        return []
    rows = assessment.observed.rows.subset(np.array(list(captions)))
    names = rows.ids if assessment.may_log_ids else rows.positions.tolist()
    samples: list[dict[str, str]] = [{}] * len(rows)
    if assessment.options[assessment.lead].log_samples:
        samples = [_embedded(preview) for preview in rows.format.previews(rows.batch())]
    return list(zip(names, captions.values(), samples, strict=True))


def _embedded(preview: str | Image.Image) -> dict[str, str]:
    if isinstance(preview, str):
        return {"text": preview[:400]}
    encoded = io.BytesIO()
    preview.thumbnail((96, 96))
    preview.save(encoded, "PNG")
    return {"image": base64.b64encode(encoded.getvalue()).decode()}


def _render(template: str, **values: Any) -> str:
    page = _environment().get_template(f"report/templates/{template}").render(**values)
    return page.encode(errors="replace").decode()  # file names need not be valid Unicode


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("mlflow_autoeval", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["percent"] = lambda value: "n/a" if pd.isna(value) else f"{value:.1%}"
    environment.filters["px"] = lambda value: f"{value:.1f}"
    return environment
