"""Fit a regressor: run the model on the reference and its meta-sets, then fit each evaluator."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlflow_autoeval.classifiers.behaviour import observe_behaviour
from mlflow_autoeval.classifiers.model import Model
from mlflow_autoeval.classifiers.outputs import (
    FEATURES,
    LOG_PROBS,
    OWN_ROTATION,
    REALIGNED,
    ROTATED,
    Outputs,
)
from mlflow_autoeval.errors import AutoEvalError, is_outage, warn
from mlflow_autoeval.metasets import recipes
from mlflow_autoeval.metasets.backgrounds import load_backgrounds
from mlflow_autoeval.metasets.meta_set import MetaSet, wide_shifts
from mlflow_autoeval.methods.method import Evidence, Labelled, State
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.dal_fit import fit_dal
from mlflow_autoeval.regressor.engines import Worker
from mlflow_autoeval.regressor.passes import Passes
from mlflow_autoeval.regressor.published import fit_published
from mlflow_autoeval.regressor.reference import Reference, match_reference
from mlflow_autoeval.regressor.regressor import Regressor, check_usable, needed_views

_logger = logging.getLogger(__name__)
PRECISION_TOLERANCE = 0.003
_PRECISION_CHECK_ROWS = 500
_MOST_META_SET_ROWS = 20_000_000


@dataclass(frozen=True)
class Measurements:
    """Everything that a fit needs from the model."""

    reference: Labelled
    source: Outputs
    reference_accuracy: float
    meta_sets: Sequence[MetaSet]
    sets: Sequence[Labelled]
    refused_shifts: Sequence[str] = ()


def fit(
    model: Model, reference: Reference, evaluators: Sequence[str], options: Options
) -> Regressor:
    reference, passes = prepare_passes(model, reference, evaluators, options)
    measured = measure(passes, reference, evaluators, options)
    regressor = learn(passes, reference, measured, evaluators, options)
    if not regressor.setup.reduced_precision:
        return regressor
    change = _precision_change(regressor, passes, reference, evaluators[0])
    if change >= PRECISION_TOLERANCE:
        _logger.info("bfloat16 moves the estimate by %.2f points; fitting again.", 100 * change)
        regressor = fit(model, reference, evaluators, replace(options, precision="float32"))
    return replace(regressor, precision_change=change)


def prepare_passes(
    model: Model, reference: Reference, evaluators: Sequence[str], options: Options
) -> tuple[Reference, Passes]:
    count, size = recipes.budget(options, reference.rows.format.kind, len(reference.labels))
    if count * size > _MOST_META_SET_ROWS:
        raise AutoEvalError(
            f"meta_sets times meta_set_size is {count * size:,}; "
            f"the limit is {_MOST_META_SET_ROWS:,}."
        )
    reference = reference.for_regressor(options.id_column)
    classifier = model.classifier(reference.rows, options)
    check_usable(evaluators, classifier)
    reference, reading, rule = match_reference(reference, model, classifier)
    sample = reference.rows.subset(slice(256)).batch()
    setup = classifier.calibrate(sample, reading, exact=options.precision == "float32")
    worker = Worker(classifier, replace(setup, rule=rule), load_backgrounds(options.backgrounds))
    return reference, Passes(worker, options.engine)


def measure(
    passes: Passes, reference: Reference, evaluators: Sequence[str], options: Options
) -> Measurements:
    rows, labels = reference.rows, reference.labels
    views = needed_views(evaluators, passes.worker.classifier.views)
    refused = _refused_shifts(passes, reference)
    meta_sets = _draw(passes, reference, refused, options)
    outputs = passes.over_rows(rows, views - {REALIGNED} | {LOG_PROBS}, "Reference")
    accuracy = float(np.mean(passes.exact_predictions(rows, outputs) == labels))
    if accuracy == 1:
        warn(
            "The model gets the whole reference right. If the reference is its training data, "
            "estimates will be too high: use rows that the model was not trained on."
        )
    source = outputs
    if reference.training_rows and FEATURES in views and set(evaluators) != {"dal"}:
        source = passes.over_rows(
            reference.training_rows, frozenset({LOG_PROBS, FEATURES}), "Source"
        )
    shifted = passes.over_meta_sets(rows, meta_sets, views, "Meta-sets")
    sets = [
        Labelled(found, labels[each.rows]) for found, each in zip(shifted, meta_sets, strict=True)
    ]
    return Measurements(Labelled(outputs, labels), source, accuracy, meta_sets, sets, refused)


def learn(
    passes: Passes,
    reference: Reference,
    measured: Measurements,
    evaluators: Sequence[str],
    options: Options,
) -> Regressor:
    evidence = Evidence(measured.reference, measured.source, options)
    states: dict[str, State] = {}
    for name in evaluators:
        if name == "dal":
            states[name] = fit_dal(
                measured.reference,
                measured.meta_sets,
                measured.sets,
                reference.rows.format.kind,
                options,
            )
        else:
            states[name] = fit_published(name, evidence, measured.sets, states)
    offered = passes.worker.classifier.views
    return Regressor(
        format=reference.rows.format,
        classes=reference.classes,
        setup=passes.worker.setup,
        views=offered if "rotation" in states else offered - {ROTATED, OWN_ROTATION},
        options=options.of_stage("fit") | {"backgrounds": options.backgrounds is not None},
        reference_accuracy=measured.reference_accuracy,
        reference_rows=len(reference.labels),
        set_shifts=[each.shifts for each in measured.meta_sets],
        states=states,
        threshold=reference.threshold,
        behaviour=observe_behaviour(passes.worker.classifier, passes.worker.setup),
        refused_shifts=measured.refused_shifts,
    )


def _draw(
    passes: Passes, reference: Reference, refused: Sequence[str], options: Options
) -> list[MetaSet]:
    kind, labels = reference.rows.format.kind, reference.labels
    if options.recipe == "paper":
        return recipes.paper_recipe(labels, kind, options)

    def probe(candidates: Sequence[MetaSet]) -> np.ndarray:
        found = passes.over_meta_sets(reference.rows, candidates, frozenset(), "Probing shifts")
        pairs = zip(found, candidates, strict=True)
        return np.array(
            [np.mean(outputs.predicted == labels[each.rows]) for outputs, each in pairs]
        )

    names = [name for name in wide_shifts(kind) if name not in refused]
    return recipes.wide_recipe(labels, kind, names, probe, options)


def _refused_shifts(passes: Passes, reference: Reference) -> list[str]:
    """Table models may refuse what a shift makes, as a linear model refuses missing values."""
    if reference.rows.format.kind != "table":
        return []
    rows, local = np.arange(min(len(reference.labels), 64)), replace(passes, engine="local")

    def failure(shifts: dict[str, float]) -> Exception | None:
        trials = [MetaSet(rows, seed, shifts, every_column=True) for seed in range(2)]
        try:
            local.over_meta_sets(reference.rows, trials, frozenset(), "Trying a shift")
        except Exception as error:  # the model's own code runs here, and may raise anything
            return error
        return None

    refused = []
    for name in wide_shifts("table"):
        if failure({name: 1.0}) is None:
            continue
        # It is a refusal only if the model then takes clean rows, and fails on these again.
        if (error := failure({})) is not None:
            raise error
        if (error := failure({name: 1.0})) is None:
            continue
        if is_outage(error):
            raise error
        reason = str(error).partition("\n")[0][:200]
        _logger.warning(
            "The model refuses the shift %r, so the fit leaves it out: %s", name, reason
        )
        refused.append(name)
    return refused


def _precision_change(
    regressor: Regressor, passes: Passes, reference: Reference, evaluator: str
) -> float:
    rows, views = (
        reference.rows.subset(slice(_PRECISION_CHECK_ROWS)),
        regressor.views_for([evaluator]),
    )
    reduced, full = (
        regressor.estimate(evaluator, each.over_batch(rows, views), 0.9).accuracy
        for each in (passes, passes.at_full_precision())
    )
    return abs(reduced - full)
