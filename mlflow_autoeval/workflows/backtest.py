"""Rank evaluators by their error on labelled batches."""

from typing import Any

import pandas as pd

from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.workflows.assessment import Assessment


def batch_records(batch: str, assessment: Assessment) -> list[dict[str, Any]]:
    """One record for each evaluator and each metric that is defined."""
    if assessment.actual is None:
        raise AutoEvalError(f"The batch {batch!r} has no labels, so it cannot be backtested.")
    lead = assessment.metric.name
    actual = assessment.actual.intervals(lead)
    return [
        {
            "batch": batch,
            "evaluator": evaluator,
            "metric": name,
            "actual": actual[name].value,
            "estimate": found.value,
            "lower": found.lower,
            "upper": found.upper,
        }
        for evaluator, estimate in assessment.estimates.items()
        for name, found in estimate.intervals(lead).items()
        if found.is_defined and actual[name].is_defined
    ]


def of_metric(records: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    if records.empty or metric.name not in set(records.metric):
        raise AutoEvalError(
            f"No batch has both an estimate and an actual value of {metric.title}. It is undefined "
            f"where {metric.undefined_when}, and the published scores estimate accuracy only."
        )
    return records[records.metric == metric.name].drop(columns="metric")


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


def rankings(records: pd.DataFrame) -> pd.DataFrame:
    """Those of every metric, one after another."""
    by_metric = {name: ranking(own) for name, own in records.groupby("metric", sort=False)}
    return pd.concat(by_metric, names=["metric"]).reset_index("metric")
