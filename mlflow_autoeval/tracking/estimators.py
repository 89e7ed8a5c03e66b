"""Get ready to estimate: take the pinned regressor, or find one, or fit one."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.labels import class_indices
from mlflow_autoeval.data.rows import InputFormat, Rows
from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.regressor import Regressor
from mlflow_autoeval.tracking.models import TrackedModel
from mlflow_autoeval.tracking.references import find_reference
from mlflow_autoeval.tracking.regressors import find_regressor, fit_and_log, open_regressor
from mlflow_autoeval.workflows.assessment import Estimator

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ready:
    estimator: Estimator
    rows: Rows
    regressor_uri: str


def get_ready(
    tracked: TrackedModel, options: Mapping[str, Options], data: Collection, labels: Any = None
) -> Ready:
    """The evaluators in `options` must agree on the reference and on the options of a fit."""
    names, shared = list(options), next(iter(options.values()))
    if tracked.model.is_absent:
        data = _scores_only(data, shared)
    if shared.regressor:
        uri, regressor = shared.regressor, _pinned(shared.regressor, tracked, names)
    else:
        found = find_reference(tracked, shared)
        if existing := find_regressor(tracked, found.digest, names, shared):
            uri, regressor = existing, open_regressor(existing)[0]
        else:
            reference = found.load()
            _check(reference.rows.format, reference.classes, data, labels)
            _logger.info("No regressor fits this model, reference and options yet. Fitting one.")
            info, regressor = fit_and_log(tracked, found.holding(reference), names, shared)
            uri = info.model_uri
    rows = _check(regressor.format, regressor.classes, data, labels)
    return Ready(Estimator.of(regressor, tracked.model, rows, options), rows, uri)


def _check(
    input_format: InputFormat, classes: Sequence[str], data: Collection, labels: Any
) -> Rows:
    """Bad data or labels should fail before the long work, not after."""
    if labels is not None:
        class_indices(labels, classes)
    return input_format.read(data)


def _scores_only(collection: Collection, options: Options) -> Collection:
    """The named column, which the reference may have called something else."""
    if not isinstance(options.predictions, str) or not isinstance(collection.items, pd.DataFrame):
        return collection
    collection.column(options.predictions)
    return replace(collection, items=collection.items[[options.predictions]])


def _pinned(uri: str, tracked: TrackedModel, evaluators: list[str]) -> Regressor:
    regressor, origin = open_regressor(uri)
    if origin.classifier_id != tracked.identity:
        raise AutoEvalError(
            f"The regressor {uri} belongs to another classifier ({origin.classifier_id}), not to "
            f"{tracked.identity}. Fit one for this model, or leave out the option regressor."
        )
    if missing := [name for name in evaluators if name not in regressor.states]:
        raise AutoEvalError(
            f"The regressor {uri} holds {listing(regressor.states, 13)}, but not "
            f"{listing(missing)}. Fit one with those evaluators."
        )
    return regressor
