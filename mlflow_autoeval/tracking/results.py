"""Put an assessment on a run: its report, tables, description and tags."""

import re
import tempfile
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import RunTag
from mlflow.models.evaluation.artifacts import (
    CsvEvaluationArtifact,
    ParquetEvaluationArtifact,
    TextEvaluationArtifact,
)

from mlflow_autoeval.data.csv_file import spreadsheet_safe
from mlflow_autoeval.report.pages import batch_page
from mlflow_autoeval.report.verdict import verdict_markdown
from mlflow_autoeval.workflows.assessment import Assessment

_MOST_CSV_CELLS = 300_000
_NOTE_TAG = "mlflow.note.content"
_NOTE_START, _NOTE_END = "<!-- autoeval -->", "<!-- /autoeval -->"


def log_report(run_id: str, assessment: Assessment, batch_name: str, path: str) -> dict[str, Any]:
    """Log the report and tables under `path`, and return them as evaluation artifacts."""
    client, artifacts = mlflow.MlflowClient(), dict[str, Any]()
    base_uri = f"{client.get_run(run_id).info.artifact_uri}/{path}"
    with tempfile.TemporaryDirectory() as scratch:
        page, stem = batch_page(assessment, batch_name), f"{assessment.lead}_report"
        Path(scratch, f"{stem}.html").write_text(page, encoding="utf-8")
        artifacts[stem] = TextEvaluationArtifact(f"{base_uri}/{stem}.html", page)
        for name, table in _tables(assessment).items():
            stem = f"{assessment.lead}_{name}"
            if table.size <= _MOST_CSV_CELLS:
                spreadsheet_safe(table).to_csv(Path(scratch, f"{stem}.csv"), index=False)
                artifacts[stem] = CsvEvaluationArtifact(f"{base_uri}/{stem}.csv", table)
            else:
                mixed = {column: str for column in table if table[column].dtype == object}
                table.astype(mixed).to_parquet(Path(scratch, f"{stem}.parquet"), index=False)
                artifacts[stem] = ParquetEvaluationArtifact(f"{base_uri}/{stem}.parquet", table)
        client.log_artifacts(run_id, scratch, path)
    return artifacts


def log_verdict(
    run_id: str, assessment: Assessment, regressor_uri: str, report_path: str, *, leads: bool
) -> None:
    """Of several assessments in one call, the one that `leads` describes the run."""
    gates = {name: assessment.gate(name) for name in assessment.estimates}
    tags = {f"{name}/gate": gate.status for name, gate in gates.items() if gate.requested}
    if not leads:
        mlflow.MlflowClient().log_batch(run_id, tags=[RunTag(*pair) for pair in tags.items()])
        return
    if tags:
        tags["autoeval.gate"] = next(iter(tags.values()))
    describe_run(
        run_id,
        verdict_markdown(assessment, report_path),
        tags | {"autoeval.regressor_uri": regressor_uri},
    )


def describe_run(run_id: str, markdown: str, tags: dict[str, str]) -> None:
    """Replace our part of the run's description, and keep whatever the user wrote there."""
    client = mlflow.MlflowClient()
    note = client.get_run(run_id).data.tags.get(_NOTE_TAG, "")
    theirs = re.sub(f"{_NOTE_START}.*?{_NOTE_END}", "", note, flags=re.DOTALL).strip()
    note = f"{theirs}\n\n{_NOTE_START}\n\n{markdown}\n\n{_NOTE_END}".strip()
    fits = len(note) <= 5000  # MLflow would cut a longer tag short
    written = tags | ({_NOTE_TAG: note} if fits else {})
    client.log_batch(run_id, tags=[RunTag(*pair) for pair in written.items()], synchronous=True)


def _tables(assessment: Assessment) -> dict[str, pd.DataFrame]:
    tables = {} if assessment.segments is None else {"segments": assessment.segments}
    if (breakdown := assessment.estimates[assessment.lead].breakdown) is not None:
        classes = pd.Index(assessment.regressor.classes, name="class")
        confusion = pd.DataFrame(
            breakdown.confusion.round(2), classes.rename("true \\ predicted"), classes.rename(None)
        )
        tables |= {
            "rows": assessment.row_table(),
            "per_class": breakdown.per_class().set_axis(classes).reset_index(),
            "confusion_matrix": confusion.reset_index(),
        }
    return tables
