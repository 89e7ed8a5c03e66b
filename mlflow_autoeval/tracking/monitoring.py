"""`monitor`: estimate each new batch of growing data, and keep one timeline."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import collect, short_digest
from mlflow_autoeval.data.csv_file import spreadsheet_safe
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.errors import AutoEvalError, warn
from mlflow_autoeval.evaluator_names import checked_evaluators
from mlflow_autoeval.options import Options
from mlflow_autoeval.report.plots import timeline_plot
from mlflow_autoeval.report.verdict import timeline_markdown
from mlflow_autoeval.tracking.estimators import Ready, get_ready
from mlflow_autoeval.tracking.models import resolve_model
from mlflow_autoeval.tracking.results import describe_run, log_report
from mlflow_autoeval.tracking.runs import untouched_random_state
from mlflow_autoeval.tracking.series import Entry, Series
from mlflow_autoeval.workflows.assessment import Assessment, checked_segments
from mlflow_autoeval.workflows.timeline import Cut, late_labels, timeline_table


def monitor(
    model: Any,
    data: Any,
    *,
    series: str | None = None,
    time_column: str | None = None,
    period: str | None = None,
    size: int | None = None,
    labels: Any = None,
    evaluators: Iterable[str] = ("dal",),
    **options: Any,
) -> pd.DataFrame:
    """Add the batches that have closed since the last call to a series, and return its timeline.

    Args:
        model: As for `mlflow.evaluate`.
        data: All the data so far, or any part that holds whole batches.
        series: The series' name in the active experiment. By default, after the data and model.
        time_column: With `period` ("hour", "day", "week", "month"), cuts the data by time.
        size: Cuts the data every so many rows. With neither, each subfolder is a batch.
        labels: The labels known so far: a column, an array, or a dict or file by row id.
        options: As for `evaluator_config`. `regressor` changes the series' regressor.

    Returns:
        One row for each batch. `attrs["run_id"]` is the series' run.
    """
    cut, parsed, names = (
        Cut(time_column, period, size),
        Options.parse(options),
        checked_evaluators(evaluators),
    )
    with untouched_random_state():
        tracked, collection = resolve_model(model), collect(data)
        batches = cut.closed_batches(collection, pd.Timestamp(datetime.now().astimezone()))
        segments = checked_segments(collection, parsed)
        known = None
        if labels is not None:
            collection, known = late_labels(collection, labels)
        series = series or _default_name(collection.path, tracked.identity)
        found = Series.find(series)
        if found is not None:
            _check_same_cut(found, series, cut)
            parsed = replace(
                parsed, regressor=parsed.regressor or found.tags["autoeval.regressor_uri"]
            )
        ready = get_ready(tracked, dict.fromkeys(names, parsed), collection)
        tags = {"autoeval.cut": str(cut), "autoeval.regressor_uri": ready.regressor_uri}
        found = found or Series.start(series, tags)
        logged = {entry["batch"]: entry for entry in found.entries()}
        for name, positions in batches.items():
            rows = ready.rows.subset(positions)
            complete = known is not None and not pd.isna(known[positions]).any()
            if name in logged and not _is_unchanged(logged[name], rows, cut):
                continue
            if name not in logged or (complete and "actual_accuracy" not in logged[name]):
                _log_batch(
                    found,
                    ready,
                    name,
                    rows,
                    known if complete else None,
                    segments,
                    logged.get(name),
                )
        return _publish(found, ready)


def _default_name(path: Path | None, identity: str | None) -> str:
    """Two folders of one name, or two models, must not share a series."""
    where = path and os.path.abspath(path)
    return f"monitor {Path(where or 'data').name} {short_digest([f'{where} {identity}'])[:6]}"


def _log_batch(
    series: Series,
    ready: Ready,
    name: str,
    rows: Rows,
    labels: Any,
    segments: Any,
    logged: Entry | None,
) -> None:
    observed, step = ready.estimator.observe(rows), logged["step"] if logged else None
    if logged is None:
        assessment = ready.estimator.assess(observed, segments=segments)
        step = series.append(_entry(name, rows, assessment))
        if step is not None:
            log_report(series.run_id, assessment, name, f"batches/{step:04}")
    if labels is not None and step is not None:
        series.add_actual(step, ready.estimator.actual_accuracy(observed, labels))


def _entry(name: str, rows: Rows, assessment: Assessment) -> Entry:
    lead, gate = assessment.lead, assessment.gate(assessment.lead)
    metrics = {f"{lead}/alert": float(gate.alert)}
    for each in assessment.estimates:
        metrics |= assessment.metrics(each)
    return {
        "batch": name,
        "time": time.time_ns() // 10**6,
        "rows": len(rows),
        "ends": _ends(rows),
        "lead": lead,
        "gate": gate.status,
        "limit": gate.limit,
        "metrics": metrics,
    }


def _ends(rows: Rows) -> str:
    return short_digest([rows.format.keys(rows.subset(np.array([0, -1])).batch()).tobytes()])[:12]


def _is_unchanged(entry: Entry, rows: Rows, cut: Cut) -> bool:
    if cut.size and entry["ends"] != _ends(rows):
        raise AutoEvalError(
            f"The batch {entry['batch']!r} no longer holds the rows that were logged. Cutting by "
            "size needs data that only grows at its end. Start another series for other data."
        )
    if entry["rows"] != len(rows):
        warn(
            f"The batch {entry['batch']!r} had {entry['rows']} rows when it was logged and has "
            f"{len(rows)} now. Its estimate stays as it was."
        )
    return entry["rows"] == len(rows)


def _check_same_cut(found: Series, name: str, cut: Cut) -> None:
    if found.tags["autoeval.cut"] != str(cut):
        raise AutoEvalError(
            f"The series {name!r} is cut by {found.tags['autoeval.cut']}, not by {cut}. "
            "Give the new cut another series name."
        )


def _publish(series: Series, ready: Ready) -> pd.DataFrame:
    timeline = timeline_table(series.chart())
    timeline.attrs["run_id"] = series.run_id
    tags = {"autoeval.regressor_uri": ready.regressor_uri}
    if len(timeline):
        client = mlflow.MlflowClient()
        client.log_figure(series.run_id, timeline_plot(timeline), "timeline.png")
        client.log_text(
            series.run_id, spreadsheet_safe(timeline).to_csv(index=False), "timeline.csv"
        )
        tags["autoeval.gate"] = timeline.gate.iloc[-1]
    describe_run(series.run_id, timeline_markdown(timeline), tags)
    return timeline
