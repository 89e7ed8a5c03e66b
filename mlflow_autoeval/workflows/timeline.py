"""Cut growing data into the batches that have closed."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import FOLDER_COLUMN, Collection, collect
from mlflow_autoeval.data.csv_file import read_csv
from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.estimate import Estimate
from mlflow_autoeval.workflows.gate import Gate, judge

_PERIOD_WORDS = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_DATED_NAME = re.compile(r"(?<!\d)(20\d\d)[-_]?(\d\d)(?:[-_]?(\d\d)(?:[-_T ](\d\d))?)?(?!\d)")


@dataclass(frozen=True)
class Cut:
    """By a time column and period, by size, or else by subfolder."""

    time_column: str | None = None
    period: str | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        if (self.time_column is None) != (self.period is None) or (self.period and self.size):
            raise AutoEvalError("Give time_column with period, or size, or neither for subfolders.")
        if self.size is not None and not (
            isinstance(self.size, int | np.integer) and self.size > 0
        ):
            raise AutoEvalError(f"size must be a whole number above zero, not {self.size!r}.")

    def __str__(self) -> str:
        if self.period:
            return f"{self.time_column} by {_PERIOD_WORDS.get(self.period, self.period)}"
        return f"every {self.size} rows" if self.size else "subfolder"

    def closed_batches(self, collection: Collection, now: pd.Timestamp) -> dict[str, np.ndarray]:
        """The positions of each batch's rows by its name, oldest first. `now` has a time zone."""
        if self.size:
            return _by_size(collection, self.size)
        if self.period:
            return _by_period(collection.column(self.time_column), self.period, now)
        return _by_subfolder(collection, now.tz_localize(None))


def late_labels(collection: Collection, targets: Any) -> tuple[Collection, np.ndarray]:
    """A label or a missing value for each row.

    Besides an array or a column's name, `targets` may map row ids or file names to labels: as a
    dict, or as a CSV or Parquet file with the ids in its first column and a column `label`.
    """
    if isinstance(targets, str | os.PathLike) and Path(targets).suffix in (".csv", ".parquet"):
        path = Path(targets)
        table = read_csv(path, as_text=True) if path.suffix == ".csv" else collect(path).items
        labels = pd.Series(collect(table).column("label"), table.iloc[:, 0].astype(str))
        if (labels.groupby(level=0).nunique() > 1).any():
            raise AutoEvalError(f"{path} gives different labels to one row. Keep one for each.")
        targets = labels.to_dict()
    if isinstance(targets, dict):
        known = {str(row).replace("\\", "/"): label for row, label in targets.items()}
        ids = collection.ids.map(str)
        if known and not ids.isin(known.keys()).any():
            raise AutoEvalError(
                f"The labels are for {listing(known, 3)}, but the rows are named {listing(ids, 3)}."
            )
        targets = np.array([known.get(row) for row in ids], object)
    collection, labels = collection.split_labels(targets)
    return collection, np.where(labels.astype(object) == "", np.nan, labels.astype(object))


def _by_size(collection: Collection, size: int) -> dict[str, np.ndarray]:
    order = np.arange(len(collection))
    if collection.is_folder:  # new files come last, whatever their names
        order = np.argsort([os.stat(path).st_mtime_ns for path in collection.items], kind="stable")
    starts = range(0, len(order) - size + 1, size)
    return {f"rows {start + 1}-{start + size}": order[start : start + size] for start in starts}


def _by_period(values: np.ndarray, period: str, now: pd.Timestamp) -> dict[str, np.ndarray]:
    times = _times(values)
    if times.dt.tz is not None:
        times, now = times.dt.tz_localize(None), now.tz_convert(times.dt.tz)
    frequency = _PERIOD_WORDS.get(period, period)
    try:
        periods = times.dt.to_period(frequency)
    except ValueError as error:
        raise AutoEvalError(
            f"period must be one of {listing(_PERIOD_WORDS)}, not {period!r}."
        ) from error
    if periods.dt.freq.n != 1:  # pandas would start such a period at every row's own hour or day
        raise AutoEvalError(f"period must be one of {listing(_PERIOD_WORDS)}, not {period!r}.")
    groups = sorted(periods.groupby(periods).indices.items())
    return {str(name): rows for name, rows in groups if name.end_time < now.tz_localize(None)}


def _times(values: np.ndarray) -> pd.Series:
    column = pd.Series(values)
    if column.dtype.kind in "iuf":
        raise AutoEvalError(
            f"The time column holds numbers such as {column.iloc[0]}, whose unit is unknown. "
            "Convert it to dates, for instance with pandas.to_datetime(column, unit='s')."
        )
    with_offset = isinstance(values[0], str) and bool(
        re.search(r":.*(Z|[+-]\d\d:?\d\d)$", values[0])
    )
    times = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=with_offset)
    if times.isna().any():
        row = int(times.isna().argmax())
        raise AutoEvalError(
            f"The time in data row {row + 1} is {column.iloc[row]!r}. Write times year first, "
            "as in 2027-01-31 or 2027-01-31T08:00, since day and month could otherwise be swapped."
        )
    return times


def _by_subfolder(collection: Collection, now: pd.Timestamp) -> dict[str, np.ndarray]:
    names = pd.Series(collection.side.get(FOLDER_COLUMN, [""]))
    if (names == "").any():
        raise AutoEvalError(
            f"The row {collection.ids[int((names == '').argmax())]!r} is in no subfolder. Put each "
            "batch in one, or cut the data by time_column and period, or by size."
        )
    groups = names.groupby(names).indices

    def natural_order(name: str) -> list[Any]:
        return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]

    return {
        name: groups[name] for name in sorted(groups, key=natural_order) if not _is_open(name, now)
    }


def _is_open(folder: str, now: pd.Timestamp) -> bool:
    """A folder named after the present month, day or hour may still be filling."""
    if not (found := _DATED_NAME.search(folder)):
        return False
    named = [int(part) for part in found.groups() if part]
    return named[1] <= 12 and named >= [now.year, now.month, now.day, now.hour][: len(named)]


def latest_gate(timeline: pd.DataFrame, limits: Options) -> Gate:
    """By today's limits, which need not be those that the batch was logged under."""
    last = timeline.iloc[-1]
    unfamiliar = "it was extrapolating" if last.extrapolating else None
    estimate = Estimate(
        last.estimated_accuracy, last.accuracy_lower, last.accuracy_upper, unfamiliar
    )
    return judge(estimate, last.reference_accuracy, limits)


def timeline_table(entries: list[dict[str, Any]]) -> pd.DataFrame:
    """One row for each logged batch, with the leading evaluator's figures."""
    figures = ["estimated_accuracy", "accuracy_lower", "accuracy_upper", "reference_accuracy"]
    flags = ["extrapolating", "alert"]
    records = [
        entry | {key: entry["metrics"][f"{entry['lead']}/{key}"] for key in figures + flags}
        for entry in entries
    ]
    columns = ["step", "batch", "rows", *figures, "actual_accuracy", "limit", "gate", *flags]
    return pd.DataFrame(records, columns=columns).astype(dict.fromkeys(flags, bool))
