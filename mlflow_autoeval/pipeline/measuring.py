"""Run the model on the reference and its meta-sets, once for all the estimators of a fit."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlflow_autoeval.data.outputs import FEATURES, KEYS, REALIGNED, Labelled, Outputs
from mlflow_autoeval.errors import AutoEvalError, brief_reason, is_outage, warn
from mlflow_autoeval.modalities.registry import modality_of, runner_for, shift_assets
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline import recipes
from mlflow_autoeval.pipeline.encoding import open_encoder, wanted_encoder
from mlflow_autoeval.pipeline.engines import Worker
from mlflow_autoeval.pipeline.meta_set import MetaSet
from mlflow_autoeval.pipeline.passes import Passes
from mlflow_autoeval.pipeline.reference import Reference, sample_model
from mlflow_autoeval.tasks.metric import Metric

_logger = logging.getLogger(__name__)
_ENCODER_ROWS = (1000, 8000)
_ENCODER_ROWS_OF_A_STRATUM = 10
_MOST_META_SET_ROWS = 20_000_000


@dataclass(frozen=True)
class Measurements:
    """Everything that a fit needs from the model. `sets` holds each meta-set's outputs.

    `source` is the training data's outputs where the user gave it, or else the reference's.
    `embeddings` are of the reference's first rows.
    """

    reference: Labelled
    source: Outputs
    reference_metrics: Mapping[str, float]
    meta_sets: Sequence[MetaSet]
    sets: Sequence[Labelled]
    refused_shifts: Sequence[str] = ()
    embeddings: np.ndarray | None = None


def prepare_passes(
    model: Model, reference: Reference, options: Options, *, with_encoder: bool = False
) -> tuple[Reference, Passes]:
    """The reference as matched to the model, and the way to run that."""
    count, size = recipes.budget(options, modality_of(reference.rows), len(reference.rows))
    if count * size > _MOST_META_SET_ROWS:
        raise AutoEvalError(
            f"meta_sets times meta_set_size is {count * size:,}; "
            f"the limit is {_MOST_META_SET_ROWS:,}."
        )
    reference = reference.for_regressor(options.id_column)
    reference = reference.matched(sample_model(model, reference.rows, options))
    runner = runner_for(model, reference.rows, options)
    as_seen = modality_of(reference.rows).as_the_model_sees(reference.rows, runner, reference.task)
    reference = reference.in_format(as_seen)
    runner = runner_for(model, reference.rows, options)
    sample = reference.rows.subset(slice(256)).batch()
    setup = runner.calibrate(sample, reference.task, exact=options.precision == "float32")
    wanted = wanted_encoder(reference.rows.format.kind, options) if with_encoder else None
    encoding = open_encoder(wanted, reference.rows, options)
    return reference, Passes(Worker(runner, setup, shift_assets(options)), options.engine, encoding)


def measure(
    passes: Passes,
    reference: Reference,
    views: frozenset[str],
    options: Options,
    *,
    with_training_rows: bool,
) -> Measurements:
    task = reference.task
    refused = _refused_shifts(passes, reference)
    meta_sets = _draw(passes, reference, refused, options)
    reference_views = views - {REALIGNED} | task.views | {KEYS}
    outputs = passes.over_rows(reference.rows, reference_views, "Reference")
    exact = passes.exact_outputs(reference.rows, outputs, task.default_metrics)
    metrics = defined_values(task.default_metrics, Labelled(exact, reference.targets))
    if task.metric.name not in metrics:
        raise AutoEvalError(
            f"The reference has no {task.metric.title}, since {task.metric.undefined_when}."
        )
    if metrics[task.metric.name] == max(task.metric.bounds, key=task.metric.as_gain):
        warn(
            "The model gets the whole reference right. If the reference is its training data, "
            "estimates will be too high: use rows that the model was not trained on."
        )
    source = outputs
    if reference.training_rows and with_training_rows:
        source = passes.over_rows(reference.training_rows, task.views | {FEATURES}, "Source")
    sets = passes.over_meta_sets(reference, meta_sets, views, "Meta-sets")
    labelled = Labelled(outputs, reference.targets)
    strata = task.strata(reference.targets).max() + 1
    encoded = np.clip(_ENCODER_ROWS_OF_A_STRATUM * strata, *_ENCODER_ROWS)
    embeddings = passes.embeddings(reference.rows.subset(slice(encoded)), views)
    return Measurements(labelled, source, metrics, meta_sets, sets, refused, embeddings)


def defined_values(metrics: Iterable[Metric], rows: Labelled) -> dict[str, float]:
    values = {metric.name: metric(rows.targets, rows.outputs) for metric in metrics}
    return {name: value for name, value in values.items() if not np.isnan(value)}


def values_on_sets(metric: Metric, sets: Sequence[Labelled]) -> np.ndarray:
    """A set on which it is undefined counts as a typical one."""
    values = pd.Series([metric(each.targets, each.outputs) for each in sets])
    return values.fillna(values.median()).fillna(0).to_numpy()


def _draw(
    passes: Passes, reference: Reference, refused: Sequence[str], options: Options
) -> list[MetaSet]:
    modality = modality_of(reference.rows)
    metric = reference.task.metric
    if options.recipe == "paper":
        return recipes.paper_recipe(modality, len(reference.rows), options)

    def probe(candidates: Sequence[MetaSet]) -> np.ndarray:
        sets = passes.over_meta_sets(reference, candidates, frozenset(), "Probing shifts")
        return metric.as_gain(values_on_sets(metric, sets))

    names = [name for name in modality.shifts() if name not in refused]
    strata = reference.task.strata(reference.targets)
    return recipes.wide_recipe(strata, modality, names, probe, options)


def _refused_shifts(passes: Passes, reference: Reference) -> list[str]:
    modality = modality_of(reference.rows)
    if not modality.may_refuse_shifts:
        return []
    rows = np.arange(min(len(reference.rows), 64))
    local = replace(passes, engine="local")

    def failure(shifts: dict[str, float]) -> Exception | None:
        trials = [MetaSet(rows, seed, shifts, everywhere=True) for seed in range(2)]
        try:
            local.over_meta_sets(reference, trials, frozenset(), "Trying a shift")
        except Exception as error:  # the model's own code runs here, and may raise anything
            return error
        return None

    refused = []
    for name in modality.shifts():
        if failure({name: 1.0}) is None:
            continue
        # It is a refusal only if the model then takes clean rows, and fails on these again.
        if (error := failure({})) is not None:
            raise error
        if (error := failure({name: 1.0})) is None:
            continue
        if is_outage(error):
            raise error
        reason = brief_reason(error)
        _logger.warning(
            "The model refuses the shift %r, so the fit leaves it out: %s", name, reason
        )
        refused.append(name)
    return refused
