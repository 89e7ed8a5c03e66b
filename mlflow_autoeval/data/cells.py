"""Cells of text, read as numbers or booleans in whatever notation the file uses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.errors import AutoEvalError

DATABASE_NULLS = ("NULL", "\\N")
MISSING_WORDS = (*DATABASE_NULLS, "null", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None")
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = "' \N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_PLAUSIBLE_FACTOR = 30  # two readings differ by 1,000, so at most one is this near the reference

Readings = dict[str, pd.Series]  # by decimal mark


def read_numbers(
    cells: pd.DataFrame, delimiter: str, sizes: Mapping[Any, float] | None = None
) -> pd.DataFrame:
    """Each column as numbers. `sizes` holds their typical magnitudes in the reference.

    56,460 and 56.460 have two readings. The file's other numbers choose, or else the reference.
    """
    readings = {name: _complete_readings(column) for name, column in cells.items()}
    shown = {next(iter(found)) for found in readings.values() if len(found) == 1}
    numbers = {}
    for name, found in readings.items():
        if not found:
            raise _not_numbers(cells[name])
        first, *others = found.values()
        if not others or first.equals(others[0]):
            numbers[name] = first
        elif len(shown) == 1:
            numbers[name] = found[next(iter(shown))]
        else:
            size = (sizes or {}).get(name, 0)
            numbers[name] = found[_likelier_mark(cells[name], found, delimiter, size)]
    return pd.DataFrame(numbers, cells.index)


def read_booleans(cells: pd.Series) -> pd.Series:
    words = _present(cells.astype(str).mask(cells.isna()))
    booleans = words.str.lower().map(_BOOLEANS)
    if (bad := booleans.isna() & words.notna()).any():
        raise bad_cell(cells, bad, "true or false", "Write those, or 1 and 0.")
    return booleans


def guess_types(cells: pd.DataFrame, delimiter: str) -> pd.DataFrame:
    """For columns whose type neither a reference nor the model gives."""
    numeric = [name for name, column in cells.items() if holds_numbers(column)]
    typed = dict(read_numbers(cells[numeric], delimiter).items())
    for name in cells.columns.difference(numeric, sort=False):
        text = cells[name].str.strip()
        # NA and None are also real categories.
        typed[name] = text.mask(text.isin(DATABASE_NULLS))
        if typed[name].dropna().str.lower().isin(["true", "false"]).all():
            typed[name] = read_booleans(text)
    return pd.DataFrame(typed, cells.index)[list(cells)]


def holds_numbers(cells: pd.Series) -> bool:
    """Not codes such as 007, whose zeros matter. A failed formula does not make a column text."""
    words = _present(cells).dropna()
    words = words[~words.str.fullmatch(r"#[A-Z/0]+[!?]")]
    if words.str.fullmatch(r"0\d+|(?i:true|false)").any():
        return False
    return bool(_complete_readings(words[:100]) and _complete_readings(words))


def refuse_stray_text(cells: pd.Series) -> None:
    """Among many different numbers, a word or two is likelier a fault than a category."""
    words = _present(cells).dropna()
    is_number = words.str.fullmatch(r"[-+]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?")
    strays = np.count_nonzero(~is_number)
    is_few = 0 < strays <= max(2, len(words) // 100)
    if not is_few or words[is_number].nunique() < 10:
        return
    if holds_numbers(words[is_number]) and not _complete_readings(cells):
        raise _not_numbers(cells)


def bad_cell(cells: pd.Series, bad: pd.Series, expected: str, remedy: str) -> AutoEvalError:
    row = int(np.argmax(bad))
    return AutoEvalError(
        f"Column {cells.name!r} holds {str(cells.iloc[row])[:80]!r} in data row {row + 1}, where "
        f"{expected} belong. {remedy}"
    )


def not_finite(cells: pd.Series, bad: pd.Series) -> AutoEvalError:
    remedy = "Write them with no units, and leave missing values empty."
    return bad_cell(cells, bad, "finite numbers", remedy)


def _present(cells: pd.Series) -> pd.Series:
    words = cells.astype("string").str.strip()
    return words.mask(words.isin(["", *MISSING_WORDS]))


def _complete_readings(cells: pd.Series) -> Readings:
    """The readings under which every cell is a number."""
    words = _present(cells)
    if words.dropna().str.fullmatch(r"-?\d+(\.\d*)?([eE][-+]?\d+)?").all():  # the usual, quickly
        dotted = words[words.str.contains(".", regex=False, na=False)]
        if dotted.empty:
            return dict.fromkeys(_OTHER_MARK, _parsed(words))
        if not dotted.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}").all():
            return {".": _parsed(words)}
    readings = {mark: _read_with(words, mark) for mark in _OTHER_MARK}
    return {mark: each for mark, each in readings.items() if each.count() == words.count()}


def _read_with(words: pd.Series, decimal_mark: str) -> pd.Series:
    """Missing where a cell is no number in this notation."""
    other = _OTHER_MARK[decimal_mark]
    words = (
        words.str.replace("\N{MINUS SIGN}", "-").str.lower().replace({"true": "1", "false": "0"})
    )
    pattern = rf"[-+]?[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{3}})+([{decimal_mark}]\d*)?"
    grouped = words.str.fullmatch(pattern, na=False)
    words = words.mask(grouped, words.str.replace(f"[{other}{_SPACERS}]", "", regex=True))
    words = words.mask(words.str.contains(other, regex=False, na=False)).str.replace(",", ".")
    return _parsed(
        words.where(words.str.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", na=False))
    )


def _parsed(words: pd.Series) -> pd.Series:
    whole = words.str.fullmatch(r"-?\d{1,18}", na=False).all()
    # Arrow rounds correctly, where pandas.to_numeric can be off in the last digit.
    numbers = words.astype("int64[pyarrow]" if whole else "double[pyarrow]")
    values = numbers.to_numpy(np.int64) if whole else numbers.to_numpy(float, na_value=np.nan)
    return pd.Series(values, words.index, name=words.name)


def _likelier_mark(cells: pd.Series, readings: Readings, delimiter: str, size: float) -> str:
    commas = cells.str.contains(",", regex=False, na=False)
    if delimiter == "," and not commas.any():
        return "."
    for mark, numbers in readings.items():
        if size / _PLAUSIBLE_FACTOR < np.sqrt((numbers**2.0).mean()) < size * _PLAUSIBLE_FACTOR:
            return mark
    if not commas.any():
        return "."
    if delimiter == ";":  # spreadsheets choose it because the comma is taken
        return ","
    row = int(commas.argmax())
    raise AutoEvalError(
        f"Column {cells.name!r} holds {cells.iloc[row]!r} in data row {row + 1}, which is "
        f"ambiguous: {readings['.'].iloc[row]:g} or {readings[','].iloc[row]:g}. Write numbers "
        "with a decimal point and no thousands separator."
    )


def _not_numbers(cells: pd.Series) -> AutoEvalError:
    words = _present(cells)
    failures = (_read_with(words, mark).isna() & words.notna() for mark in _OTHER_MARK)
    return not_finite(cells, min(failures, key=lambda bad: bad.sum()))
