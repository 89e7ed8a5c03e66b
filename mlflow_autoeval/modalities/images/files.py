"""One image in any form, opened as an upright Pillow image or an HWC array."""

import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from mlflow_autoeval.data.datasets import as_array, is_instance
from mlflow_autoeval.data.files import IMAGE_SUFFIXES
from mlflow_autoeval.errors import AutoEvalError

MAX_IMAGE_PIXELS = 120_000_000
_CHANNEL_COUNTS = (1, 3, 4)


def is_encoded(item: Any) -> bool:
    return isinstance(item, str | os.PathLike | bytes | Mapping | Image.Image)


def looks_like_image(item: Any) -> bool:
    if isinstance(item, str | os.PathLike):
        return str(item).rstrip().lower().endswith(IMAGE_SUFFIXES)
    if isinstance(item, Mapping):
        return "bytes" in item or "path" in item
    if is_encoded(item):
        return True
    nested = isinstance(item, np.ndarray | list) or is_instance(item, "torch", "Tensor")
    return nested and np.ndim(item) > 0 and len(item) > 0 and np.ndim(item[0]) > 0


def open_image(item: Any) -> Image.Image:
    if isinstance(item, Mapping):
        item = item.get("bytes") or item.get("path")
    name = item if isinstance(item, str | os.PathLike) else "held in memory"
    try:
        if isinstance(item, Image.Image):
            return _upright(item.copy())
        with Image.open(io.BytesIO(item) if isinstance(item, bytes) else item) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError(f"{image.width}x{image.height}")
            return _upright(image)
    except Image.DecompressionBombError as error:
        raise AutoEvalError(
            f"The image {name} is too large: the limit is {MAX_IMAGE_PIXELS:,} pixels. Shrink it."
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise AutoEvalError(
            f"The image {name} cannot be read ({error}). Repair or remove it."
        ) from error


def image_array(item: Any) -> np.ndarray:
    """An array, tensor or nested list of one image, as a batch of one in NHWC order."""
    array = as_array(item)
    return channels_last(np.array([_lists(array)]) if array.dtype == object else array[None])


def channels_last(images: np.ndarray) -> np.ndarray:
    """NHW, NHWC or NCHW images as NHWC, with whole numbers as uint8."""
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or not {images.shape[1], images.shape[3]} & set(_CHANNEL_COUNTS):
        raise AutoEvalError(
            f"Each row has the shape {images.shape[1:]}, which is no image. "
            "Pass images as NHWC, NCHW or NHW, with 1, 3 or 4 channels."
        )
    if images.shape[3] not in _CHANNEL_COUNTS:
        images = images.transpose(0, 2, 3, 1)
    if images.dtype.kind == "f":
        return images.astype(np.float32, copy=False)
    if images.dtype == np.uint16:
        return _eight_bit(images)
    if images.dtype == bool:
        return images.astype(np.uint8) * np.uint8(255)
    if images.dtype != np.uint8 and not 0 <= images.min() <= images.max() <= 255:
        raise AutoEvalError(
            f"Whole-number pixels must be from 0 to 255; these are from {images.min()} to "
            f"{images.max()}. Pass 16-bit images as uint16."
        )
    return images.astype(np.uint8, copy=False)


def pattern(rng: np.random.RandomState, width: int, height: int) -> Image.Image:
    """A made-up picture, of coloured patches with soft edges."""
    patches = rng.randint(0, 256, (*rng.randint(3, 12, 2), 3)).astype(np.uint8)
    return Image.fromarray(patches).resize((width, height), Image.Resampling.BILINEAR)


def _upright(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit values at 255
        return Image.fromarray(_eight_bit(np.asarray(image)))
    if image.mode == "F":
        raise ValueError("its pixels are floats of unknown scale")
    return image.convert("RGBA") if image.mode == "P" else image


def _eight_bit(values: np.ndarray) -> np.ndarray:
    return np.rint(values / 257).clip(0, 255).astype(np.uint8)


def _lists(nested: np.ndarray) -> list[Any]:
    """Parquet gives nested lists back as arrays of arrays."""
    return [_lists(part) for part in nested] if nested.dtype == object else nested.tolist()
