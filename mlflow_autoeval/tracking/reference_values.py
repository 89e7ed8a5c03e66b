"""A user's own metrics on the reference, which a regressor cannot hold since they come later."""

import logging
from collections import OrderedDict
from dataclasses import replace

from mlflow_autoeval.data.outputs import Labelled
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.pipeline.measuring import defined_values
from mlflow_autoeval.pipeline.reference import sample_model
from mlflow_autoeval.tracking.models import TrackedModel
from mlflow_autoeval.tracking.references import find_reference
from mlflow_autoeval.tracking.regressors import open_regressor
from mlflow_autoeval.workflows.assessor import Assessor

_logger = logging.getLogger(__name__)
_KEPT_PASSES = 2
_passes: OrderedDict[str, Labelled] = OrderedDict()


def with_reference_values(assessor: Assessor, tracked: TrackedModel, uri: str) -> Assessor:
    """The model runs on the reference once in a process. They are left out if it cannot be had."""
    defaults = {metric.name for metric in assessor.regressor.task.default_metrics}
    added = [metric for metric in assessor.chosen if metric.name not in defaults]
    if not added:
        return assessor
    digest = open_regressor(uri)[1].reference_digest
    key = f"{uri} {digest}"
    if key not in _passes:
        try:
            _passes[key] = _reference_pass(assessor, tracked, digest)
        except AutoEvalError as error:
            _logger.info("There are no reference values of the added metrics. %s", error)
            return assessor
    values = {**assessor.reference_values, **defined_values(added, _passes[key])}
    while len(_passes) > _KEPT_PASSES:
        _passes.popitem(last=False)
    return replace(assessor, reference_values=values)


def _reference_pass(assessor: Assessor, tracked: TrackedModel, digest: str) -> Labelled:
    options = next(iter(assessor.options.values()))
    found = find_reference(tracked, options)
    if found.digest != digest:
        raise AutoEvalError("The regressor was fitted on another reference than the present one.")
    regressor = assessor.regressor
    reference = found.load().in_format(regressor.format)
    targets = reference.matched(sample_model(tracked.model, reference.rows, options)).targets
    passes = assessor.passes.at_full_precision()
    return Labelled(passes.over_rows(reference.rows, regressor.task.views, "Reference"), targets)
