"""Keras models."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.data.datasets import is_instance
from mlflow_autoeval.models.model import Model, ModelInput, Predict


class KerasModel(Model):
    @staticmethod
    def accepts(raw: Any) -> bool:
        return is_instance(raw, "keras", "Model") or is_instance(raw, "tf_keras", "Model")

    def described_input(self, signature: ModelInput) -> ModelInput:
        sizes = (-1 if size is None else size for size in self.raw.inputs[0].shape[1:])
        return replace(signature, shape=signature.shape or tuple(sizes))

    def fingerprint(self) -> str:
        return f"weights-{short_digest(map(np.ascontiguousarray, self.raw.get_weights()))}"

    def scorer(self) -> Predict:
        return partial(_predict, self.raw)


def _predict(model: Any, inputs: Any) -> Any:
    return model.predict_on_batch(np.asarray(inputs, np.float32))
