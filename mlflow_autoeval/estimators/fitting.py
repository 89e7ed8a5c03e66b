"""Fit a regressor: run the model on the reference and its meta-sets, then fit each estimator."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from mlflow_autoeval.data.outputs import EMBEDDING
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.registry import (
    check_usable,
    estimator_named,
    needed_views,
    usable_evaluators,
    use_an_encoder,
)
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.modalities.registry import modality_of, runner_for
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.behaviour import observe_behaviour
from mlflow_autoeval.pipeline.measuring import Measurements, measure, prepare_passes
from mlflow_autoeval.pipeline.passes import Passes
from mlflow_autoeval.pipeline.reference import Reference, sample_model

_logger = logging.getLogger(__name__)
PRECISION_TOLERANCE = 0.003
_PRECISION_CHECK_ROWS = 500


def fit(
    model: Model, reference: Reference, evaluators: Sequence[str], options: Options
) -> Regressor:
    with_encoder = use_an_encoder(evaluators, reference.task)
    matched, passes = prepare_passes(model, reference, options, with_encoder=with_encoder)
    passes.encoding.warn_if_absent()
    measured = measure_for(evaluators, passes, matched, options)
    regressor = learn(passes, matched, measured, evaluators, options)
    if not regressor.setup.reduced_precision:
        return regressor
    change = _precision_change(regressor, passes, matched, evaluators[0])
    if change >= PRECISION_TOLERANCE:
        _logger.info("bfloat16 moves the estimate by %.2f points; fitting again.", 100 * change)
        regressor = fit(model, reference, evaluators, replace(options, precision="float32"))
    return replace(regressor, precision_change=change)


def evaluators_for(model: Model, reference: Reference, options: Options) -> list[str]:
    task = reference.matched(sample_model(model, reference.rows, options)).task
    return usable_evaluators(task, runner_for(model, reference.rows, options).views)


def measure_for(
    evaluators: Sequence[str], passes: Passes, reference: Reference, options: Options
) -> Measurements:
    task = reference.task
    check_usable(evaluators, task, passes.views, reference.rows.format.kind)
    views = needed_views(evaluators, task, passes.views)
    with_training_rows = any(estimator_named(name, task).uses_training_rows for name in evaluators)
    return measure(passes, reference, views, options, with_training_rows=with_training_rows)


def learn(
    passes: Passes,
    reference: Reference,
    measured: Measurements,
    evaluators: Sequence[str],
    options: Options,
) -> Regressor:
    data = FitData(measured, reference.task, modality_of(reference.rows), options)
    runner = passes.worker.runner
    return Regressor(
        format=reference.rows.format,
        setup=passes.worker.setup,
        views=needed_views(evaluators, data.task, passes.views),
        options=options.of_stage("fit") | {"backgrounds": options.backgrounds is not None},
        reference_metrics=measured.reference_metrics,
        reference_rows=len(reference.rows),
        set_shifts=[each.shifts for each in measured.meta_sets],
        set_values=data.set_values.tolist(),
        estimators={name: data.fitted(estimator_named(name, data.task)) for name in evaluators},
        behaviour=observe_behaviour(runner, reference.task),
        refused_shifts=measured.refused_shifts,
        encoder=passes.encoding.encoder,
        encoder_absence=passes.encoding.absence,
    )


def _precision_change(
    regressor: Regressor, passes: Passes, reference: Reference, evaluator: str
) -> float:
    rows = reference.rows.subset(slice(_PRECISION_CHECK_ROWS))
    views = regressor.views_for([evaluator]) - {EMBEDDING}
    reduced, full = (
        regressor.estimate(evaluator, each.over_batch(rows, views), 0.9).value
        for each in (passes, passes.at_full_precision())
    )
    return abs(reduced - full)
