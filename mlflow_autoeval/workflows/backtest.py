"""Rank evaluators by their error on labelled batches."""

from typing import Any

import pandas as pd

from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.workflows.assessment import Assessment


def batch_records(batch: str, assessment: Assessment) -> list[dict[str, Any]]:
    """One record for each evaluator."""
    if assessment.actual is None:
        raise AutoEvalError(f"The batch {batch!r} has no labels, so it cannot be backtested.")
    return [
        {
            "batch": batch,
            "evaluator": name,
            "actual_accuracy": assessment.actual.accuracy,
            "estimated_accuracy": estimate.accuracy,
            "accuracy_lower": estimate.lower,
            "accuracy_upper": estimate.upper,
        }
        for name, estimate in assessment.estimates.items()
    ]


def ranking(estimates: pd.DataFrame) -> pd.DataFrame:
    """One row for each evaluator, best first."""
    errors = estimates.assign(
        error=estimates.estimated_accuracy - estimates.actual_accuracy,
        covered=estimates.actual_accuracy.between(
            estimates.accuracy_lower, estimates.accuracy_upper
        ),
    )
    summary = errors.groupby("evaluator").agg(
        rmse=("error", lambda error: (error**2).mean() ** 0.5),
        bias=("error", "mean"),
        worst_error=("error", lambda error: error.abs().max()),
        coverage=("covered", "mean"),
    )
    return summary.sort_values("rmse").reset_index()
