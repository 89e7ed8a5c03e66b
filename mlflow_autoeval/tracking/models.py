"""A model in any form that MLflow users hold it, with its identity."""

import inspect
import os
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import mlflow
import numpy as np
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import PyFuncModel

from mlflow_autoeval.classifiers.model import Model
from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.data.datasets import is_instance
from mlflow_autoeval.data.formats import ModelInput
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.tracking.runs import is_missing

_KEPT_MODELS = 2
_loaded: OrderedDict[str, tuple[PyFuncModel, Model]] = OrderedDict()


@dataclass(frozen=True)
class TrackedModel:
    """`identity` is None for a plain function, which nothing can recognise again.

    `logged_id` is set where the model is a logged model of the present tracking store.
    """

    model: Model
    identity: str | None
    uri: str | None = None
    logged_id: str | None = None
    pyfunc: PyFuncModel | None = None


def resolve_model(given: Any) -> TrackedModel:
    if isinstance(given, TrackedModel):
        return given
    if given is None:
        return TrackedModel(Model(), "logged-predictions")
    given = getattr(given, "model_uri", given)  # a ModelInfo or LoggedModel
    if isinstance(given, str | os.PathLike):
        uri = os.fspath(given)
        return _tracked(*_load(uri), os.path.abspath(uri) if os.path.exists(uri) else uri)
    if isinstance(given, PyFuncModel):
        kept = (model for pyfunc, model in _loaded.values() if pyfunc is given)
        return _tracked(given, next(kept, None) or _describe(given), None)
    given = _inside_function_wrapper(given)
    if is_instance(given, "transformers", "Pipeline"):
        return TrackedModel(Model.of(given), _weights_hash(given.model))
    if is_instance(given, "torch", "Module"):
        return TrackedModel(Model.of(given), _weights_hash(given))
    if hasattr(given, "fit"):
        import joblib

        return TrackedModel(Model.of(given), f"estimator-{joblib.hash(given)}")
    if not callable(given):
        raise AutoEvalError(
            f"A {type(given).__name__} is not a model. Pass a model URI, a loaded pyfunc, a torch "
            "module, a scikit-learn estimator, or a function that returns class scores."
        )
    return TrackedModel(Model(predict=given), None)


def _load(uri: str) -> tuple[PyFuncModel, Model]:
    """Loading and tracing take seconds, so the last models stay, keyed by their ids."""
    key = next((key for key in _loaded if uri == f"models:/{key.split()[0]}"), None)
    if key is None:
        info = mlflow.models.get_model_info(uri)
        key = f"{info.model_id} {info.model_uuid}"
    if key not in _loaded:
        # MLflow would move a torch model to any GPU, which a pt2 export made on a CPU refuses.
        takes_device = "device" in (info.flavors.get("python_function", {}).get("config") or {})
        pyfunc = mlflow.pyfunc.load_model(
            uri, model_config={"device": "cpu"} if takes_device else None
        )
        key = f"{pyfunc.metadata.model_id} {pyfunc.metadata.model_uuid}"  # an alias may have moved
        _loaded[key] = pyfunc, _describe(pyfunc)
    _loaded.move_to_end(key)
    while len(_loaded) > _KEPT_MODELS:
        _loaded.popitem(last=False)
    return _loaded[key]


def _tracked(pyfunc: PyFuncModel, model: Model, uri: str | None) -> TrackedModel:
    identity = pyfunc.model_id or pyfunc.metadata.model_uuid
    if pyfunc.model_id:
        try:
            mlflow.get_logged_model(pyfunc.model_id)
            return TrackedModel(model, identity, f"models:/{identity}", identity, pyfunc)
        except MlflowException as error:
            if not is_missing(error):
                raise
    return TrackedModel(model, identity, uri, None, pyfunc)


def _describe(pyfunc: PyFuncModel) -> Model:
    try:
        raw = pyfunc.get_raw_model()
    except NotImplementedError:
        raw = None
    if "python_model" in pyfunc.metadata.flavors["python_function"]:
        raw = None  # a custom model's own predict is what users run
    schema, wanted = pyfunc.metadata.get_input_schema(), ModelInput()
    if schema is not None and schema.is_tensor_spec():
        spec = schema.inputs[0]
        wanted = ModelInput(spec.shape[1:], np.dtype(spec.type), int(spec.shape[0] == 1))
    elif schema is not None and schema.has_input_names():
        wanted = ModelInput(columns=schema.input_names())
    return Model.of(raw, pyfunc.predict, wanted)


def _inside_function_wrapper(given: Any) -> Any:
    """MLflow hides a bare module or function in a private wrapper, as the closure variable `fn`."""
    if type(given).__name__ != "_PythonModelPyfuncWrapper":
        return given
    return inspect.getclosurevars(inspect.unwrap(given.python_model.predict)).nonlocals["fn"]


def _weights_hash(module: Any) -> str:
    import torch

    tensors = (value for value in module.state_dict().values() if isinstance(value, torch.Tensor))
    weights = (value.cpu().contiguous().view(-1).view(torch.uint8).numpy() for value in tensors)
    return f"weights-{short_digest([repr(module), *weights])}"
