"""What a transformers pipeline holds: a text model to run, or an image model's preprocessing."""

import copy
from typing import Any

import numpy as np
import torch
from PIL import Image

from mlflow_autoeval.classifiers.torch_network import best_device
from mlflow_autoeval.classifiers.torch_tracing import evaluating
from mlflow_autoeval.options import Options


class TextScorer:
    """Logits for texts, batched by length so that little time goes on padding."""

    def __init__(self, pipeline: Any, options: Options) -> None:
        self._tokenizer, self._model = pipeline.tokenizer, pipeline.model
        self._batch_size = options.batch_size or 32
        positions = getattr(self._model.config, "max_position_embeddings", 512)
        self._longest = min(self._tokenizer.model_max_length, positions)
        if (device := best_device(options.device)).type != self._model.device.type:
            self._model = copy.deepcopy(self._model).to(device)

    def __call__(self, texts: np.ndarray) -> np.ndarray:
        order = np.argsort([len(text) for text in texts], kind="stable")
        parts = []
        for start in range(0, len(order), self._batch_size):
            tokens = self._tokenizer(
                list(texts[order[start : start + self._batch_size]]),
                padding=True,
                truncation=True,
                max_length=self._longest,
                return_tensors="pt",
            )
            with evaluating(self._model):
                parts.append(self._model(**tokens.to(self._model.device)).logits.float().cpu())
        return torch.cat(parts).numpy()[np.argsort(order)]


def processor_settings(processor: Any) -> dict[str, Any]:
    """An image processor's steps, as `preprocess` settings."""
    size = dict(processor.size)
    settings: dict[str, Any] = {
        "interpolation": Image.Resampling(int(processor.resample)).name.lower()
    }
    if getattr(processor, "do_normalize", True):
        settings |= {"mean": processor.image_mean, "std": processor.image_std}
    if not (edge := size.get("shortest_edge")):
        settings["resize"] = [size["height"], size["width"]]
    elif share := getattr(processor, "crop_pct", None):  # ConvNeXt's, which ResNets use too
        settings |= {"resize": int(edge / share) if edge < 384 else [edge, edge], "crop": edge}
    else:
        settings["resize"] = edge
    if getattr(processor, "do_center_crop", False):
        crop = dict(processor.crop_size)
        settings |= {"crop": [crop["height"], crop["width"]]}
    return settings
