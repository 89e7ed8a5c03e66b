"""Rank evaluators by their error on labelled batches."""

from typing import Any

import pandas as pd

from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.workflows.assessment import Assessment


def batch_records(batch: str, assessment: Assessment) -> list[dict[str, Any]]:
    """One record for each evaluator."""
    if assessment.actual is None:
        raise AutoEvalError(f"The batch {batch!r} has no labels, so it cannot be backtested.")
    return [
        {
            "batch": batch,
            "evaluator": name,
            "actual": assessment.actual.value,
            "estimate": estimate.value,
            "lower": estimate.lower,
            "upper": estimate.upper,
        }
        for name, estimate in assessment.estimates.items()
    ]


def with_logged_names(estimates: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    names = dict(zip(("estimate", "lower", "upper"), metric.keys, strict=True))
    return estimates.rename(columns=names | {"actual": f"actual_{metric.name}"})


def ranking(estimates: pd.DataFrame) -> pd.DataFrame:
    """One row for each evaluator, best first."""
    errors = estimates.assign(
        error=estimates.estimate - estimates.actual,
        covered=estimates.actual.between(estimates.lower, estimates.upper),
    )
    summary = errors.groupby("evaluator").agg(
        rmse=("error", lambda error: (error**2).mean() ** 0.5),
        bias=("error", "mean"),
        worst_error=("error", lambda error: error.abs().max()),
        coverage=("covered", "mean"),
    )
    return summary.sort_values("rmse").reset_index()
