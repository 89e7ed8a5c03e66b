"""Estimates beside the truth, and their errors in points."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_auc_score

from benchmarks.measured import Target
from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.tasks.classification.metrics import MacroF1


def estimates(
    regressor: Regressor, targets: Sequence[Target], *, by_class: bool = False
) -> pd.DataFrame:
    """One row for each target set and evaluator."""
    records = []
    for target in targets:
        about = {
            "set": target.name,
            "kind": target.kind,
            "rows": len(target.labels),
            "truth": target.correct.mean(),
        }
        for name in regressor.estimators:
            found = regressor.estimate(name, target.observed, 0.9)
            record = {
                "method": name,
                "estimate": found.value,
                "lower": found.lower,
                "upper": found.upper,
                "extrapolating": found.unfamiliar is not None,
                "score": found.statistics.get("score"),
            }
            records.append(about | record | (_breakdown_errors(found, target) if by_class else {}))
    return pd.DataFrame(records)


def rmse(results: pd.DataFrame) -> float:
    return float(100 * np.sqrt(((results.estimate - results.truth) ** 2).mean()))


def interval_figures(results: pd.DataFrame) -> pd.Series:
    return pd.Series(
        {
            "holds, %": 100 * results.truth.between(results.lower, results.upper).mean(),
            "truth below it, %": 100 * (results.truth < results.lower).mean(),
            "half-width": 50 * (results.upper - results.lower).mean(),
        }
    )


def print_table(title: str, table: pd.DataFrame, digits: int = 1) -> None:
    print(f"\n### {title}\n\n{table.to_markdown(floatfmt=f'.{digits}f')}", flush=True)


def _breakdown_errors(found: Estimate, target: Target) -> dict[str, float]:
    """Per-class errors are means over the classes with at least 10 rows to go by."""
    outputs, table = target.observed.outputs, found.distribution.per_class()
    predicted, classes = outputs.predictions, np.arange(len(table))
    precision, recall, f1, support = precision_recall_fscore_support(
        target.labels, predicted, labels=classes, zero_division=np.nan
    )
    confusion = confusion_matrix(target.labels, predicted, labels=classes)
    errors = {
        "macro F1": abs(MacroF1().expected(found.distribution, outputs) - np.nanmean(f1)),
        "precision": (table.precision - precision).abs()[confusion.sum(0) >= 10].mean(),
        "recall": (table.recall - recall).abs()[support >= 10].mean(),
        "class mix": (table.share - support / support.sum()).abs().sum() / 2,
        "confusion": np.abs(found.distribution.confusion - confusion).sum() / 2 / support.sum(),
    }
    if 0 < target.correct.mean() < 1:
        errors["AUROC, dal"] = roc_auc_score(target.correct, found.distribution.proba_correct)
        errors["AUROC, confidence"] = roc_auc_score(target.correct, outputs.log_probs.max(axis=1))
    return errors
