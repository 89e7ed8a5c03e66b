"""Work out the image format from a reference, its preprocessing and the model's signature."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from mlflow_autoeval.data.collection import Collection, select, spread
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.modalities.images.files import image_array, is_encoded, open_image
from mlflow_autoeval.modalities.images.format import ImageFormat, image_items, resized
from mlflow_autoeval.modalities.images.preprocess import (
    Settings,
    parse_preprocess,
    possible_geometries,
)

Shape = tuple[int, ...]  # one row's, as the model takes it; -1 where any size will do


def infer_image_format(
    collection: Collection, preprocess: Any, model_shape: Shape | None
) -> ImageFormat:
    items = image_items(collection)
    sample = [_pixels(item) for item in select(items, spread(len(items), 32))]
    if preprocess is None or isinstance(preprocess, Mapping):
        return _format(items, sample, parse_preprocess(preprocess or {}), model_shape)
    from mlflow_autoeval.modalities.images.transform_matching import matching_format

    if hasattr(preprocess, "url") and hasattr(preprocess, "transforms"):
        preprocess = preprocess.transforms()  # a member of a torchvision weights enum
    candidates = []
    refusals = []
    for geometry in possible_geometries(preprocess):
        try:
            candidates.append(_format(items, sample, geometry | {"std": [1]}, model_shape))
        except AutoEvalError as refusal:
            refusals.append(refusal)
    if not candidates:
        raise refusals[0]
    return matching_format(preprocess, candidates, sample[0].shape[:2])


def _format(
    items: Any, sample: list[np.ndarray], preprocess: Settings, model_shape: Shape | None
) -> ImageFormat:
    layout, wanted = _layout(model_shape)
    seen_channels = 1 if all(image.shape[2] == 1 for image in sample) else 3
    channels = preprocess.get("channels", wanted[2] if wanted[2] > 0 else seen_channels)
    floats = sample[0].dtype != np.uint8
    model_ready = floats and not preprocess
    height, width = _size(preprocess, wanted, sample)
    if min(wanted[:2]) > 0 and (height, width) != wanted[:2]:
        raise AutoEvalError(
            f"preprocess makes {height}x{width} images, but the model takes "
            f"{wanted[0]}x{wanted[1]}."
        )
    if model_ready and sample[0].shape != (height, width, channels):
        raise AutoEvalError(
            f"The float images have the shape {sample[0].shape}, but the model takes "
            f"{(height, width, channels)} (height, width, channels). Pass raw images to resize."
        )
    low, high = _float_range(items, channels) if floats else (np.zeros(channels), np.ones(channels))
    if floats and preprocess and (set(low) != {0} or not set(high) <= {1, 255}):
        raise AutoEvalError(
            f"The images run from {low.min():.3g} to {high.max():.3g}, so they are normalised "
            "already. Leave out preprocess, or pass raw images."
        )
    if model_ready:
        mean = -low / (high - low)
        std = 1 / (high - low)
    else:
        mean = _per_channel(preprocess, "mean", 0, channels)
        std = _per_channel(preprocess, "std", 1, channels)
    return ImageFormat(
        height=height,
        width=width,
        channels=channels,
        layout=layout,
        mean=mean.tolist(),
        std=std.tolist(),
        float_low=low.tolist(),
        float_high=high.tolist(),
        model_ready=model_ready,
        resize=preprocess.get("resize", None if "crop" in preprocess else [height, width]),
        interpolation=preprocess.get("interpolation", "bilinear"),
        crop="rounded" if "crop" in preprocess else "none",
    )


def _pixels(item: Any) -> np.ndarray:
    if not is_encoded(item):
        return image_array(item)[0]
    image = open_image(item)
    shape = (image.height, image.width, 1 if image.mode in ("1", "L", "LA") else 3)
    return np.broadcast_to(np.uint8(0), shape)


def _layout(shape: Shape | None) -> tuple[str, Shape]:
    """The model's layout, and the height, width and channels that it asks for."""
    if shape is None or len(shape) not in (1, 2, 3):
        return "NCHW", (-1, -1, -1)
    if len(shape) == 1:
        return "flat", (-1, -1, -1)
    if len(shape) == 2:
        return "NHW", (*shape, 1)
    if shape[0] not in (1, 3, 4) and shape[2] in (1, 3, 4):
        return "NHWC", shape
    return "NCHW", (shape[1], shape[2], shape[0])


def _size(preprocess: Settings, wanted: Shape, sample: list[np.ndarray]) -> Shape:
    resize = preprocess.get("resize", [])
    if "crop" in preprocess or len(resize) == 2:
        return tuple(preprocess.get("crop") or resize)
    sizes = sorted({image.shape[:2] for image in sample})
    if resize:
        blanks = (Image.new("1", size[::-1]) for size in sizes)
        sizes = sorted({resized(blank, resize).size[::-1] for blank in blanks})
        if len(sizes) > 1:
            raise AutoEvalError(
                f"preprocess resizes the short side and has no crop, so the images come out in "
                f"several sizes ({sizes[0]} to {sizes[-1]}). Add a crop, or resize both sides."
            )
        return sizes[0]
    if min(wanted[:2]) > 0:
        return wanted[:2]
    if len(sizes) > 1:
        raise AutoEvalError(
            f"The images differ in size ({sizes[0]} to {sizes[-1]}) and the model's signature "
            "fixes none. Pass preprocess={'resize': ..., 'crop': ...}."
        )
    return sizes[0]


def _float_range(items: Any, channels: int) -> tuple[np.ndarray, np.ndarray]:
    low = np.full(channels, np.inf)
    high = np.full(channels, -np.inf)
    for row in range(len(items)):
        planes = np.ascontiguousarray(image_array(items[row])[0].transpose(2, 0, 1)[:channels])
        if not np.isfinite(planes).all():
            raise AutoEvalError(f"Image {row} holds NaN or infinite pixels. Remove or repair it.")
        low = np.minimum(low, planes.min((1, 2)))
        high = np.maximum(high, planes.max((1, 2)))
    if low.min() >= 0 and (high.max() <= 1 or 128 < high.max() <= 255):
        return np.zeros(channels), np.full(channels, 1.0 if high.max() <= 1 else 255.0)
    return low, np.where(high > low, high, low + 1)


def _per_channel(preprocess: Settings, key: str, default: float, channels: int) -> np.ndarray:
    values = np.array(preprocess.get(key, [default]), float)
    if len(values) not in (1, channels):
        raise AutoEvalError(f"preprocess {key} has {len(values)} values for {channels} channels.")
    return np.broadcast_to(values, channels)
