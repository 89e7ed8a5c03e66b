"""The regressor's signature, which Unity Catalog requires, and without which params are dropped."""

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.options import Options

# A param needs a default of its own type, so these stand for "not given".
UNSET = {"device": "", "batch_size": 0}


def regressor_signature(regressor: Regressor) -> ModelSignature:
    metric = regressor.task.metric
    keys = (*metric.keys, f"reference_{metric.name}", "extrapolating")
    outputs = [ColSpec("double", f"{name}/{key}") for name in regressor.estimators for key in keys]
    params = [
        ParamSpec("confidence_level", "double", Options().confidence_level),
        ParamSpec("device", "string", UNSET["device"]),
        ParamSpec("batch_size", "long", UNSET["batch_size"]),
    ]
    # With an input schema MLflow would force each batch into one form, before we could read it.
    return ModelSignature(None, Schema([*outputs]), ParamSchema(params))
