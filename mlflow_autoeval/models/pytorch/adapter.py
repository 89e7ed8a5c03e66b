"""Torch modules. Torch is imported only once there is one, so that tables do without it."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.data.datasets import is_instance
from mlflow_autoeval.models.model import Model, ModelInput, Predict
from mlflow_autoeval.options import Options


class TorchModel(Model):
    has_network = True

    @staticmethod
    def accepts(raw: Any) -> bool:
        return is_instance(raw, "torch", "Module")

    @property
    def module(self) -> Any:
        return self.raw

    def described_input(self, signature: ModelInput) -> ModelInput:
        first: Any = next(iter(self.module.parameters()), np.empty(0))
        if signature.shape is None and first.ndim == 4 and first.shape[1] in (1, 3):
            return replace(signature, shape=(first.shape[1], -1, -1))
        return signature

    def fingerprint(self) -> str:
        import torch

        tensors = filter(torch.is_tensor, self.module.state_dict().values())
        weights = (each.cpu().contiguous().view(-1).view(torch.uint8).numpy() for each in tensors)
        return f"weights-{short_digest([repr(self.module), *weights])}"

    def on_arrays(self, example: Any, options: Options) -> Predict:
        from mlflow_autoeval.models.pytorch.network import ArrayScorer

        return ArrayScorer(self.module, example, options)

    def on_frames(self, example: Any, options: Options) -> Predict:
        return self.on_arrays(example, options)

    def network(self, example: Any, options: Options) -> Any:
        from mlflow_autoeval.models.pytorch.network import TorchNetwork

        return TorchNetwork(self.module, example, options.batch_size, options.feature_layer)
