"""Images as a kind of input. Torch is imported only once there are some."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.modalities.images.backgrounds import load_backgrounds
from mlflow_autoeval.modalities.images.files import looks_like_image
from mlflow_autoeval.modalities.images.format import ImageFormat, image_columns
from mlflow_autoeval.modalities.images.inference import infer_image_format
from mlflow_autoeval.modalities.modality import Embed, Modality
from mlflow_autoeval.modalities.runner import Runner
from mlflow_autoeval.modalities.shift import Shift
from mlflow_autoeval.models.encoder import Encoder
from mlflow_autoeval.models.model import Model, ModelInput
from mlflow_autoeval.options import Options


class Images(Modality):
    format = ImageFormat
    default_encoder = Encoder("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")

    def infer(self, collection: Collection, model: Model, options: Options) -> ImageFormat | None:
        if not _holds_images(collection, model.input):
            if options.preprocess is not None:
                raise AutoEvalError(
                    "preprocess applies to images, and this data holds none. Leave it out."
                )
            return None
        preprocess: Any = options.preprocess
        if preprocess in (None, {}):
            preprocess = model.input.preprocess
        if preprocess is None and model.input.dtype == np.uint8:
            preprocess = {"std": [1 / 255]}  # the model takes the bytes themselves
        return infer_image_format(collection, preprocess, model.input.shape)

    def runner(self, rows: Rows, model: Model, options: Options) -> Runner:
        from mlflow_autoeval.modalities.images.runner import ImageRunner, NetworkRunner

        return (NetworkRunner if model.has_network else ImageRunner)(rows, model, options)

    def embedder(self, folder: Path, device: Any) -> Embed:
        from mlflow_autoeval.modalities.images.embedding import ImageEmbedder

        return ImageEmbedder(folder, device)

    def shifts(self) -> Mapping[str, Shift]:
        from mlflow_autoeval.modalities.images.shifts import SHIFTS

        return SHIFTS

    def all_shifts(self) -> Mapping[str, Shift]:
        from mlflow_autoeval.modalities.images.paper_shifts import CIFAR_SHIFTS, DIGIT_SHIFTS

        return {**self.shifts(), **CIFAR_SHIFTS, **DIGIT_SHIFTS}

    def paper_shifts(self, options: Options) -> tuple[list[str], int]:
        """Three of the seven CIFAR operations or, given `backgrounds`, a new background."""
        from mlflow_autoeval.modalities.images.paper_shifts import CIFAR_SHIFTS, DIGIT_SHIFTS

        return (list(DIGIT_SHIFTS), 1) if options.backgrounds else (list(CIFAR_SHIFTS), 3)

    def shift_assets(self, options: Options) -> np.ndarray | None:
        return load_backgrounds(options.backgrounds)


def _holds_images(collection: Collection, wanted: ModelInput) -> bool:
    if wanted.takes_text:
        return False
    if collection.is_frame:
        return bool(image_columns(collection.items)) and len(wanted.columns or ()) < 2
    return looks_like_image(collection.first_item)
