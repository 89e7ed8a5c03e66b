"""Prepare to estimate: take the pinned regressor, or find one, or fit one."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.rows import InputFormat, Rows
from mlflow_autoeval.errors import AutoEvalError, listing, warn
from mlflow_autoeval.estimators.registry import estimator_named
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.options import Options
from mlflow_autoeval.storage.regressor import Origin
from mlflow_autoeval.tasks.task import Task
from mlflow_autoeval.tracking.models import TrackedModel
from mlflow_autoeval.tracking.reference_links import find_links
from mlflow_autoeval.tracking.reference_values import with_reference_values
from mlflow_autoeval.tracking.references import FoundReference, find_reference
from mlflow_autoeval.tracking.regressors import find_regressors, fit_and_log, open_regressor
from mlflow_autoeval.workflows.assessor import Assessor, checked_metrics

_logger = logging.getLogger(__name__)
_UNPIN = "Fit one for this model, or leave out the option regressor."


@dataclass(frozen=True)
class PreparedBatch:
    """`labels` has an entry for each row, as the task reads it."""

    assessor: Assessor
    rows: Rows
    labels: np.ndarray | None
    regressor_uri: str


def prepare_batch(
    tracked: TrackedModel,
    options: Mapping[str, Options],
    data: Collection,
    labels: Any = None,
    *,
    remedy: str = _UNPIN,
) -> PreparedBatch:
    """The evaluators in `options` must agree on the reference and on the options of a fit.

    `remedy` is what to advise where the pinned regressor does not suit the call.
    """
    prepared = _with_a_regressor(tracked, options, data, labels, remedy)
    assessor = with_reference_values(prepared.assessor, tracked, prepared.regressor_uri)
    return replace(prepared, assessor=assessor)


def _with_a_regressor(
    tracked: TrackedModel,
    options: Mapping[str, Options],
    data: Collection,
    labels: Any,
    remedy: str,
) -> PreparedBatch:
    names = list(options)
    shared = next(iter(options.values()))

    def prepared_with(uri: str) -> PreparedBatch:
        regressor = open_regressor(uri)[0]
        rows, targets = _read(regressor.format, regressor.task, data, labels, shared)
        assessor = Assessor.of(regressor, tracked.model, rows, options)
        return PreparedBatch(assessor, rows, targets, uri)

    if shared.regressor:
        regressor, origin = open_regressor(shared.regressor)
        _check_suits(regressor, origin, tracked, options, remedy)
        if not _needs_a_new_fit(regressor, origin, tracked):
            prepared = prepared_with(shared.regressor)
            if not prepared.assessor.model_is_unchanged():
                raise AutoEvalError(
                    f"The regressor {shared.regressor} belongs to another classifier: this one "
                    f"answers differently. {remedy}"
                )
            return prepared
        warn(f"The regressor {shared.regressor} ignores the model's decisions, so it is replaced.")
        fitted_with: dict[str, Any] = {**regressor.options, "backgrounds": None}
        shared = replace(shared, **fitted_with)
    found = find_reference(tracked, shared)
    for uri in find_regressors(tracked, found, names, shared):
        prepared = prepared_with(uri)
        recognisable = tracked.identity or prepared.assessor.regressor.behaviour
        if recognisable and prepared.assessor.model_is_unchanged():
            return prepared
    reference = found.load()
    # Bad data, labels or metrics should fail before the long work, not after.
    _read(reference.rows.format, reference.task, data, labels, shared)
    checked_metrics(reference.task, options)
    _logger.info("No regressor fits this model, reference and options yet. Fitting one.")
    info = fit_and_log(tracked, FoundReference.of(reference, found.uri), names, shared)
    return prepared_with(info.model_uri)


def _read(
    input_format: InputFormat, task: Task, data: Collection, labels: Any, options: Options
) -> tuple[Rows, np.ndarray | None]:
    targets = None if labels is None else task.read_targets(labels, partial=True)
    return input_format.read_new(data, options), targets


def _check_suits(
    regressor: Regressor,
    origin: Origin,
    tracked: TrackedModel,
    options: Mapping[str, Options],
    remedy: str,
) -> None:
    shared = next(iter(options.values()))
    subject = f"The regressor {shared.regressor}"
    if origin.classifier_id != tracked.identity:
        raise AutoEvalError(
            f"{subject} belongs to another classifier ({origin.classifier_id or 'a function'}), "
            f"not to {tracked.identity or 'a function'}. {remedy}"
        )
    for name in options:
        estimator_named(name, regressor.task)  # for its error, if it is for another task
    if missing := [name for name in options if name not in regressor.estimators]:
        raise AutoEvalError(
            f"{subject} holds {listing(regressor.estimators, 20)}, but not {listing(missing)}. "
            "Fit one with those evaluators."
        )
    if shared.task not in (None, regressor.task.name):
        raise AutoEvalError(f"{subject} was fitted for {regressor.task.name}. {remedy}")
    if fitted_for := regressor.task.mismatch(shared):
        raise AutoEvalError(f"{subject} was fitted for {fitted_for}. {remedy}")


def _needs_a_new_fit(regressor: Regressor, origin: Origin, tracked: TrackedModel) -> bool:
    """One from before decisions counted is fitted again, if its reference is still the model's."""
    if regressor.follows_decisions or not tracked.model.makes_own_decisions:
        return False
    return [link.digest for link in find_links(tracked)[:1]] == [origin.reference_digest]
