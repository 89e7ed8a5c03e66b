"""Cut growing data into the batches that have closed."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import FOLDER_COLUMN, Collection, loosely
from mlflow_autoeval.data.files import natural_order
from mlflow_autoeval.data.times import read_times
from mlflow_autoeval.errors import AutoEvalError, listing

_PERIOD_WORDS = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_YEAR_FIRST = re.compile(r"(?<!\d)(20\d\d)[-_.]?(\d\d)(?:[-_.]?(\d\d)(?:[-_T ](\d\d))?)?(?!\d)")
_YEAR_LAST = r"(?<!\d)(\d\d?[-_.]\d\d?[-_.]20\d\d)(?!\d)"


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
            return f"{self.time_column} by {self._frequency}"
        return f"every {self.size} rows" if self.size else "subfolder"

    def is_described_by(self, description: str) -> bool:
        return loosely(description) == loosely(self)

    def closed_batches(self, collection: Collection, now: pd.Timestamp) -> dict[str, np.ndarray]:
        """The positions of each batch's rows by its name, oldest first. `now` has a time zone."""
        if self.size:
            return _by_size(collection, self.size)
        if self.period:
            return self._by_period(collection.column(self.time_column), now)
        return _by_subfolder(collection, now.tz_localize(None))

    def periods(self, names: Sequence[str]) -> list[pd.Period | None]:
        """The time that each batch covers, where its name tells."""
        if self.period:
            return [pd.Period(name.rpartition("/")[2], self._frequency) for name in names]
        return [None] * len(names) if self.size else _folder_periods(names)

    @property
    def _frequency(self) -> str:
        return _PERIOD_WORDS.get(str(self.period), str(self.period))

    def _by_period(self, values: pd.Series, now: pd.Timestamp) -> dict[str, np.ndarray]:
        times = read_times(values)
        if times.isna().any():
            raise AutoEvalError(
                f"Column {values.name!r} has no time in data row {times.isna().argmax() + 1}. "
                "Fill it in, or leave the row out."
            )
        if times.dt.tz is not None:
            now = now.tz_convert(times.dt.tz)
            times = times.dt.tz_localize(None)
        unknown = f"period must be one of {listing(_PERIOD_WORDS)}, not {self.period!r}."
        try:
            periods = times.dt.to_period(self._frequency)
        except ValueError as error:
            raise AutoEvalError(unknown) from error
        if periods.dt.freq.n != 1:  # pandas would start such a period at each row's own hour or day
            raise AutoEvalError(unknown)
        groups = sorted(periods.groupby(periods).indices.items())
        return {str(name): rows for name, rows in groups if name.end_time < now.tz_localize(None)}


def _by_size(collection: Collection, size: int) -> dict[str, np.ndarray]:
    order = np.arange(len(collection))
    if collection.is_folder:  # new files come last, whatever their names
        order = np.argsort([os.stat(path).st_mtime_ns for path in collection.items], kind="stable")
    starts = range(0, len(order) - size + 1, size)
    return {f"rows {start + 1}-{start + size}": order[start : start + size] for start in starts}


def _by_subfolder(collection: Collection, now: pd.Timestamp) -> dict[str, np.ndarray]:
    folders = pd.Series(collection.side.get(FOLDER_COLUMN, [""]))
    if (folders == "").any():
        raise AutoEvalError(
            f"The row {collection.ids[int((folders == '').argmax())]!r} is in no subfolder. Put "
            "each batch in one, or cut the data by time_column and period, or by size."
        )
    groups = folders.groupby(folders).indices
    names = sorted(groups, key=natural_order)
    ends = {
        name: pd.Timestamp.min if period is None else period.end_time
        for name, period in zip(names, _folder_periods(names), strict=True)
    }
    # A folder named after the present month, day or hour may still be filling.
    return {name: groups[name] for name in sorted(names, key=ends.__getitem__) if ends[name] < now}


def _folder_periods(names: Sequence[str]) -> list[pd.Period | None]:
    dates = pd.Series(names, dtype=object).str.extract(_YEAR_LAST)[0].dropna()
    try:
        days = read_times(dates.str.replace("_", "-")).dt.to_period("D") if len(dates) else dates
    except AutoEvalError:  # the names may be no dates at all
        days = pd.Series()
    return [days.get(number) or _year_first_period(name) for number, name in enumerate(names)]


def _year_first_period(name: str) -> pd.Period | None:
    if not (found := _YEAR_FIRST.search(name)):
        return None
    year, month, day, hour = found.groups()
    try:
        start = pd.Timestamp(int(year), int(month), int(day or 1), int(hour or 0))
    except ValueError:
        return None
    return start.to_period("h" if hour else "D" if day else "M")
