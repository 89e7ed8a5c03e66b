"""A column of times, in the forms that programs, databases and spreadsheets write."""

import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from mlflow_autoeval.data.cells import MISSING_WORDS, bad_cell
from mlflow_autoeval.errors import AutoEvalError

_YEAR_FIRST = "Write times year first, as in 2027-01-31 or 2027-01-31T08:00."
_YEAR_LAST = r"^(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b,?"
_HAS_YEAR = r"\d{4}|\d[- ][A-Za-z]{3}[- ]\d\d"
_ZONE = r"\d:\d\d(?::\d\d)?(?:\.\d+)? ?(?:[AP]M )?(?:Z|UTC|GMT|[-+]\d\d?(?::?\d\d)?)$"
_DIGIT_FORMATS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M",
                  14: "%Y%m%d%H%M%S"}  # fmt: skip
_EARLIEST = pd.Timestamp("1990")
_LATEST = pd.Timestamp("2100")
_EPOCH_SECONDS = (_EARLIEST.timestamp(), _LATEST.timestamp())
_SPREADSHEET_DAYS = (36_526, 73_051)  # 2000 to 2100


def read_times(values: pd.Series) -> pd.Series:
    """Times keep their zone if they share one. Text with offsets, and epoch times, are in UTC."""
    if is_datetime64_any_dtype(values):
        return values
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.start_time
    if is_datetime64_any_dtype(objects := values.astype(object).infer_objects()):
        return objects
    text = values.astype(str).astype("string").str.strip().mask(values.isna())
    text = text.mask(text.isin(["", "NaT", *MISSING_WORDS]))
    numeric = text.str.fullmatch(r"\d+([.,]\d+)?(e\+\d+)?", na=False)
    times = _from_numbers(text.where(numeric)) if numeric.mean() > 0.5 else _from_text(text)
    if (bad := times.isna() & text.notna()).any():
        raise bad_cell(values, bad, "times", _YEAR_FIRST)
    return times


def _from_numbers(text: pd.Series) -> pd.Series:
    digits = text.str.removesuffix(".0")
    numbers = text.str.replace(",", ".").astype("Float64").astype(float)
    middle = numbers.median()
    if layout := _DIGIT_FORMATS.get(len(str(int(middle)))):
        full = digits.where(digits.str.len() == len(str(int(middle))))
        dates = pd.to_datetime(full, format=layout, errors="coerce")
        if dates.between(_EARLIEST, _LATEST).sum() > 0.9 * numbers.count():
            return dates
    for power, unit in enumerate(("s", "ms", "us", "ns")):
        low, high = (bound * 1000**power for bound in _EPOCH_SECONDS)
        if low < middle < high:
            return pd.to_datetime(numbers.where(numbers.between(low, high)), unit=unit, utc=True)
    days = numbers.where(numbers.between(*_SPREADSHEET_DAYS))
    return pd.to_datetime(days, unit="D", origin="1899-12-30").dt.round("s")


def _from_text(text: pd.Series) -> pd.Series:
    if text.str.match(_YEAR_LAST, na=False).any():
        order = r"\4-\3-\1" if _is_day_first(text) else r"\4-\1-\3"
        text = text.str.replace(_YEAR_LAST, order, regex=True)
        text = text.str.replace(r"^([0-6]\d-)", r"20\1", regex=True)
        text = text.str.replace(r"^([7-9]\d-)", r"19\1", regex=True)
    # The parser would take whatever is left out from today's date.
    text = text.where(text.str.contains(_HAS_YEAR, na=False))
    zoned = text.str.contains(_ZONE, na=False)
    if zoned.any() and (local := ~zoned & text.notna()).any():
        raise bad_cell(text, local, "times with a zone", "Give every time its zone, or none.")
    try:
        return pd.to_datetime(text, format="mixed", errors="coerce", utc=bool(zoned.any()))
    except ValueError as error:
        raise AutoEvalError(f"Column {text.name!r} cannot be read as times: {error}") from error


def _is_day_first(text: pd.Series) -> bool:
    parts = text.str.extract(_YEAR_LAST).dropna()
    first = parts[0].astype(int)
    second = parts[2].astype(int)
    if (first > 12).any() != (second > 12).any():
        return bool((first > 12).any())
    # Dots are written only where the day comes first.
    if (second <= 12).all() and ((first == second).all() or (parts[1] == ".").all()):
        return True
    example = text[(first != second).idxmax()]
    raise AutoEvalError(
        f"Column {text.name!r} holds dates such as {example!r}, and does not settle whether the "
        f"day or the month comes first. {_YEAR_FIRST}"
    )
