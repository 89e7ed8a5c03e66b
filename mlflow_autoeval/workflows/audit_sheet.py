"""The CSV that a person fills in for a spot check."""

from pathlib import Path

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import loosely
from mlflow_autoeval.data.csv_file import spreadsheet_safe, unguarded
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.data.table_files import read_table
from mlflow_autoeval.errors import AutoEvalError, listing

_KEY_PATTERN = r"(?i)^run-([0-9a-f]+)-(\d+)$"


def write_sheet(path: Path, run_id: str, rows: Rows, *, by_position: bool) -> None:
    """The model's answers are left out, so that they cannot sway the person labelling."""
    keys = [f"run-{run_id}-{number}" for number in range(len(rows))]
    ids = rows.positions if by_position else rows.ids.to_flat_index()
    sheet = pd.DataFrame({"row": ids, "label": "", "audit_key": keys})
    content = rows.format.sheet_columns(rows.batch())
    taken = {name: f"{name} (input)" for name in content if loosely(name) in sheet}
    sheet = sheet.join(content.rename(columns=taken).reset_index(drop=True))
    # The byte-order mark tells Excel that this is UTF-8; mode "x" protects earlier labelling.
    spreadsheet_safe(sheet).to_csv(path, index=False, encoding="utf-8-sig", mode="x")


def read_sheet(path: Path) -> tuple[str, pd.Series]:
    """The audit's run, and the labels indexed by their numbers in it."""
    if not path.is_file():
        raise AutoEvalError(f"There is no file at {path}.")
    sheet = read_table(path).frame.rename(columns=loosely)
    sheet = sheet.loc[:, ~sheet.columns.duplicated()]
    if missing := {"label", "audit_key"} - set(sheet):
        raise AutoEvalError(f"{path} lacks the column {listing(missing)}. It has {listing(sheet)}.")
    for name in ("label", "audit_key"):
        sheet[name] = sheet[name].astype(object).fillna("").map(str).str.strip()
    sheet = sheet[(sheet.audit_key != "") | (sheet.label != "")]
    keys = sheet.audit_key.str.extract(_KEY_PATTERN)
    if keys[0].isna().any() or keys[0].str.lower().nunique() != 1:
        raise AutoEvalError(
            f"The audit_key column of {path} has been changed, or mixes audits. Keep it as written."
        )
    if (empty := sheet.label == "").any():
        raise AutoEvalError(
            f"{empty.sum()} rows of {path} have no label, such as "
            f"{listing(sheet.get('row', sheet.audit_key)[empty], 3)}. Label them all: leaving "
            "out the hard ones would bias the result. Of a multilabel model, write 'none' where "
            "no label applies."
        )
    return keys[0].iloc[0].lower(), sheet.label.map(unguarded).set_axis(keys[1].astype(int))


def in_audit_order(labels: pd.Series, count: int, path: Path) -> np.ndarray:
    if sorted(labels.index) != list(range(count)):
        raise AutoEvalError(
            f"{path} has {len(labels)} rows ({labels.index.nunique()} distinct), but the audit "
            f"chose {count}. Keep each row exactly once; their order is free."
        )
    return labels.sort_index().to_numpy()
