"""`monitor`: estimate each new batch of growing data, and keep one timeline."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd

from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.csv_file import spreadsheet_safe
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.data.targets import split_labels
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.evaluator_names import checked_evaluators
from mlflow_autoeval.options import Options
from mlflow_autoeval.report.plots import timeline_plot
from mlflow_autoeval.report.verdict import timeline_markdown
from mlflow_autoeval.tracking.caller_state import untouched_random_state
from mlflow_autoeval.tracking.models import resolve_model
from mlflow_autoeval.tracking.preparation import PreparedBatch, prepare_batch
from mlflow_autoeval.tracking.results import describe_run, log_report
from mlflow_autoeval.tracking.runs import needing
from mlflow_autoeval.tracking.series import Series
from mlflow_autoeval.workflows.assessor import checked_segments
from mlflow_autoeval.workflows.batch_updates import holds_same_rows, updated
from mlflow_autoeval.workflows.cuts import Cut
from mlflow_autoeval.workflows.gate import limits_of
from mlflow_autoeval.workflows.timeline import Entry, Timeline

_REPIN = "Start another series, or pass regressor= with one that was fitted for this model."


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
        labels: The labels known so far: a column, an array, or by row id a Series, a dict, a
            table or a file.
        options: As for `evaluator_config`. `regressor` changes the series' regressor.

    Returns:
        One row for each batch, in date order. `attrs["run_id"]` is the series' run, and
        `attrs["gate"]` its present gate, by this call's limits.

    Example:
        >>> import mlflow_autoeval as autoeval
        >>> from sklearn.datasets import make_classification
        >>> from sklearn.linear_model import LogisticRegression
        >>> x, y = make_classification(3000, random_state=0)
        >>> model = LogisticRegression().fit(x[:1000], y[:1000])
        >>> uri = autoeval.log_reference(model, x[1000:2000], y[1000:2000])
        >>> timeline = autoeval.monitor(model, x[2000:], series="daily", size=500, meta_sets=40)
        >>> list(timeline.batch)
        ['rows 1-500', 'rows 501-1000']
    """
    cut = Cut(time_column, period, size)
    parsed = Options.parse(options)
    names = checked_evaluators(evaluators)
    with untouched_random_state():
        tracked = resolve_model(model)
        collection = collect(data).with_ids(parsed.id_column)
        cuts = cut.closed_batches(collection, pd.Timestamp(datetime.now().astimezone()))
        segments = checked_segments(collection, parsed)
        if labels is not None:
            collection, labels = split_labels(collection, labels, trust_index=True)
        series_name = series or _default_name(collection.path, tracked.identity)
        found = Series.find(series_name)
        evaluated = dict.fromkeys(names, parsed)
        if found is None or parsed.regressor:
            prepared = prepare_batch(tracked, evaluated, collection, labels)
        else:
            pinned = replace(parsed, regressor=found.tags["autoeval.regressor_uri"])
            prepared = prepare_batch(
                tracked, dict.fromkeys(names, pinned), collection, labels, remedy=_REPIN
            )
        batches = {name: prepared.rows.subset(positions) for name, positions in cuts.items()}
        with needing("EDIT on the active experiment"):
            tags = {"autoeval.cut": str(cut), "autoeval.regressor_uri": prepared.regressor_uri}
            found = found or Series.start(series_name, tags)
            logged = {entry.batch: entry for entry in found.entries()}
            _check_same_cut(found, series_name, cut)
            if logged and series is None and collection.path is None:
                _check_same_data(logged, batches, series_name)
            for name, rows in batches.items():
                known = logged.get(name)
                if update := updated(
                    known, name, rows, prepared.assessor, prepared.labels, segments, cut
                ):
                    entry, assessment = update
                    if written := found.revise(entry) if known else found.append(entry, cut):
                        log_report(found.run_id, assessment, name, f"batches/{written.step:04}")
            timeline = Timeline.of(found.chart(), cut)
            return _publish(found.run_id, timeline, prepared, parsed)


def _default_name(path: Path | None, identity: str | None) -> str:
    """Two folders of one name, or two models, must not share a series."""
    where = path and os.path.abspath(path)
    return f"monitor {Path(where or 'data').name} {short_digest([f'{where} {identity}'])[:6]}"


def _check_same_data(logged: Mapping[str, Entry], batches: Mapping[str, Rows], name: str) -> None:
    """Data in memory has no name, so only its rows can show that it continues a series."""
    shared = [batch for batch in batches if batch in logged]
    as_large = [batch for batch in shared if logged[batch].rows == len(batches[batch])]
    if not as_large or not all(holds_same_rows(logged[each], batches[each]) for each in as_large):
        raise AutoEvalError(
            "This data does not hold the rows that were monitored before with this model and no "
            f"series name. Pass series= with a name of its own, or series={name!r} to add to those."
        )


def _check_same_cut(found: Series, name: str, cut: Cut) -> None:
    if not cut.is_described_by(found.tags["autoeval.cut"]):
        raise AutoEvalError(
            f"The series {name!r} is cut by {found.tags['autoeval.cut']}, not by {cut}. "
            "Give the new cut another series name."
        )


def _publish(
    run_id: str, timeline: Timeline, prepared: PreparedBatch, options: Options
) -> pd.DataFrame:
    assessor = prepared.assessor
    metrics = assessor.metrics_of(next(iter(assessor.options)))
    table = timeline.table(metrics)
    tags = {"autoeval.regressor_uri": prepared.regressor_uri}
    table.attrs = {"run_id": run_id, "gate": None}
    if timeline.entries:
        client = mlflow.MlflowClient()
        limits = limits_of(metrics, timeline.entries[-1].reference, options)
        drawn = limits if options.sets_a_gate else timeline.entries[-1].limits
        client.log_figure(run_id, timeline_plot(table, drawn), "timeline.png")
        client.log_text(run_id, spreadsheet_safe(table).to_csv(index=False), "timeline.csv")
        tags["autoeval.gate"] = timeline.status(limits if options.sets_a_gate else None)
        table.attrs["gate"] = tags["autoeval.gate"]
    describe_run(run_id, timeline_markdown(timeline, table), tags)
    return table
