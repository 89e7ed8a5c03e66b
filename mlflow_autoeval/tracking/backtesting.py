"""`backtest`: rank the evaluators on a user's own labelled batches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import mlflow
import pandas as pd

from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.csv_file import spreadsheet_safe
from mlflow_autoeval.data.targets import split_labels
from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval.estimators.fitting import evaluators_for
from mlflow_autoeval.evaluator_names import checked_evaluators
from mlflow_autoeval.options import Options
from mlflow_autoeval.report.plots import backtest_plot
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tracking.caller_state import untouched_random_state
from mlflow_autoeval.tracking.models import TrackedModel, resolve_model
from mlflow_autoeval.tracking.preparation import prepare_batch
from mlflow_autoeval.tracking.references import find_reference
from mlflow_autoeval.tracking.regressors import open_regressor
from mlflow_autoeval.tracking.runs import link_to_model, log_metrics, own_run
from mlflow_autoeval.workflows.backtest import (
    batch_records,
    of_metric,
    ranking,
    rankings,
    with_logged_names,
)


def backtest(
    model: Any,
    batches: Mapping[str, Any],
    *,
    evaluators: Iterable[str] | None = None,
    metric: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Estimate labelled batches without their labels, and rank the evaluators by their error.

    Args:
        model: As for `mlflow.evaluate`.
        batches: By name, `(data, targets)`, or just the data where it holds its own labels.
        evaluators: By default, all that this model allows.
        metric: The one to rank by. By default the task's leading one.
        options: As for `evaluator_config`.

    Returns:
        One row for each evaluator, best first. `attrs["run_id"]` is the run that holds the table,
        that of every metric, each batch's estimates and a plot.

    Example:
        >>> import mlflow_autoeval as autoeval
        >>> from sklearn.datasets import make_classification
        >>> from sklearn.linear_model import LogisticRegression
        >>> x, y = make_classification(3000, random_state=0)
        >>> model = LogisticRegression().fit(x[:1000], y[:1000])
        >>> uri = autoeval.log_reference(model, x[1000:2000], y[1000:2000])
        >>> batches = {"clean": (x[2000:], y[2000:]), "offset": (x[2000:] + 1, y[2000:])}
        >>> ranking = autoeval.backtest(model, batches, evaluators=["dal", "atc"], meta_sets=40)
        >>> list(ranking.columns)
        ['evaluator', 'rmse', 'bias', 'worst_error', 'coverage']
    """
    if not isinstance(batches, Mapping) or not batches:
        raise AutoEvalError("backtest needs at least one batch, as {name: (data, targets)}.")
    parsed = Options.parse(options)
    records = []
    with untouched_random_state():
        tracked = resolve_model(model)
        pairs = (batch if isinstance(batch, tuple) else (batch, None) for batch in batches.values())
        labelled = [
            split_labels(collect(data).with_ids(parsed.id_column), targets)
            for data, targets in pairs
        ]
        names = checked_evaluators(
            _all_usable(tracked, parsed) if evaluators is None else evaluators
        )
        with own_run("autoeval backtest") as run_id:
            for name, (collection, labels) in zip(batches, labelled, strict=True):
                prepared = prepare_batch(tracked, dict.fromkeys(names, parsed), collection, labels)
                parsed = replace(parsed, regressor=prepared.regressor_uri)
                ranked_by = _named(metric, prepared.assessor.chosen)
                assessment = prepared.assessor.assess(
                    prepared.assessor.observe(prepared.rows), prepared.labels
                )
                records += batch_records(str(name), assessment)
            estimates = of_metric(pd.DataFrame(records), ranked_by)
            table = ranking(estimates)
            mlflow.log_text(table.to_csv(index=False), "backtest/ranking.csv")
            every_metric = rankings(pd.DataFrame(records))
            mlflow.log_text(every_metric.to_csv(index=False), "backtest/metrics.csv")
            mlflow.log_text(
                spreadsheet_safe(with_logged_names(estimates, ranked_by)).to_csv(index=False),
                "backtest/estimates.csv",
            )
            mlflow.log_figure(
                backtest_plot(estimates, table, ranked_by),
                "backtest/estimate_against_truth.png",
            )
            errors = dict(zip(table.evaluator + "/backtest_rmse", table.rmse, strict=True))
            log_metrics(run_id, errors, model_id=link_to_model(run_id, tracked.logged_id))
    table.attrs["run_id"] = run_id
    return table


def _named(name: str | None, metrics: Sequence[Metric]) -> Metric:
    by_name = {metric.name: metric for metric in metrics}
    if name is not None and name not in by_name:
        raise AutoEvalError(
            f"metric must be one of {listing(by_name, 20)}, not {name!r}. Add others with metrics=."
        )
    return metrics[0] if name is None else by_name[name]


def _all_usable(tracked: TrackedModel, options: Options) -> list[str]:
    if options.regressor:
        return list(open_regressor(options.regressor)[0].estimators)
    reference = find_reference(tracked, options).load()
    return evaluators_for(tracked.model, reference, options)
