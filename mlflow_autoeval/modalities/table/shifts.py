"""Column shifts for tables, of the kinds that sensors and pipelines suffer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.modalities.shift import Draw, Shift, keeping_targets

ColumnChange = Callable[[np.ndarray, dict[str, Any], float, Draw], np.ndarray]
SHIFTS: dict[str, Shift] = {}


def _some_columns(draw: Draw, *, numeric: bool) -> list[dict[str, Any]]:
    columns = [column for column in draw.format.features if "mean" in column or not numeric]
    if draw.everywhere:
        return columns
    count = int(np.ceil(len(columns) * draw.per_set.random() ** 2))
    return [columns[i] for i in draw.per_set.permutation(len(columns))[:count]]


def _numeric_shift(change: ColumnChange) -> ColumnChange:
    def shift(frame: pd.DataFrame, severity: float, draw: Draw) -> pd.DataFrame:
        numbers = {
            c["name"]: change(frame[c["name"]].to_numpy(float, na_value=np.nan), c, severity, draw)
            for c in _some_columns(draw, numeric=True)
        }
        return draw.format.with_numbers(frame, numbers)

    SHIFTS[change.__name__] = keeping_targets(shift)
    return change


@_numeric_shift
def offset(values: np.ndarray, column: dict[str, Any], severity: float, draw: Draw) -> np.ndarray:
    return values + draw.per_set.normal(0, 2.5 * severity) * column["scale"]


@_numeric_shift
def gain(values: np.ndarray, column: dict[str, Any], severity: float, draw: Draw) -> np.ndarray:
    return values * np.exp(draw.per_set.normal(0, 0.7 * severity))


@_numeric_shift
def spread(values: np.ndarray, column: dict[str, Any], severity: float, draw: Draw) -> np.ndarray:
    return column["mean"] + (values - column["mean"]) * np.exp(draw.per_set.normal(0, severity))


@_numeric_shift
def noise(values: np.ndarray, column: dict[str, Any], severity: float, draw: Draw) -> np.ndarray:
    return values + draw.per_row.normal(0, 1.5 * severity * column["scale"], len(values))


def sticking(frame: pd.DataFrame, severity: float, draw: Draw) -> pd.DataFrame:
    """A column repeats one value, as when a feed stops."""
    columns = dict(frame.items())
    for column in _some_columns(draw, numeric=False):
        stuck = draw.per_row.random(len(frame)) < 1.5 * severity
        sources = np.where(stuck, draw.per_row.integers(len(frame)), np.arange(len(frame)))
        columns[column["name"]] = frame[column["name"]].iloc[sources].set_axis(frame.index)
    return pd.DataFrame(columns)


def gaps(frame: pd.DataFrame, severity: float, draw: Draw) -> pd.DataFrame:
    columns = dict(frame.items())
    for column in _some_columns(draw, numeric=False):
        if (old := columns[column["name"]]).dtype.kind in "fO":
            columns[column["name"]] = old.mask(draw.per_row.random(len(frame)) < severity)
    return pd.DataFrame(columns)


SHIFTS |= {"sticking": keeping_targets(sticking), "gaps": keeping_targets(gaps)}
