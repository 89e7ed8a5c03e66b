"""Metrics at a threshold, regression and multilabel: python -m benchmarks.tasks --data DIR"""

import warnings
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.cache import DEFAULT_FOLDER
from benchmarks.calibrate import DESIGNS
from benchmarks.multilabel_suites import multilabel_cases
from benchmarks.regression_results import regression_results
from benchmarks.regression_suites import TABLES
from benchmarks.scoring import interval_figures, print_table, rmse
from benchmarks.task_runs import run_batches, with_held_out_tilts
from benchmarks.threshold_results import threshold_results

PARTS = ("thresholds", "regression", "multilabel")
_TARGETED = ["precision", "recall", "f1", "roc_auc"]


def mean_rmse(results: pd.DataFrame) -> float:
    return results.groupby("model").apply(rmse).mean()


def summary(results: pd.DataFrame) -> pd.Series:
    figures = interval_figures(results)
    ratio = figures["half-width"] / rmse(results)
    return pd.Series(
        {
            "mean RMSE": mean_rmse(results),
            "pooled RMSE": rmse(results),
            **figures,
            "width / RMSE": ratio,
        }
    )


def report_thresholds(results: pd.DataFrame) -> None:
    results = with_held_out_tilts(results)
    print_table("Two classes", results.groupby(["case", "method", "metric"]).apply(summary))
    targeted = results[results.metric.isin(_TARGETED)]
    for key in ("group", "threshold"):
        by_metric = targeted.groupby([key, "case", "method", "metric"]).apply(mean_rmse)
        table = by_metric.groupby([key, "case", "method"]).mean().unstack(key)
        print_table(f"Mean RMSE of {', '.join(_TARGETED)}", table.assign(all=table.mean(axis=1)))


def report_regression(results: pd.DataFrame) -> None:
    """MAE and RMSE are compared by their logarithms, and R² as 1 - R² is."""
    results = with_held_out_tilts(results)
    for column in ("estimate", "lower", "upper", "truth"):
        values = results[column].where(results.metric != "r2", 1 - results[column])
        results[column] = np.log(values.clip(1e-9))
    results[["lower", "upper"]] = np.sort(results[["lower", "upper"]], axis=1)
    in_time = results[(results.kind == "batch") & results.group.isin(TABLES)]
    print_table("Regression", in_time.groupby(["case", "method", "metric"]).apply(summary))
    by_table = in_time[in_time.metric == "mae"].groupby(["model", "case", "method"]).apply(rmse)
    print_table("100 ln(estimated MAE / true MAE), RMS", by_table.unstack(["case", "method"]))
    others = results[results.metric == "mae"].groupby(["kind", "case", "method"])
    print_table("MAE on all tables, by kind of batch", others.apply(summary))


def multilabel_results(data: Path) -> pd.DataFrame:
    records = []
    for case in multilabel_cases(data):
        about = {"group": case.name, "model": case.name}
        batches = ((about | {"set": key}, rows) for key, rows in case.batches.items())
        for batch in run_batches(case.model, case.reference, batches, ["dal", "cbpe"]):
            records += [*batch.of_evaluator("dal"), *batch.of_evaluator("cbpe")]
    return pd.DataFrame(records)


def report_multilabel(results: pd.DataFrame) -> None:
    print_table("Multilabel", results.groupby(["metric", "method", "group"]).apply(summary), 2)
    print_table("Both sets", results.groupby(["metric", "method"]).apply(summary), 2)


@click.command()
@click.option("--data", type=Path, required=True)
@click.option("--cache", type=Path, default=DEFAULT_FOLDER)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, help="Default: all.")
def main(data: Path, cache: Path, parts: tuple[str, ...]) -> None:
    warnings.simplefilter("ignore")
    parts = parts or PARTS
    if "thresholds" in parts:
        report_thresholds(threshold_results(data, cache, DESIGNS))
    if "regression" in parts:
        report_regression(regression_results(data, cache))
    if "multilabel" in parts:
        report_multilabel(multilabel_results(data))


if __name__ == "__main__":
    main()
