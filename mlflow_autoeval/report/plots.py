"""Figures, made without pyplot so that the user's own figures and backend stay as they are."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mlflow_autoeval.estimators.estimator import Validation
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.metric_spec import MetricSpec
from mlflow_autoeval.workflows.gate import Limit

_BLUE = "#2272b4"
_RED = "#c82d4c"
_GREY = "#6b7785"


def score_plot(evaluator: str, validation: Validation, metric: Metric) -> Figure:
    quality = validation.quality()
    figure = Figure((6, 4.2))
    figure.subplots_adjust(0.13, 0.12, 0.97, 0.92)
    axes = figure.subplots()
    axes.scatter(
        validation.scores_or_estimates, validation.truths, 12, _BLUE, alpha=0.6, linewidths=0
    )
    rmse = metric.format_difference(quality["heldout_rmse"])
    axes.set_title(f"{evaluator}: held-out RMSE {rmse}, r = {quality['correlation']:.2f}")
    axes.set_xlabel("held-out estimate" if validation.scores is None else "score")
    _label_metric(axes, metric, f"{metric.title} of the meta-set")
    return figure


def timeline_plot(timeline: pd.DataFrame, limits: Sequence[Limit]) -> Figure:
    """A panel for each metric that has a limit."""
    figure = Figure((9, 1.6 + 2.6 * len(limits)), layout="constrained")
    panels = np.ravel(figure.subplots(len(limits), sharex=True))
    for axes, limit in zip(panels, limits, strict=True):
        _timeline_panel(axes, timeline, limit)
    shown = timeline.iloc[:: math.ceil(len(timeline) / 12)]
    axes.set_xticks(shown.index, shown.batch.str[:24], rotation=30, ha="right", parse_math=False)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=6, frameon=False)
    return figure


def _timeline_panel(axes: Axes, timeline: pd.DataFrame, limit: Limit) -> None:
    metric = limit.metric
    limit_column = "limit" if limit.leads else f"{metric.name}_limit"
    columns = [*metric.keys, f"reference_{metric.name}", f"actual_{metric.name}", limit_column]
    own = timeline.reindex(columns=columns).astype(float)
    estimate, lower, upper, reference, actual, limits = (own[column] for column in columns)
    steps = timeline.index
    axes.fill_between(steps, lower, upper, color=_BLUE, alpha=0.2, linewidth=0, label="interval")
    axes.plot(steps, estimate, ".-", color=_BLUE, label="estimate")
    axes.plot(steps, reference, "--", color=_GREY, label="reference")
    axes.plot(steps, limits, ":", color=_RED, label="limit")
    if actual.notna().any():
        axes.plot(steps, actual, "x", color="black", label="actual", zorder=3)
    if timeline.alert.any():
        worse = (np.fmin if metric.greater_is_better else np.fmax)(estimate, actual)
        axes.plot(steps[timeline.alert], worse[timeline.alert], "o", color=_RED, label="alert")
    _label_metric(axes, metric, metric.title)


def backtest_plot(estimates: pd.DataFrame, ranking: pd.DataFrame, metric: Metric) -> Figure:
    columns = min(len(ranking), 5)
    rows = math.ceil(len(ranking) / columns)
    figure = Figure((0.6 + 2.6 * columns, 0.6 + 2.6 * rows), layout="constrained")
    grid = np.ravel(figure.subplots(rows, columns, sharex=True, sharey=True))
    values = estimates[["estimate", "actual"]].to_numpy()
    span = metric.bounds if metric.is_fraction else (values.min(), values.max())
    for axes, name, rmse in zip(grid, ranking.evaluator, ranking.rmse, strict=False):
        own = estimates[estimates.evaluator == name]
        axes.plot(span, span, color=_GREY, linewidth=1)
        axes.vlines(own.actual, own.lower, own.upper, _BLUE, alpha=0.4)
        axes.scatter(own.actual, own.estimate, 16, _BLUE)
        axes.set_title(f"{name}: RMSE {metric.format_difference(rmse)}", fontsize=10)
    for unused in grid[len(ranking) :]:
        unused.set_axis_off()
    figure.supxlabel(f"actual {metric.title}")
    figure.supylabel(f"estimated {metric.title}")
    return figure


def _label_metric(axes: Axes, metric: MetricSpec, label: str) -> None:
    axes.set_ylabel(label)
    if metric.is_fraction:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
