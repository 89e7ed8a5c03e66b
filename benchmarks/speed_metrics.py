"""What the default metrics add to an estimate. Logged predictions show it most: no model runs."""

import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import mlflow_autoeval as autoeval
from benchmarks.scoring import print_table
from benchmarks.timing import evaluate, seconds
from mlflow_autoeval.tasks.metric import Metric

_SIZES = (100, 10_000, 1_000_000)
_REFERENCE_ROWS = 5000


def _logs(rows: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(rows)
    logits = rng.normal(-1, 2, (rows, 10))
    flags = (rng.random(logits.shape) < expit(logits)).astype(int)
    return {
        "two classes": (expit(logits[:, 0]), flags[:, 0]),
        "ten classes": (
            softmax(logits, axis=1),
            (logits + rng.gumbel(size=logits.shape)).argmax(1),
        ),
        "ten labels": (expit(logits), flags),
        "regression": (logits[:, 0], logits[:, 0] + rng.normal(size=rows)),
    }


def report() -> None:
    figures = {}
    for task, reference in _logs(_REFERENCE_ROWS).items():
        regressor = autoeval.fit_regressor(None, reference, meta_sets=40).model_uri
        for rows in _SIZES:
            call = partial(evaluate, None, _logs(rows)[task][0], regressor=regressor)
            whole, in_metrics = min(_timed(call) for _ in range(3))
            figures[task, rows] = {
                "seconds": whole,
                "added, %": 100 * in_metrics / (whole - in_metrics),
            }
    print_table("The default metrics' share of an estimate", pd.DataFrame(figures).T, 2)


def _timed(call: partial) -> tuple[float, float]:
    """Seconds in all, and within the metrics."""
    original = Metric.estimate
    inside = []

    def timed(*arguments: object) -> object:
        start = time.perf_counter()
        found = original(*arguments)
        inside.append(time.perf_counter() - start)
        return found

    Metric.estimate = timed
    try:
        return seconds(call), sum(inside)
    finally:
        Metric.estimate = original
