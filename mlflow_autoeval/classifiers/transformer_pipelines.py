"""Run the model of a transformers text pipeline."""

import copy
from typing import Any

import numpy as np
import torch

from mlflow_autoeval.classifiers.torch_network import best_device
from mlflow_autoeval.classifiers.torch_tracing import evaluating
from mlflow_autoeval.options import Options

_MOST_TOKENS = 4096  # for a model with no limit of its own, such as XLNet


class TextScorer:
    """Logits for texts, batched by length so that little time goes on padding."""

    def __init__(self, pipeline: Any, options: Options) -> None:
        self._tokenizer, self._model = pipeline.tokenizer, pipeline.model
        can_pad = None not in (self._tokenizer.pad_token, self._model.config.pad_token_id)
        self._batch_size = (options.batch_size or 32) if can_pad else 1
        self._longest = min(self._tokenizer.model_max_length, _most_positions(self._model))
        if (device := best_device(options.device)).type != self._model.device.type:
            self._model = copy.deepcopy(self._model).to(device)

    def __call__(self, texts: np.ndarray) -> np.ndarray:
        order = np.argsort([len(text) for text in texts], kind="stable")
        parts = []
        for start in range(0, len(order), self._batch_size):
            tokens = self._tokenizer(
                list(texts[order[start : start + self._batch_size]]),
                padding=self._batch_size > 1,
                truncation=True,
                max_length=self._longest,
                return_tensors="pt",
            )
            with evaluating(self._model):
                parts.append(self._model(**tokens.to(self._model.device)).logits.float().cpu())
        return torch.cat(parts).numpy()[np.argsort(order)]


def _most_positions(model: Any) -> int:
    positions = getattr(model.config, "max_position_embeddings", None) or -1
    if positions < 0:
        return _MOST_TOKENS
    # RoBERTa and its kin number their positions from just after the padding token's.
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return positions if padding is None else positions - padding - 1
