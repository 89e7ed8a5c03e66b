"""`audit` and `audit_result`: a spot check with a few labels."""

import os
from dataclasses import astuple
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
from mlflow.exceptions import MlflowException

from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.table_files import WORKBOOK_SUFFIXES
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.evaluator_names import LEADING_EVALUATOR
from mlflow_autoeval.options import Options
from mlflow_autoeval.report.verdict import audit_markdown
from mlflow_autoeval.tasks.classification.distribution import ClassDistribution
from mlflow_autoeval.tasks.classification.labels import class_indices
from mlflow_autoeval.tasks.classification.metrics import Accuracy
from mlflow_autoeval.tracking.caller_state import untouched_random_state
from mlflow_autoeval.tracking.models import resolve_model
from mlflow_autoeval.tracking.preparation import prepare_batch
from mlflow_autoeval.tracking.results import describe_run
from mlflow_autoeval.tracking.runs import is_logged, link_to_model, log_metrics, needing, own_run
from mlflow_autoeval.workflows.audit_sheet import in_audit_order, read_sheet, write_sheet
from mlflow_autoeval.workflows.gate import Limit
from mlflow_autoeval.workflows.spot_check import Sample, choose_rows, combine

_PLAN = "audit/plan.json"
_SAMPLE_KEYS = ("rows", "right", "inclusion", "batch_rows", "batch_estimate")  # as it is stored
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
            observed = prepared.assessor.observe(prepared.rows)
            assessment = prepared.assessor.assess(observed)
            distribution = assessment.estimates[LEADING_EVALUATOR].distribution
            assert isinstance(distribution, ClassDistribution)
            sample = choose_rows(distribution.proba_correct.astype(float), n, parsed.seed)
            rows = observed.rows.subset(sample.rows)
            exact = prepared.assessor.passes.exact_outputs(rows, observed.outputs.take(sample.rows))
            plan = {
                "sample": {
                    key: np.asarray(value).tolist()
                    for key, value in zip(_SAMPLE_KEYS, astuple(sample), strict=True)
                },
                "predicted": exact.predictions.tolist(),
                "classes": list(distribution.classes),
                "model_id": tracked.logged_id,
                "limits": {"min_accuracy": parsed.min_accuracy, "max_drop": parsed.max_drop},
            }
            mlflow.log_dict(plan, _PLAN)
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
) -> dict[str, float]:
    """Read a filled-in audit sheet, and log and return an unbiased accuracy with its interval.

    With a limit, given here or to `audit`, the labels decide the run's gate.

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
        confidence_level=confidence_level, min_accuracy=min_accuracy, max_drop=max_drop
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
        plan = mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/{_PLAN}")
    except (MlflowException, OSError) as error:
        raise AutoEvalError(
            f"The audit's run {run_id} is not in the tracking store {mlflow.get_tracking_uri()}. "
            "Use the store that the sheet was made with."
        ) from error
    stored: list[Any] = [np.array(plan["sample"][key]) for key in _SAMPLE_KEYS]
    sample = Sample(*stored)
    truth = class_indices(in_audit_order(labels, len(sample.rows), Path(sheet)), plan["classes"])
    result = combine(sample, truth == plan["predicted"], level)
    metrics = {
        "audit/estimated_accuracy": result.value,
        "audit/accuracy_lower": result.lower,
        "audit/accuracy_upper": result.upper,
        "audit/labels": float(result.labels),
    }
    if (options.min_accuracy, options.max_drop) == (None, None):
        options = Options(**plan.get("limits", {}))
    limit = Limit.of(Accuracy(), run.data.metrics["dal/reference_accuracy"], options)
    gate = limit.status(result.lower, result.upper) if limit.requested else None
    with needing("EDIT on the audit's experiment"):
        model_id = plan["model_id"] if is_logged(plan["model_id"]) else None
        log_metrics(run_id, metrics, model_id=link_to_model(run_id, model_id))
        markdown = audit_markdown(result, sample.batch_estimate, level, limit)
        describe_run(run_id, markdown, {"autoeval.gate": gate} if gate else {})
    return metrics, gate
