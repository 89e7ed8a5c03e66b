"""Logged ONNX models, which are run through their pyfunc."""

from dataclasses import replace
from typing import Any

from mlflow_autoeval.data.datasets import is_instance
from mlflow_autoeval.models.model import Model, ModelInput


class OnnxModel(Model):
    @staticmethod
    def accepts(raw: Any) -> bool:
        return is_instance(raw, "onnxruntime", "InferenceSession")

    def described_input(self, signature: ModelInput) -> ModelInput:
        if signature.shape is not None:
            return signature
        shape = [size if isinstance(size, int) else -1 for size in self.raw.get_inputs()[0].shape]
        return replace(signature, shape=tuple(shape[1:]), batch_size=max(shape[0], 0))
