"""Get ready to estimate: take the pinned regressor, or find one, or fit one."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_autoeval.classifiers.sklearn_models import makes_own_decisions
from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.labels import class_indices, label_name
from mlflow_autoeval.data.rows import InputFormat, Rows
from mlflow_autoeval.data.score_format import ScoreFormat
from mlflow_autoeval.errors import AutoEvalError, listing, warn
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.regressor import Regressor
from mlflow_autoeval.regressor.stored_regressor import Origin
from mlflow_autoeval.tracking.models import TrackedModel
from mlflow_autoeval.tracking.reference_links import find_links
from mlflow_autoeval.tracking.references import FoundReference, find_reference
from mlflow_autoeval.tracking.regressors import find_regressors, fit_and_log, open_regressor
from mlflow_autoeval.workflows.estimator import Estimator

_logger = logging.getLogger(__name__)
_UNPIN = "Fit one for this model, or leave out the option regressor."


@dataclass(frozen=True)
class Ready:
    """`labels` holds a class index, OTHER or UNLABELLED for each row."""

    estimator: Estimator
    rows: Rows
    labels: np.ndarray | None
    regressor_uri: str


def get_ready(
    tracked: TrackedModel,
    options: Mapping[str, Options],
    data: Collection,
    labels: Any = None,
    *,
    remedy: str = _UNPIN,
) -> Ready:
    """The evaluators in `options` must agree on the reference and on the options of a fit.

    `remedy` is what to advise where the pinned regressor does not suit the call.
    """
    names, shared = list(options), next(iter(options.values()))

    def ready_with(uri: str) -> Ready:
        regressor = open_regressor(uri)[0]
        rows, indices = _read(regressor.format, regressor.classes, data, labels, shared)
        return Ready(Estimator.of(regressor, tracked.model, rows, options), rows, indices, uri)

    if shared.regressor:
        regressor, origin = open_regressor(shared.regressor)
        _check_suits(regressor, origin, tracked, options, remedy)
        if not _needs_a_new_fit(regressor, origin, tracked):
            ready = ready_with(shared.regressor)
            if not ready.estimator.model_is_unchanged():
                raise AutoEvalError(
                    f"The regressor {shared.regressor} belongs to another classifier: this one "
                    f"answers differently. {remedy}"
                )
            return ready
        warn(f"The regressor {shared.regressor} ignores the model's decisions, so it is replaced.")
        fitted_with: dict[str, Any] = {**regressor.options, "backgrounds": None}
        shared = replace(shared, **fitted_with)
    found = find_reference(tracked, shared)
    for uri in find_regressors(tracked, found, names, shared):
        ready = ready_with(uri)
        recognisable = tracked.identity or ready.estimator.regressor.behaviour
        if recognisable and ready.estimator.model_is_unchanged():
            return ready
    reference = found.load()
    # Bad data or labels should fail before the long work, not after.
    _read(reference.rows.format, reference.classes, data, labels, shared)
    _logger.info("No regressor fits this model, reference and options yet. Fitting one.")
    info = fit_and_log(tracked, FoundReference.of(reference, found.uri), names, shared)
    return ready_with(info.model_uri)


def _read(
    input_format: InputFormat,
    classes: Sequence[str],
    data: Collection,
    labels: Any,
    options: Options,
) -> tuple[Rows, np.ndarray | None]:
    indices = None if labels is None else class_indices(labels, classes, partial=True)
    if isinstance(input_format, ScoreFormat):
        renamed = input_format.renamed(options.predictions, options.decisions)
        return replace(renamed.read(data), format=input_format), indices
    if options.decisions is not None:
        raise AutoEvalError("decisions applies to logged predictions. A model makes its own.")
    return input_format.read(data), indices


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
    if missing := [name for name in options if name not in regressor.states]:
        raise AutoEvalError(
            f"{subject} holds {listing(regressor.states, 13)}, but not {listing(missing)}. "
            "Fit one with those evaluators."
        )
    positive = regressor.classes[regressor.setup.rule.positive]
    other_class = shared.pos_label is not None and label_name(shared.pos_label) != positive
    if other_class or shared.threshold not in (None, regressor.threshold):
        raise AutoEvalError(
            f"{subject} was fitted for threshold={regressor.threshold} and "
            f"pos_label={positive!r}. {remedy}"
        )


def _needs_a_new_fit(regressor: Regressor, origin: Origin, tracked: TrackedModel) -> bool:
    """One from before decisions counted is fitted again, if its reference is still the model's."""
    if regressor.follows_decisions or not makes_own_decisions(tracked.model.raw):
        return False
    return [link.digest for link in find_links(tracked)[:1]] == [origin.reference_digest]
