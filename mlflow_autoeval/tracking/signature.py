"""The regressor's signature, which Unity Catalog requires, and without which params are dropped."""

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.regressor import Regressor

# A param needs a default of its own type, so these stand for "not given".
UNSET = {"device": "", "batch_size": 0}
_OUTPUTS = ("estimated_accuracy", "accuracy_lower", "accuracy_upper", "reference_accuracy",
            "extrapolating")  # fmt: skip


def regressor_signature(regressor: Regressor) -> ModelSignature:
    outputs = [ColSpec("double", f"{name}/{key}") for name in regressor.states for key in _OUTPUTS]
    params = [
        ParamSpec("confidence_level", "double", Options().confidence_level),
        ParamSpec("device", "string", UNSET["device"]),
        ParamSpec("batch_size", "long", UNSET["batch_size"]),
    ]
    # With an input schema MLflow would force each batch into one form, before we could read it.
    return ModelSignature(None, Schema([*outputs]), ParamSchema(params))
