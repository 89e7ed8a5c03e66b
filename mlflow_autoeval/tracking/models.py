"""A model in any form that MLflow users hold it, with its identity."""

import inspect
import json
import os
import re
from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from mlflow.pyfunc import PyFuncModel
from mlflow.types import DataType, Schema

from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.models.model import Model, ModelInput
from mlflow_autoeval.models.registry import adapt
from mlflow_autoeval.tracking.runs import is_logged, needing

_KEPT_MODELS = 2
_loaded: OrderedDict[str, tuple[PyFuncModel, Model]] = OrderedDict()


@dataclass(frozen=True)
class TrackedModel:
    """`identity` is None for a plain function, which is recognised only by what it does.

    `logged_id` is set where the model is a logged model of the present tracking store.
    `revision` tells apart what has one identity: a model logged again, or configured otherwise.
    """

    model: Model
    identity: str | None
    uri: str | None = None
    logged_id: str | None = None
    pyfunc: PyFuncModel | None = None
    revision: str | None = None

    @property
    def function_name(self) -> str:
        function = self.model.predict
        name = getattr(function, "__qualname__", type(function).__name__)
        return f"function-{short_digest([name])[:12]}"


def resolve_model(given: Any, model_config: Any = None) -> TrackedModel:
    if isinstance(given, TrackedModel):
        return given
    if given is None:
        return TrackedModel(Model(), "logged-predictions")
    given = getattr(given, "model_uri", given)  # a ModelInfo or LoggedModel
    if isinstance(given, str | os.PathLike):
        return _from_uri(os.fspath(given), model_config)
    if model_config:
        raise AutoEvalError("model_config applies to a model's URI, not to one that is loaded.")
    if isinstance(given, PyFuncModel):
        kept = (model for pyfunc, model in _loaded.values() if pyfunc is given)
        return _tracked(given, next(kept, None) or _describe(given), None)
    given = _inside_function_wrapper(given)
    model = adapt(given)
    if identity := model.fingerprint():
        return TrackedModel(model, identity)
    if not callable(given):
        raise AutoEvalError(
            f"A {type(given).__name__} is not a model. Pass a model URI, a loaded pyfunc, a torch "
            "module, a scikit-learn estimator, or a function that returns class scores."
        )
    return TrackedModel(Model(predict=given), None)


def _from_uri(uri: str, model_config: Any) -> TrackedModel:
    if re.match(r"(https?|endpoints):/", uri):
        raise AutoEvalError(
            f"{uri} is an endpoint, not a logged model. Wrap it in a function that posts a batch "
            "of rows and returns their class scores, and pass that function as the model."
        )
    with needing(f"READ on the model {uri} and on its experiment"):
        pyfunc, model = _load(uri, model_config)
    tracked = _tracked(pyfunc, model, os.path.abspath(uri) if os.path.exists(uri) else uri)
    return replace(tracked, revision=_revision(pyfunc.metadata, model_config))


def _load(uri: str, model_config: Any) -> tuple[PyFuncModel, Model]:
    """Loading and tracing take seconds, so the last models stay."""
    metadata = mlflow.models.Model.load(uri)
    key = _revision(metadata, model_config)
    if key not in _loaded:
        config = model_config or None
        # MLflow would move a torch model to any GPU, which a pt2 export made on a CPU refuses.
        if "device" in (metadata.flavors.get("python_function", {}).get("config") or {}):
            config = config or {"device": "cpu"}
        pyfunc = mlflow.pyfunc.load_model(uri, model_config=config)
        key = _revision(pyfunc.metadata, model_config)  # an alias may have moved
        _loaded[key] = pyfunc, _describe(pyfunc)
    _loaded.move_to_end(key)
    while len(_loaded) > _KEPT_MODELS:
        _loaded.popitem(last=False)
    return _loaded[key]


def _revision(metadata: Any, model_config: Any) -> str:
    parts = [metadata.model_uuid, metadata.utc_time_created, model_config or None]
    return short_digest([json.dumps(parts, sort_keys=True, default=repr)])


def _tracked(pyfunc: PyFuncModel, model: Model, uri: str | None) -> TrackedModel:
    identity = pyfunc.model_id or pyfunc.metadata.model_uuid
    tracked = TrackedModel(model, identity, uri, None, pyfunc, _revision(pyfunc.metadata, None))
    if is_logged(pyfunc.model_id):
        return replace(tracked, uri=f"models:/{identity}", logged_id=identity)
    return tracked


def _describe(pyfunc: PyFuncModel) -> Model:
    try:
        raw = pyfunc.get_raw_model()
    except NotImplementedError:
        raw = None
    if "python_model" in pyfunc.metadata.flavors["python_function"]:
        raw = None  # a custom model's own predict is what users run
    schema = pyfunc.metadata.get_input_schema()
    wanted = ModelInput()
    if schema is not None and schema.is_tensor_spec():
        spec = schema.inputs[0]
        wanted = ModelInput(spec.shape[1:], np.dtype(spec.type), 1 if spec.shape[0] == 1 else 0)
    elif schema is not None and schema.has_input_names():
        wanted = ModelInput(columns=schema.input_names(), known_values=_typed_columns(schema))
    return adapt(raw, pyfunc.predict, wanted)


def _typed_columns(schema: Schema) -> dict[str, pd.Series]:
    """An empty column of each type that a signature names."""
    dtypes = {DataType.string: object, DataType.datetime: "datetime64[ns]"}
    return {
        str(column.name): pd.Series(dtype=dtypes.get(column.type) or column.type.to_numpy())
        for column in schema.inputs
        if isinstance(column.type, DataType) and column.type != DataType.binary
    }


def _inside_function_wrapper(given: Any) -> Any:
    """MLflow hides a bare module or function in a private wrapper, as the closure variable `fn`."""
    if type(given).__name__ != "_PythonModelPyfuncWrapper":
        return given
    return inspect.getclosurevars(inspect.unwrap(given.python_model.predict)).nonlocals["fn"]
