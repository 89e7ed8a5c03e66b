"""Images as a pretrained encoder sees them."""

import json
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F
from torchvision.transforms.v2.functional import normalize

from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.modalities.images.format import ImageFormat
from mlflow_autoeval.models.encoder import load_network

_DINO_SIDE = 98  # DINOv2 takes any size, and this costs a fifth of its usual 224
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_BATCH_ROWS = 32


class ImageEmbedder:
    def __init__(self, folder: Path, device: torch.device) -> None:
        network = load_network(folder, device)
        self._network = getattr(network, "vision_model", network)  # as CLIP has one for text too
        if self._network.main_input_name != "pixel_values":
            raise ValueError("it takes no images")
        config = self._network.config
        is_dino = config.model_type.startswith("dinov")
        self._side = _DINO_SIDE if is_dino else getattr(config, "image_size", 224)
        processor = folder / "preprocessor_config.json"
        self._colours = _IMAGENET | (
            json.loads(processor.read_bytes()) if processor.exists() else {}
        )

    def __call__(self, rows: Rows) -> np.ndarray:
        assert isinstance(rows.format, ImageFormat)
        batches = (rows.subset(slice(i, i + _BATCH_ROWS)) for i in range(0, len(rows), _BATCH_ROWS))
        return np.concatenate([self._embed(rows.format.as_bytes(b.batch())) for b in batches])

    @torch.inference_mode()
    def _embed(self, images: np.ndarray) -> np.ndarray:
        """The network's own summary, beside the mean of its patches."""
        pixels = torch.tensor(images, device=self._network.device).permute(0, 3, 1, 2) / 255
        size = (self._side, self._side)
        pixels = F.interpolate(pixels, size, mode="bicubic", antialias=True).expand(-1, 3, -1, -1)
        pixels = normalize(pixels, self._colours["image_mean"], self._colours["image_std"])
        hidden = self._network(pixels.to(self._network.dtype)).last_hidden_state.float()
        if hidden.ndim == 4:  # a convolutional network's feature maps
            return as_array(hidden.mean((2, 3)))
        return as_array(torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], 1))
