"""The frameworks. A model gets the first adapter that accepts it."""

from typing import Any

from mlflow_autoeval.models.boosters import BoosterModel
from mlflow_autoeval.models.hugging_face import TransformersModel
from mlflow_autoeval.models.keras import KerasModel
from mlflow_autoeval.models.model import Model, ModelInput, Predict
from mlflow_autoeval.models.onnx import OnnxModel
from mlflow_autoeval.models.pytorch.adapter import TorchModel
from mlflow_autoeval.models.scikit_learn import SklearnModel

FRAMEWORKS: list[type[Model]] = [
    TransformersModel,
    KerasModel,
    TorchModel,
    OnnxModel,
    BoosterModel,
    SklearnModel,
    Model,
]


def adapt(raw: Any, predict: Predict | None = None, signature: ModelInput | None = None) -> Model:
    """`predict` and `signature` are a logged model's."""
    adapter = next(each for each in FRAMEWORKS if each.accepts(raw))
    return adapter(raw, predict, signature)
