"""CSV as spreadsheets and databases save it, and CSV that spreadsheets open safely."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from mlflow_autoeval.data.files import read_unpacked
from mlflow_autoeval.errors import AutoEvalError

HEADER_SEARCH_ROWS = 200
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r", "'")


def read_csv(path: Path) -> tuple[pd.DataFrame, str]:
    """The cells as text, from the header down, and the delimiter."""
    decoded = UnicodeDammit(read_unpacked(path), user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    # Other scripts come out of Windows-1252 as runs of accents, which no western word has.
    garbled = "\0" if "utf" in str(decoded.original_encoding) else r"\x00|[^\x00-\x7f]{4}"
    if re.search(garbled, text):
        raise AutoEvalError(f"{path} is not UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8'.")
    try:
        tops = {delimiter: _top_rows(text, delimiter) for delimiter in ",;\t|"}
        delimiter = max(tops, key=lambda each: find_header(tops[each])[0])
        header_row = find_header(tops[delimiter])[1]
        spaced = any(
            cell.startswith(" ") for row in tops[delimiter][header_row:][:1] for cell in row
        )
        cells = pd.read_csv(
            io.StringIO(text),
            sep=delimiter,
            skiprows=header_row,
            header=None,
            dtype=str,
            na_filter=False,
            skipinitialspace=spaced,
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
        raise AutoEvalError(f"{path} cannot be read as a table: {error}") from error
    return cells, delimiter


def find_header(rows: Sequence[Sequence[str]]) -> tuple[tuple[float, int], int]:
    """How regular the rows are, and the first that is about as full as the table is wide."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count)
    width, agreeing = max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))
    wanted = max(2, 0.6 * max(filled, default=0))
    for number, row in enumerate(rows):
        unnamed_index = 1 if filled[number] and not row[0] else 0
        if len(row) == width > 1 and filled[number] + unnamed_index >= wanted:
            # Below a title or two the table must be regular, or the delimiter is just punctuation.
            if agreeing >= 0.8 * sum(map(bool, filled[number:])):
                return (agreeing / widths.total(), width), number
            break
    return (0, 0), 0


def _top_rows(text: str, delimiter: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(text[:2_000_000], newline=None), delimiter=delimiter)
    return list(islice(rows, HEADER_SEARCH_ROWS))


def spreadsheet_safe(frame: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""

    def guard(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_START) else cell

    return frame.map(guard).rename(columns=guard).rename(index=guard)


def unguarded(cell: str) -> str:
    """Undo `spreadsheet_safe`, whether or not the spreadsheet kept the apostrophe."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_START) else cell
