"""One `mlflow.evaluate` call: its evaluators share a regressor and a pass over the data."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from mlflow.models.evaluation import EvaluationResult

from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.evaluator_names import checked_evaluators
from mlflow_autoeval.options import Options
from mlflow_autoeval.tracking.dataset import RowsDataset
from mlflow_autoeval.tracking.estimators import get_ready
from mlflow_autoeval.tracking.models import TrackedModel, resolve_model
from mlflow_autoeval.tracking.results import log_report, log_verdict
from mlflow_autoeval.tracking.runs import log_metrics, untouched_random_state
from mlflow_autoeval.tracking.wrapper import current_call
from mlflow_autoeval.workflows.assessment import checked_segments
from mlflow_autoeval_entry_points import EVALUATORS, MODEL_TYPE


@dataclass
class Call:
    """`model` is None until MLflow has loaded it, where the user asked for a special loading."""

    model: TrackedModel | None
    data: RowsDataset
    options: dict[str, Options]
    results: dict[str, EvaluationResult] = field(default_factory=dict)


def evaluate_through(
    stock: Callable[..., Any], model: Any = None, data: Any = None, **kwargs: Any
) -> Any:
    """Call MLflow's `evaluate` with a model type and a dataset that it accepts."""
    names, config = kwargs["evaluators"], kwargs.get("evaluator_config") or {}
    ours = checked_evaluators(name for name in names if name in EVALUATORS)
    alone = set(names) == set(ours)
    if alone and not set(config) & set(EVALUATORS):
        config = dict.fromkeys(ours, config)
    predictions = kwargs.get("predictions") or getattr(data, "predictions", None)
    options = _parsed(
        {name: config.get(name, {}) for name in ours}, predictions if model is None else None
    )
    with untouched_random_state():
        rows = RowsDataset.of(data, kwargs.get("targets"))
        special = kwargs.get("model_config") or kwargs.get("env_manager", "local") != "local"
        call = Call(None if special else resolve_model(model), rows, options)
        kwargs["evaluator_config"] = {
            name: {} if name in ours else value for name, value in config.items()
        }
        if alone:
            data = rows
            kwargs |= {"model_type": MODEL_TYPE, "targets": None, "predictions": None}
            if call.model is not None and model is not None:
                model = call.model.pyfunc if call.model.logged_id else _never_called
        token = current_call.set(call)
        try:
            return stock(model, data, **kwargs)
        finally:
            current_call.reset(token)


def evaluate(
    name: str,
    *,
    model: Any,
    dataset: Any,
    run_id: str,
    evaluator_config: Any,
    model_id: str | None = None,
    **_: Any,
) -> EvaluationResult:
    """The evaluator hook. The first evaluator of a call does the work of all that share its fit."""
    with untouched_random_state():
        call = current_call.get() or _unwrapped_call(name, dataset, evaluator_config)
        tracked = call.model = call.model or resolve_model(model)
        if name not in call.results:
            _run_group(call, tracked, name, dataset, run_id)
    result = call.results[name]
    if model_id is None:  # otherwise MLflow logs what we return
        links = {"dataset_name": dataset.name, "dataset_digest": dataset.digest}
        log_metrics(run_id, result.metrics, model_id=tracked.logged_id, **links)
    return result


def _run_group(call: Call, tracked: TrackedModel, name: str, dataset: Any, run_id: str) -> None:
    group = {
        n: options for n, options in call.options.items() if _same_fit(options, call.options[name])
    }
    segments = checked_segments(call.data.collection, next(iter(group.values())))
    ready = get_ready(tracked, group, call.data.collection, call.data.labels)
    # Without the wrapper each evaluator is called alone, and all that they share is the dataset.
    earlier = vars(dataset).setdefault("autoeval_assessments", [])
    observed = ready.estimator.reusable_pass(earlier) or ready.estimator.observe(ready.rows)
    assessment = ready.estimator.assess(observed, call.data.labels, segments)
    path = _artifact_path(dataset, tracked)
    artifacts = log_report(run_id, assessment, dataset.name, path)
    log_verdict(run_id, assessment, ready.regressor_uri, path, leads="dal" in group or not earlier)
    earlier.append(assessment)
    for each in group:
        call.results[each] = EvaluationResult(assessment.metrics(each), artifacts)


def _artifact_path(dataset: Any, tracked: TrackedModel) -> str:
    """A run may hold evaluations of several batches and models, which must not overwrite."""
    parts = [dataset.name[:40], str(dataset.digest)[:8]]
    parts += [] if tracked.model.is_absent else [str(tracked.identity)[-6:]]
    return "autoeval/" + re.sub(r"[^\w-]+", "_", "-".join(parts), flags=re.ASCII)


def _parsed(configs: Mapping[str, Mapping[str, Any]], predictions: Any) -> dict[str, Options]:
    options = {
        name: Options.parse({"predictions": predictions, **config})
        for name, config in configs.items()
    }
    # A reference named for one evaluator serves the others too.
    donor = next((each for each in options.values() if each.reference is not None), None)
    return {
        name: replace(each, **donor.of_stage("reference"))
        if donor and each.reference is None
        else each
        for name, each in options.items()
    }


def _same_fit(one: Options, other: Options) -> bool:
    keys = [*one.of_stage("reference"), *one.of_stage("fit"), "regressor"]
    pairs = ((getattr(one, key), getattr(other, key)) for key in keys)
    return all(
        a is b or (isinstance(a, str | int) and isinstance(b, str | int) and a == b)
        for a, b in pairs
    )


def _unwrapped_call(name: str, dataset: Any, config: Any) -> Call:
    """The call as MLflow hands it over, for `model_type="autoeval"` without our import."""
    config = config or {}
    if config and set(config) <= set(EVALUATORS):
        config = config.get(name, {})
    rows = getattr(dataset, "autoeval_rows", None)
    if rows is None:
        data = dataset.features_data
        if dataset.has_predictions:
            data = data.assign(**{dataset.predictions_name: dataset.predictions_data})
        elif isinstance(data, np.ndarray) and data.shape == (1, 1) and data.dtype.kind == "U":
            data = str(data[0, 0]) if os.path.isdir(data[0, 0]) else data
        rows = RowsDataset(data, dataset.labels_data, digest=dataset.digest)
    return Call(None, rows, _parsed({name: config}, dataset.predictions_name))


def _never_called(model_input: Any) -> None:
    """Stands in for a model that MLflow would refuse, or would look up in vain."""
    raise AutoEvalError("The model is run by mlflow-autoeval, not through this stand-in.")
