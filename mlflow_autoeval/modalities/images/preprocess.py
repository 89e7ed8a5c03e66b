"""A dict, a torchvision transform or an image processor, as settings that JSON can hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from mlflow_autoeval.data.datasets import is_instance
from mlflow_autoeval.errors import AutoEvalError, listing

INTERPOLATIONS = ("bilinear", "bicubic", "nearest", "lanczos", "box", "hamming")
_KEYS = ("resize", "crop", "mean", "std", "interpolation", "channels")
_COLOUR_STEPS = ("ToTensor", "MaybeToTensor", "ConvertImageDtype", "ToDtype", "Normalize")
_NEUTRAL_STEPS = ("PILToTensor", "ToImage", "ToPILImage", "ToPureTensor", "RGB", "MaybeConvertMode")
_STEP_ORDER = ("resize", "crop")
_USUAL_CROP_SHARE = 224 / 256

Settings = dict[str, Any]


def parse_preprocess(given: Mapping[str, Any]) -> Settings:
    if unknown := [key for key in given if key not in _KEYS]:
        raise AutoEvalError(f"preprocess has no key {listing(unknown)}. It takes {listing(_KEYS)}.")
    return {key: _checked(key, value) for key, value in given.items() if value is not None}


def possible_geometries(transform: Any) -> list[Settings]:
    """How a transform may resize and crop, by what it says of itself. Running it decides."""
    found = _from_processor(transform) if is_processor(transform) else [_from_steps(transform)]
    return [parse_preprocess(settings) for settings in found]


def is_processor(transform: Any) -> bool:
    return is_instance(transform, "transformers", "ImageProcessingMixin")


def _checked(key: str, value: Any) -> Any:
    if key in ("interpolation", "channels"):
        choices = INTERPOLATIONS if key == "interpolation" else (1, 3)
        if value not in choices:
            raise AutoEvalError(f"preprocess {key} must be one of {choices}, not {value!r}.")
        return value
    numbers = np.ravel(value)
    if numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all() or not numbers.size:
        raise AutoEvalError(f"preprocess {key} must be numbers, not {value!r}.")
    if key != "mean" and (numbers <= 0).any():
        raise AutoEvalError(f"preprocess {key} must be above zero, not {value!r}.")
    if key in ("mean", "std"):
        if numbers.max() > 10:
            raise AutoEvalError(
                f"preprocess {key} is {value!r}, but it applies to pixels scaled to 0-1. "
                "Divide it by 255."
            )
        return [round(float(number), 7) for number in numbers]
    if numbers.size > 2 or numbers.max() > 8192 or (numbers % 1).any():
        raise AutoEvalError(f"preprocess {key} must be one or two sizes up to 8192, not {value!r}.")
    sides = [int(side) for side in numbers]
    return sides * 2 if key == "crop" and len(sides) == 1 else sides


def _from_processor(processor: Any) -> list[Settings]:
    if hasattr(processor, "val_transforms"):  # a timm model's
        return [_from_steps(processor.val_transforms)]
    size, crop = (dict(getattr(processor, name, None) or {}) for name in ("size", "crop_size"))
    resample = getattr(processor, "resample", None)
    common = {"interpolation": "bilinear" if resample is None else _interpolation(resample)}
    cropped = {}
    if getattr(processor, "do_center_crop", False) and crop.get("height"):
        cropped = {"crop": [crop["height"], crop["width"]]}
    if not getattr(processor, "do_resize", True):
        return [cropped]
    edge = size.get("shortest_edge")
    plain = edge or [size.get("height"), size.get("width")]
    # Several processors take their size as that of the crop, and resize to more than it.
    share = getattr(processor, "crop_pct", None) or _USUAL_CROP_SHARE
    enlarged = int(edge / share) if edge else [int((side or 0) / share) for side in plain]
    return [
        common | {"resize": plain} | cropped,
        common | {"resize": enlarged, "crop": plain} | cropped,
        common | {"resize": [edge, edge] if edge else plain} | cropped,
    ]


def _from_steps(transform: Any) -> Settings:
    if type(transform).__name__ == "ImageClassification":  # a torchvision weights preset
        return {
            "resize": transform.resize_size,
            "crop": transform.crop_size,
            "interpolation": _interpolation(transform.interpolation),
        }
    settings: Settings = {}
    for step in _steps(transform):
        found = _from_step(step)
        for position, key in enumerate(_STEP_ORDER):
            if key in found and settings.keys() & _STEP_ORDER[position:]:
                raise AutoEvalError(
                    f"The preprocess step {type(step).__name__} cannot be stored in that place. "
                    "Steps must come once each, in the order Resize, CenterCrop."
                )
        settings |= found
    return settings


def _steps(transform: Any) -> list[Any]:
    if type(transform).__name__ in ("Compose", "Sequential"):
        parts = getattr(transform, "transforms", transform)
        return [step for part in parts for step in _steps(part)]
    return [transform]


def _from_step(step: Any) -> Settings:
    name = getattr(step, "__name__", type(step).__name__)
    if name == "Resize" and step.max_size is None:
        return {"resize": step.size, "interpolation": _interpolation(step.interpolation)}
    if name == "CenterCrop":
        return {"crop": step.size}
    if name == "Grayscale" and step.num_output_channels == 1:
        return {"channels": 1}
    if name in _NEUTRAL_STEPS + _COLOUR_STEPS:
        return {}
    raise AutoEvalError(
        f"The preprocess step {name} cannot be stored. Use Resize, CenterCrop, ToTensor and "
        "Normalize, or apply the transform yourself and pass the model-ready float arrays."
    )


def _interpolation(mode: Any) -> str:
    """From torchvision's own enum, its name, or Pillow's number."""
    if isinstance(mode, int):
        return Image.Resampling(mode).name.lower()
    return getattr(mode, "value", mode).removesuffix("-exact")
