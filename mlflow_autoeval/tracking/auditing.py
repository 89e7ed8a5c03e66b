"""`audit` and `audit_result`: a spot check with a few labels."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
from mlflow.exceptions import MlflowException

from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.table_files import WORKBOOK_SUFFIXES
from mlflow_autoeval.errors import AutoEvalError, warn
from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.evaluator_names import LEADING_EVALUATOR
from mlflow_autoeval.options import Options
from mlflow_autoeval.report.verdict import audit_markdown
from mlflow_autoeval.tasks.metric_spec import figures_of
from mlflow_autoeval.tracking.caller_state import untouched_random_state
from mlflow_autoeval.tracking.models import resolve_model
from mlflow_autoeval.tracking.preparation import prepare_batch
from mlflow_autoeval.tracking.results import describe_run
from mlflow_autoeval.tracking.runs import is_logged, link_to_model, log_metrics, needing, own_run
from mlflow_autoeval.workflows.audit_plan import AuditPlan
from mlflow_autoeval.workflows.audit_sheet import in_audit_order, read_sheet, write_sheet
from mlflow_autoeval.workflows.gate import judge, limits_of

_PLAN = "audit/plan.json"
_FEWEST_LABELS = 10


def audit(
    model: Any,
    data: Any,
    n: int = 100,
    *,
    output: str | os.PathLike[str] = "audit.csv",
    **options: Any,
) -> Path:
    """Write a CSV of the `n` rows most worth labelling. Fill it in, then call `audit_result`.

    How the rows were chosen is kept in a run, where a spreadsheet cannot round it.

    Example:
        >>> import mlflow_autoeval as autoeval
        >>> from sklearn.datasets import make_classification
        >>> from sklearn.linear_model import LogisticRegression
        >>> x, y = make_classification(3000, random_state=0)
        >>> model = LogisticRegression().fit(x[:1000], y[:1000])
        >>> uri = autoeval.log_reference(model, x[1000:2000], y[1000:2000])
        >>> sheet = autoeval.audit(model, x[2000:], 50, output="to_label.csv", meta_sets=40)
        >>> sheet.name
        'to_label.csv'
    """
    parsed = Options.parse(options)
    path = Path(output)
    if not isinstance(n, int | np.integer) or n < _FEWEST_LABELS:
        raise AutoEvalError(
            f"An audit needs a whole number of at least {_FEWEST_LABELS} rows, not {n!r}."
        )
    if path.exists() or not path.absolute().parent.is_dir():
        fault = (
            "exists, and may hold labels" if path.exists() else "is in a folder that does not exist"
        )
        raise AutoEvalError(f"{path} {fault}. Choose another output.")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise AutoEvalError(f"The sheet is written as CSV, so name it {path.with_suffix('.csv')}.")
    with untouched_random_state():
        tracked = resolve_model(model)
        collection = collect(data).with_ids(parsed.id_column)
        with own_run("autoeval audit") as run_id:
            prepared = prepare_batch(tracked, {LEADING_EVALUATOR: parsed}, collection)
            assessment = prepared.assessor.assess(prepared.assessor.observe(prepared.rows))
            rows, plan = AuditPlan.choose(prepared.assessor, assessment, n)
            mlflow.log_dict(plan.as_json() | {"model_id": tracked.logged_id}, _PLAN)
            log_metrics(
                run_id,
                assessment.metrics(LEADING_EVALUATOR),
                model_id=link_to_model(run_id, tracked.logged_id),
            )
            write_sheet(path, run_id, rows, by_position=collection.ids.has_duplicates)
    return path


def audit_result(
    sheet: str | os.PathLike[str],
    *,
    confidence_level: float = 0.9,
    min_accuracy: float | None = None,
    max_drop: float | None = None,
    limits: Mapping[str, float] | None = None,
    metrics: Any = None,
) -> dict[str, float]:
    """Read a filled-in audit sheet, and log and return each metric with its interval.

    With a limit, given here or to `audit`, the labels decide the run's gate. `metrics` that are
    functions are not stored, so pass them here again.

    Example:
        >>> import pandas as pd
        >>> import mlflow_autoeval as autoeval
        >>> from sklearn.datasets import make_classification
        >>> from sklearn.linear_model import LogisticRegression
        >>> x, y = make_classification(3000, random_state=0)
        >>> model = LogisticRegression().fit(x[:1000], y[:1000])
        >>> uri = autoeval.log_reference(model, x[1000:2000], y[1000:2000])
        >>> sheet = autoeval.audit(model, x[2000:], 50, meta_sets=40)
        >>> rows = pd.read_csv(sheet)
        >>> rows.assign(label=y[2000:][rows.row]).to_csv(sheet, index=False)
        >>> autoeval.audit_result(sheet)["audit/labels"]
        50.0
    """
    options = Options(
        confidence_level=confidence_level,
        min_accuracy=min_accuracy,
        max_drop=max_drop,
        limits=limits,
        metrics=metrics,
    )
    return settle_audit(sheet, options)[0]


def settle_audit(
    sheet: str | os.PathLike[str], options: Options
) -> tuple[dict[str, float], str | None]:
    """The audit's metrics, and its gate if it has a limit."""
    level = options.confidence_level
    run_id, labels = read_sheet(Path(sheet))
    try:
        with needing("READ on the audit's experiment"):
            run = mlflow.get_run(run_id)
        stored = mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/{_PLAN}")
    except (MlflowException, OSError) as error:
        raise AutoEvalError(
            f"The audit's run {run_id} is not in the tracking store {mlflow.get_tracking_uri()}. "
            "Use the store that the sheet was made with."
        ) from error
    plan = AuditPlan.of_json(stored)
    options = plan.completed(options)
    chosen = plan.metrics(options)
    lead = chosen[0].name
    logged = run.data.metrics
    label_free = {m.name: logged.get(f"{LEADING_EVALUATOR}/{m.keys[0]}", np.nan) for m in chosen}
    labels_in_order = in_audit_order(labels, len(plan.outputs), Path(sheet))
    result = plan.result(labels_in_order, chosen, label_free, level)
    intervals = result.intervals(lead)
    if undefined := [each.title for each in chosen if not intervals[each.name].is_defined]:
        warn(f"These are undefined on the labelled rows: {', '.join(undefined)}.")
    figures = figures_of(chosen, intervals) | {"labels": float(result.labels)}
    metrics = {f"audit/{key}": value for key, value in figures.items()}
    limits = limits_of(chosen, logged[f"{LEADING_EVALUATOR}/reference_{lead}"], options)
    gate = judge(Estimate(np.nan, np.nan, np.nan), limits, result)
    status = gate.status if options.sets_a_gate else None
    with needing("EDIT on the audit's experiment"):
        model_id = stored["model_id"] if is_logged(stored["model_id"]) else None
        log_metrics(run_id, metrics, model_id=link_to_model(run_id, model_id))
        markdown = audit_markdown(gate, result, label_free[gate.limit.metric.name], level)
        describe_run(run_id, markdown, {"autoeval.gate": status} if status else {})
    return metrics, status
