"""CSV as spreadsheets save it, and CSV that spreadsheets open safely."""

import csv
import io
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd

from mlflow_autoeval.errors import AutoEvalError, listing

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r", "'")
_DECIMAL_COMMA = r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?"
_NOT_A_NUMBER = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL")


def read_csv(path: Path, *, as_text: bool = False) -> pd.DataFrame:
    """Read a table. With `as_text`, every cell stays a string and an empty one is ""."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise AutoEvalError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    try:
        delimiter, header_row, header = _layout(text)
        repeated = [name for name, count in Counter(header).items() if name and count > 1]
        if repeated:
            raise AutoEvalError(f"{path} has more than one column named {listing(repeated)}.")
        # Only an empty cell is missing: "NA" and "None" are also real categories.
        cells = pd.read_csv(
            io.StringIO(text),
            sep=delimiter,
            skiprows=header_row,
            header=None,
            dtype=str,
            keep_default_na=False,
            skipinitialspace=True,
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
        raise AutoEvalError(f"{path} cannot be read as a table: {error}") from error
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    frame = cells.iloc[1:].set_axis(list(cells.iloc[0]), axis=1)
    frame = frame.loc[(frame != "").any(axis=1), frame.columns != ""].reset_index(drop=True)
    if as_text:
        return frame
    commas = delimiter != "," and any(
        (frame[name].str.contains(",") & frame[name].str.fullmatch(_DECIMAL_COMMA)).any()
        for name in frame
    )
    return pd.DataFrame({name: _typed(frame[name], commas) for name in frame})


def spreadsheet_safe(frame: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""

    def guard(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_START) else cell

    return frame.map(guard).rename(columns=guard).rename(index=guard)


def unguarded(cell: str) -> str:
    """Undo `spreadsheet_safe`, whether or not the spreadsheet kept the apostrophe."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_START) else cell


def _layout(text: str) -> tuple[str, int, list[str]]:
    """The delimiter, and the header: the first row that is about as full as the table is wide."""
    best: tuple[tuple[float, int], str, int, list[str]] = ((0, 0), ",", 0, [])
    for delimiter in ",;\t|":
        rows = list(islice(csv.reader(io.StringIO(text[:2_000_000]), delimiter=delimiter), 200))
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count)
        width, agreeing = max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))
        wanted = max(2, 0.6 * max(filled, default=0))
        starts = [
            number
            for number, row in enumerate(rows)
            if len(row) == width and filled[number] + (not row[0] and filled[number] > 0) >= wanted
        ]
        # Below a title or two the table must be regular, or the delimiter is just punctuation.
        if width > 1 and starts and agreeing >= 0.8 * sum(map(bool, filled[starts[0] :])):
            merit = (agreeing / widths.total(), width)
            if merit > best[0]:
                best = (merit, delimiter, starts[0], [cell.strip() for cell in rows[starts[0]]])
    return best[1:]


def _typed(column: pd.Series, decimal_commas: bool) -> pd.Series:
    column = column.mask(column == "")
    present = column.dropna()
    if len(present) and present.str.lower().isin(["true", "false"]).all():
        return column.str.lower().map({"true": True, "false": False})
    if present.str.fullmatch(r"0\d+").any():  # a code such as 007, whose zeros matter
        return column
    numbers = column.mask(column.isin(_NOT_A_NUMBER))
    if decimal_commas and numbers.dropna().str.fullmatch(_DECIMAL_COMMA).all():
        numbers = numbers.str.replace(".", "").str.replace(",", ".")
    try:
        return pd.to_numeric(numbers)
    except ValueError:
        return column
