"""Figures, made without pyplot so that the user's own figures and backend stay as they are."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mlflow_autoeval.regressor.regressor import Regressor

_BLUE, _RED, _GREY = "#2272b4", "#c82d4c", "#6b7785"


def score_plot(regressor: Regressor, evaluator: str) -> Figure:
    scores, _, accuracies = regressor.scored_sets(evaluator)
    quality = regressor.held_out_quality(evaluator)
    figure = Figure((6, 4.2))
    figure.subplots_adjust(0.13, 0.12, 0.97, 0.92)
    axes = figure.subplots()
    axes.scatter(scores, accuracies, 12, _BLUE, alpha=0.6, linewidths=0)
    axes.set(
        xlabel="held-out estimate" if evaluator == "dal" else "score",
        ylabel="accuracy of the meta-set",
        title=f"{evaluator}: held-out RMSE {100 * quality['heldout_rmse']:.1f} points, "
        f"r = {quality['correlation']:.2f}",
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def timeline_plot(timeline: pd.DataFrame) -> Figure:
    figure = Figure((9, 4.2), layout="constrained")
    axes, steps = figure.subplots(), timeline.index
    axes.fill_between(
        steps,
        timeline.accuracy_lower,
        timeline.accuracy_upper,
        color=_BLUE,
        alpha=0.2,
        linewidth=0,
        label="interval",
    )
    axes.plot(steps, timeline.estimated_accuracy, ".-", color=_BLUE, label="estimate")
    axes.plot(steps, timeline.reference_accuracy, "--", color=_GREY, label="reference")
    axes.plot(steps, timeline.limit, ":", color=_RED, label="limit")
    if timeline.actual_accuracy.notna().any():
        axes.plot(steps, timeline.actual_accuracy, "x", color="black", label="actual", zorder=3)
    if len(alerts := timeline[timeline.alert]):
        lowest = alerts[["estimated_accuracy", "actual_accuracy"]].min(axis=1)
        axes.plot(alerts.index, lowest, "o", color=_RED, label="alert")
    shown = timeline.iloc[:: math.ceil(len(timeline) / 12)]
    axes.set_xticks(shown.index, shown.batch.str[:24], rotation=30, ha="right", parse_math=False)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.set_ylabel("accuracy")
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    return figure


def backtest_plot(estimates: pd.DataFrame, ranking: pd.DataFrame) -> Figure:
    columns = min(len(ranking), 5)
    rows = math.ceil(len(ranking) / columns)
    figure = Figure((0.6 + 2.6 * columns, 0.6 + 2.6 * rows), layout="constrained")
    grid = np.ravel(figure.subplots(rows, columns, sharex=True, sharey=True))
    for axes, name, rmse in zip(grid, ranking.evaluator, ranking.rmse, strict=False):
        own = estimates[estimates.evaluator == name]
        axes.plot([0, 1], [0, 1], color=_GREY, linewidth=1)
        axes.vlines(own.actual_accuracy, own.accuracy_lower, own.accuracy_upper, _BLUE, alpha=0.4)
        axes.scatter(own.actual_accuracy, own.estimated_accuracy, 16, _BLUE)
        axes.set_title(f"{name}: RMSE {100 * rmse:.1f}")
    for unused in grid[len(ranking) :]:
        unused.set_axis_off()
    figure.supxlabel("actual accuracy")
    figure.supylabel("estimated accuracy")
    return figure
