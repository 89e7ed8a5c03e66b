"""Put an assessment on a run: its report, tables, description and tags."""

import re
import tempfile
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import mlflow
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
from mlflow_autoeval.workflows.gate import STATUSES, worst

_MOST_CSV_CELLS = 300_000
_NOTE_TAG = "mlflow.note.content"
_NOTE_START = "<!-- autoeval -->"
_NOTE_END = "<!-- /autoeval -->"
_SECTION = re.compile(r"<!-- (pass|fail|inconclusive) (\S+) -->\n\n(.*?)\n\n(?=<!--)", re.DOTALL)
_LONGEST_NOTE = 5000  # MLflow would cut a longer tag short
_LEFT_OUT = "More results are under Artifacts."


def free_artifact_path(run_id: str, path: str) -> str:
    """One batch may be evaluated twice in a run, with other labels or limits."""
    taken = {each.path for each in mlflow.MlflowClient().list_artifacts(run_id, "autoeval")}
    numbered = (path if number == 1 else f"{path}-{number}" for number in count(1))
    return next(each for each in numbered if each not in taken)


def log_report(run_id: str, assessment: Assessment, batch_name: str, path: str) -> dict[str, Any]:
    """Log the report and tables under `path`, and return them as evaluation artifacts."""
    client = mlflow.MlflowClient()
    artifacts: dict[str, Any] = {}
    base_uri = f"{client.get_run(run_id).info.artifact_uri}/{path}"
    with tempfile.TemporaryDirectory() as scratch:
        page = batch_page(assessment, batch_name)
        stem = f"{assessment.lead}_report"
        Path(scratch, f"{stem}.html").write_text(page, encoding="utf-8")
        artifacts[stem] = TextEvaluationArtifact(f"{base_uri}/{stem}.html", page)
        for name, table in assessment.tables().items():
            stem = f"{assessment.lead}_{name}"
            logged = table
            if name == "rows" and not assessment.may_log_ids:
                logged = table.assign(row=table.index)  # ids can be addresses or names
            if table.size <= _MOST_CSV_CELLS:
                spreadsheet_safe(logged).to_csv(Path(scratch, f"{stem}.csv"), index=False)
                artifacts[stem] = CsvEvaluationArtifact(f"{base_uri}/{stem}.csv", table)
            else:
                mixed = {column: str for column in logged if logged[column].dtype == object}
                logged.astype(mixed).to_parquet(Path(scratch, f"{stem}.parquet"), index=False)
                artifacts[stem] = ParquetEvaluationArtifact(f"{base_uri}/{stem}.parquet", table)
        client.log_artifacts(run_id, scratch, path)
    return artifacts


def log_verdict(
    run_id: str,
    assessment: Assessment,
    batch_name: str,
    regressor_uri: str,
    report_path: str,
    *,
    leads: bool,
) -> None:
    """Add to the run's verdicts, and keep its worst gate. Only one assessment of a call `leads`."""
    earlier = mlflow.get_run(run_id).data.tags
    gates = {name: assessment.gate(name) for name in assessment.estimates}
    tags = {f"{name}/gate": gate.status for name, gate in gates.items() if gate.limit.requested}
    if tags and leads:
        tags["autoeval.gate"] = next(iter(tags.values()))
    tags = {
        key: worst(each for each in (status, earlier.get(key)) if each in STATUSES)
        for key, status in tags.items()
    }
    if not leads:
        _set_tags(run_id, tags)
        return
    note = earlier.get(_NOTE_TAG, "")
    sections = {path: (status, text) for status, path, text in _SECTION.findall(note)}
    markdown = verdict_markdown(assessment, batch_name, report_path)
    sections[report_path] = (gates[assessment.lead].status, markdown)
    ranked = sorted(sections.items(), key=lambda section: STATUSES.index(section[1][0]))
    parts = [f"<!-- {status} {path} -->\n\n{text}" for path, (status, text) in ranked]
    shortened = f"<!-- -->\n\n{_LEFT_OUT}"
    if _LEFT_OUT in note or len(_with_ours(note, "\n\n".join(parts))) > _LONGEST_NOTE:
        parts.append(shortened)
        while len(parts) > 2 and len(_with_ours(note, "\n\n".join(parts))) > _LONGEST_NOTE:
            del parts[-2]
    describe_run(run_id, "\n\n".join(parts), tags | {"autoeval.regressor_uri": regressor_uri})


def describe_run(run_id: str, markdown: str, tags: Mapping[str, str]) -> None:
    """Replace our part of the run's description, and keep whatever the user wrote there."""
    note = mlflow.get_run(run_id).data.tags.get(_NOTE_TAG, "")
    # Where ours does not fit, an earlier verdict must not stay in its place.
    choices = (_with_ours(note, markdown), _with_ours(note, _LEFT_OUT))
    fitting = next((each for each in choices if len(each) <= _LONGEST_NOTE), _theirs(note))
    _set_tags(run_id, {**tags, _NOTE_TAG: fitting})


def _theirs(note: str) -> str:
    return re.sub(f"{_NOTE_START}.*?{_NOTE_END}", "", note, flags=re.DOTALL).strip()


def _with_ours(note: str, markdown: str) -> str:
    return f"{_theirs(note)}\n\n{_NOTE_START}\n\n{markdown}\n\n{_NOTE_END}".strip()


def _set_tags(run_id: str, tags: Mapping[str, str]) -> None:
    written = [RunTag(*pair) for pair in tags.items()]
    mlflow.MlflowClient().log_batch(run_id, tags=written, synchronous=True)
