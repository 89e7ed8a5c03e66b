"""One `mlflow.evaluate` call: its evaluators share a regressor and a pass over the data."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from mlflow.models.evaluation import EvaluationResult

from mlflow_autoeval.errors import AutoEvalError, UnsuitedEvaluatorError, warn
from mlflow_autoeval.evaluator_names import EVALUATORS, LEADING_EVALUATOR, checked_evaluators
from mlflow_autoeval.options import Options
from mlflow_autoeval.tracking.caller_state import untouched_random_state
from mlflow_autoeval.tracking.current_call import current_call
from mlflow_autoeval.tracking.dataset import RowsDataset
from mlflow_autoeval.tracking.models import TrackedModel, resolve_model
from mlflow_autoeval.tracking.preparation import prepare_batch
from mlflow_autoeval.tracking.results import free_artifact_path, log_report, log_verdict
from mlflow_autoeval.tracking.runs import active_or_own_run, link_to_model, log_metrics
from mlflow_autoeval.workflows.assessor import checked_segments

MODEL_TYPE = "autoeval"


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
    names = kwargs["evaluators"]
    config = kwargs.get("evaluator_config") or {}
    ours = checked_evaluators(name for name in names if name in EVALUATORS)
    alone = set(names) == set(ours)
    if alone and not set(config) & set(EVALUATORS):
        config = dict.fromkeys(ours, config)
    predictions = kwargs.get("predictions") or getattr(data, "predictions", None)
    options = _parsed(
        {name: config.get(name, {}) for name in ours}, predictions if model is None else None
    )
    with untouched_random_state():
        id_column = next((each.id_column for each in options.values() if each.id_column), None)
        rows = RowsDataset.of(data, kwargs.get("targets"), id_column)
        served = kwargs.get("env_manager", "local") != "local"
        tracked = None if served else resolve_model(model, kwargs.get("model_config"))
        kwargs["evaluator_config"] = {
            name: {} if name in ours else value for name, value in config.items()
        }
        token = current_call.set(Call(tracked, rows, options))
        try:
            with active_or_own_run() as run_id:
                if not alone:
                    return stock(model, data, **kwargs)
                kwargs |= {"model_type": MODEL_TYPE, "targets": None, "predictions": None}
                if tracked is not None and model is not None:
                    # MLflow links whatever model it is given, which needs more than READ on it.
                    may_link = link_to_model(run_id, tracked.logged_id)
                    model = tracked.pyfunc if may_link else _never_called
                    kwargs["model_config"] = None
                return stock(model, rows, **kwargs)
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
            try:
                _run_group(call, tracked, name, dataset, run_id)
            except UnsuitedEvaluatorError as error:
                # With no evaluators named, MLflow calls every one that is installed.
                if current_call.get() or not vars(dataset).get("autoeval_assessments"):
                    raise
                warn(str(error))
                return EvaluationResult({}, {})
    result = call.results[name]
    if model_id is None:  # otherwise MLflow logs what we return
        links = {"dataset_name": dataset.name, "dataset_digest": dataset.digest}
        log_metrics(
            run_id, result.metrics, model_id=link_to_model(run_id, tracked.logged_id), **links
        )
    return result


def _run_group(call: Call, tracked: TrackedModel, name: str, dataset: Any, run_id: str) -> None:
    group = {
        n: options for n, options in call.options.items() if _same_fit(options, call.options[name])
    }
    shared = next(iter(group.values()))
    collection = call.data.collection.with_ids(shared.id_column)
    segments = checked_segments(collection, shared)
    prepared = prepare_batch(tracked, group, collection, call.data.labels)
    # Without the wrapper each evaluator is called alone, and all that they share is the dataset.
    earlier = vars(dataset).setdefault("autoeval_assessments", [])
    observed = prepared.assessor.reusable_pass(earlier) or prepared.assessor.observe(prepared.rows)
    assessment = prepared.assessor.assess(observed, prepared.labels, segments)
    if not earlier:
        dataset.autoeval_path = free_artifact_path(run_id, _artifact_path(dataset, tracked))
    path = dataset.autoeval_path
    leads = LEADING_EVALUATOR in group or not earlier
    artifacts = log_report(run_id, assessment, dataset.name, path)
    log_verdict(run_id, assessment, dataset.name, prepared.regressor_uri, path, leads=leads)
    earlier.append(assessment)
    for each in group:
        call.results[each] = EvaluationResult(assessment.metrics(each), artifacts)


def _artifact_path(dataset: Any, tracked: TrackedModel) -> str:
    """A run may hold evaluations of several batches and models, which must not overwrite."""
    parts = [dataset.name[:40], str(dataset.digest)[:8]]
    parts += [] if tracked.model.is_absent else [(tracked.identity or tracked.function_name)[-6:]]
    return "autoeval/" + re.sub(r"[^\w-]+", "_", "-".join(parts), flags=re.ASCII)


def _parsed(configs: Mapping[str, Mapping[str, Any]], predictions: Any) -> dict[str, Options]:
    options = {
        name: Options.parse({"predictions": predictions, **config})
        for name, config in configs.items()
    }
    # A reference named for one evaluator serves the others too.
    donor = next((each for each in options.values() if each.reference is not None), None)
    if donor is None:
        return options
    given = {key: each for key, each in donor.of_stage("reference").items() if each is not None}
    return {
        name: replace(each, **given) if each.reference is None else each
        for name, each in options.items()
    }


def _same_fit(one: Options, other: Options) -> bool:
    keys = [*one.of_stage("reference"), *one.of_stage("fit"), "regressor", "id_column"]
    pairs = ((getattr(one, key), getattr(other, key)) for key in keys if key != "threshold")
    plain = str | int | float
    same_threshold = one.threshold == other.threshold  # it may be a list or a dict
    return same_threshold and all(
        a is b or (isinstance(a, plain) and isinstance(b, plain) and a == b) for a, b in pairs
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
