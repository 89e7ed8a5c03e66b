"""Tables on disk: delimited text, workbooks, JSON lines and Parquet."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa

from mlflow_autoeval.data import files
from mlflow_autoeval.data.csv_file import HEADER_SEARCH_ROWS, find_header, read_csv
from mlflow_autoeval.errors import AutoEvalError, listing

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_TABLE_SUFFIXES = (
    ".csv", ".tsv", ".tab", ".txt", *_JSON_LINES_SUFFIXES, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES
)  # fmt: skip


@dataclass(frozen=True)
class Table:
    """With a `delimiter`, the file had no types, so every cell is text or missing.

    `index` is a first column with no name, as pandas and R write their row names.
    """

    frame: pd.DataFrame
    delimiter: str | None = None
    index: pd.Series | None = None


def is_table_file(path: Path) -> bool:
    return _suffix(path) in _TABLE_SUFFIXES


def read_table(path: Path) -> Table:
    if _suffix(path) in PARQUET_SUFFIXES:
        return read_parquet([path], path.parent)
    if _suffix(path) in WORKBOOK_SUFFIXES:
        return _under_header(_workbook_cells(path), ",", path)
    if _suffix(path) not in _JSON_LINES_SUFFIXES:
        return _under_header(*read_csv(path), path)
    content = files.read_unpacked(path)
    as_written: dict[str, Any] = {"dtype": False, "convert_dates": False, "convert_axes": False}
    try:
        lines = io.StringIO(content.decode("utf-8-sig"), newline=None)
        return Table(pd.read_json(lines, lines=True, precise_float=True, **as_written))
    except ValueError as error:
        raise AutoEvalError(f"{path} cannot be read as JSON lines in UTF-8: {error}") from error


def parquet_parts(folder: Path) -> list[Path]:
    """Spark and Delta keep unfinished work and their logs under names that start with _."""
    names = sorted(files.list_files(folder, PARQUET_SUFFIXES), key=files.natural_order)
    return [folder / name for name in names if "/_" not in f"/{name}"]


def read_parquet(parts: list[Path], folder: Path) -> Table:
    """Subfolders such as day=2027-01-02 become columns."""
    from pyarrow import dataset

    where = parts[0] if len(parts) == 1 else folder
    paths = [str(part) for part in parts]
    layout = {"partitioning": "hive", "partition_base_dir": str(folder)}
    try:
        found = dataset.dataset(paths, **layout)
        # A column that is empty in the first part has its type only in a later one.
        schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        return Table(dataset.dataset(paths, schema, **layout).to_table().to_pandas())
    except (OSError, ValueError, TypeError, pa.ArrowException) as error:
        raise AutoEvalError(f"{where} cannot be read as Parquet: {error}") from error


def _suffix(path: Path) -> str:
    compressed = path.suffix.lower() in files.COMPRESSION_SUFFIXES
    return Path(path.stem if compressed else path).suffix.lower()


def _under_header(cells: pd.DataFrame, delimiter: str, path: Path) -> Table:
    cells = cells.fillna("")
    blank = cells.apply(lambda column: column.str.strip() == "")
    header = cells.iloc[0].str.strip().str.normalize("NFC")
    named = header != ""
    if (repeated := header[named & header.duplicated()]).size:
        raise AutoEvalError(f"{path} has more than one column named {listing(repeated)}.")
    rows = cells.mask(blank)[~blank.all(axis=1)].iloc[1:].reset_index(drop=True)
    first = rows.iloc[:, 0]
    index = first if not named.iloc[0] and first.notna().all() else None
    return Table(rows.loc[:, named].set_axis(list(header[named]), axis=1), delimiter, index)


def _workbook_cells(path: Path) -> pd.DataFrame:
    """The largest sheet, from its header down. pandas would read #DIV/0! as an empty cell."""
    import openpyxl

    files.check_archive(path, "Save it as Parquet.")
    try:
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: _sheet_cells(sheet) for sheet in book.worksheets}
    except (OSError, KeyError, ValueError, ParseError) as error:
        raise AutoEvalError(f"{path} cannot be read as a workbook: {error}") from error
    largest = max(sheets.values(), key=lambda cells: cells.size)
    if largest.empty:
        raise AutoEvalError(f"The workbook {path} is empty.")
    header = largest.head(1).to_numpy().tolist()
    alike = [name for name, cells in sheets.items() if cells.head(1).to_numpy().tolist() == header]
    if len(alike) > 1:
        raise AutoEvalError(
            f"The sheets {listing(alike)} of {path} all hold such a table. Keep one in the file."
        )
    return largest


def _sheet_cells(sheet: Any) -> pd.DataFrame:
    sheet.reset_dimensions()  # some programs record too small a size, which would cut the rows
    rows = (["" if cell is None else str(cell) for cell in row] for row in sheet.values)
    cells = pd.DataFrame([row for row in rows if any(row)], dtype=object).fillna("")
    return cells.iloc[find_header(cells.head(HEADER_SEARCH_ROWS).to_numpy().tolist())[1] :]
