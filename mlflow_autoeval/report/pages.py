"""Self-contained HTML reports. Charts are inline SVG, which costs far less than plotting."""

import base64
import io
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from mlflow_autoeval.data.image_format import ImageFormat
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.regressor.estimate import Breakdown
from mlflow_autoeval.regressor.regressor import Regressor
from mlflow_autoeval.report.verdict import change, verdict
from mlflow_autoeval.workflows.assessment import Assessment

_SHOWN_CLASSES = 20
_SHOWN_ROWS = 24
_SHOWN_SETS = 500


def batch_page(assessment: Assessment, batch_name: str) -> str:
    lead, regressor = assessment.lead, assessment.regressor
    estimate = assessment.estimates[lead]
    return _render(
        "batch.html",
        name=batch_name,
        assessment=assessment,
        estimate=estimate,
        rows=len(assessment.observed.rows),
        verdict=verdict(assessment),
        limit=assessment.gate(lead).limit.accuracy,
        level=assessment.options[lead].confidence_level,
        reference=regressor.reference_accuracy,
        change=change(estimate.accuracy, regressor.reference_accuracy),
        detail=estimate.breakdown and _detail(assessment, estimate.breakdown),
    )


def regressor_page(regressor: Regressor) -> str:
    state = next(iter(regressor.states.values()))
    accuracies = state["set_accuracies"]
    fitted_on = state.get("set_numbers", range(len(accuracies)))
    severities = pd.DataFrame([regressor.set_shifts[number] for number in fitted_on]).fillna(0)
    # Each set counts for its strongest shift, or a mild one would be blamed for its company.
    strongest = severities.idxmax(axis=1)[severities.max(axis=1) > 0]
    shifts = [
        {
            "name": str(name).replace("_", " "),
            "mean": accuracies[sets].mean(),
            "points": list(zip(severities.loc[sets, name], accuracies[sets], strict=True))[
                :_SHOWN_SETS
            ],
        }
        for name, sets in strongest.groupby(strongest).groups.items()
    ]
    return _render(
        "regressor.html",
        regressor=regressor,
        quality={name: regressor.held_out_quality(name) for name in regressor.states},
        shifts=sorted(shifts, key=lambda shift: shift["mean"]),
    )


def _detail(assessment: Assessment, breakdown: Breakdown) -> dict[str, Any]:
    state, classes = (
        assessment.regressor.states["dal"],
        np.array(assessment.regressor.classes, object),
    )
    per_class = breakdown.per_class().assign(name=classes)
    mistakes = (
        breakdown.confusion.sum(0) + breakdown.confusion.sum(1) - 2 * breakdown.confusion.diagonal()
    )
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_SHOWN_CLASSES])
    doubtful = np.argsort(breakdown.right, kind="stable")[:_SHOWN_ROWS]
    rows = assessment.observed.rows.subset(doubtful)
    samples = _samples(rows) if assessment.options["dal"].log_samples else [{}] * len(rows)
    predicted = classes[assessment.observed.outputs.take(doubtful).predicted]
    ids = rows.ids if assessment.may_log_ids else rows.positions.tolist()
    similarity = breakdown.similarity / breakdown.similarity.max()
    return {
        "sets": list(zip(state["set_positions"], state["set_accuracies"], similarity, strict=True))[
            :_SHOWN_SETS
        ],
        "position": breakdown.position,
        "looks_like": breakdown.looks_like,
        "buckets": list(zip(state["confidence/shares"], breakdown.confidence_shares, strict=True)),
        "class_count": len(classes),
        "per_class": per_class.iloc[shown].sort_values("f1").to_dict("records"),
        "classes": list(classes[shown]),
        "confusion": breakdown.confusion[np.ix_(shown, shown)].tolist(),
        "doubtful": list(zip(ids, predicted, breakdown.right[doubtful], samples, strict=True)),
    }


def _samples(rows: Rows) -> list[dict[str, str]]:
    batch = rows.batch()
    if isinstance(rows.format, ImageFormat):
        return [{"image": _thumbnail(image)} for image in rows.format.as_bytes(batch)]
    if isinstance(batch, pd.DataFrame):
        batch = [", ".join(f"{k}={v}" for k, v in row.items()) for row in batch.to_dict("records")]
    return [{"text": str(row)[:400]} for row in batch]


def _thumbnail(pixels: np.ndarray) -> str:
    image, encoded = (
        Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels),
        io.BytesIO(),
    )
    image.thumbnail((96, 96))
    image.save(encoded, "PNG")
    return base64.b64encode(encoded.getvalue()).decode()


def _render(template: str, **values: Any) -> str:
    page = _environment().get_template(template).render(**values)
    return page.encode(errors="replace").decode()  # file names need not be valid Unicode


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("mlflow_autoeval.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["percent"] = lambda value: "n/a" if pd.isna(value) else f"{value:.1%}"
    environment.filters["px"] = lambda value: f"{value:.1f}"
    return environment
