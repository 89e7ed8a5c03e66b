"""A dict, torchvision transform or weights preset, reduced to settings that JSON can hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from mlflow_autoeval.errors import AutoEvalError, listing

INTERPOLATIONS = ("bilinear", "bicubic", "nearest", "lanczos", "box", "hamming")
_KEYS = ("resize", "crop", "mean", "std", "interpolation", "channels")
_SCALING_STEPS = ("ToTensor", "MaybeToTensor", "ConvertImageDtype", "ToDtype")
_NEUTRAL_STEPS = ("PILToTensor", "ToImage", "ToPILImage", "ToPureTensor", "RGB", "MaybeConvertMode")
_STEP_ORDER = ("resize", "crop", "mean")


def parse_preprocess(preprocess: Any) -> dict[str, Any]:
    if preprocess is None:
        return {}
    given = preprocess if isinstance(preprocess, Mapping) else _from_transform(preprocess)
    if unknown := [key for key in given if key not in _KEYS]:
        raise AutoEvalError(f"preprocess has no key {listing(unknown)}. It takes {listing(_KEYS)}.")
    return {key: _checked(key, value) for key, value in given.items() if value is not None}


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


def _from_transform(transform: Any) -> dict[str, Any]:
    if hasattr(transform, "url") and hasattr(transform, "transforms"):
        transform = transform.transforms()  # a member of a torchvision weights enum
    if type(transform).__name__ == "ImageClassification":
        return {
            "resize": transform.resize_size,
            "crop": transform.crop_size,
            "mean": transform.mean,
            "std": transform.std,
            "interpolation": _interpolation(transform),
        }
    settings: dict[str, Any] = {}
    for step in _steps(transform):
        found = _from_step(step)
        for position, key in enumerate(_STEP_ORDER):
            if key in found and settings.keys() & _STEP_ORDER[position:]:
                raise AutoEvalError(
                    f"The preprocess step {type(step).__name__} cannot be stored in that place. "
                    "Steps must come once each, in the order Resize, CenterCrop, Normalize."
                )
        settings |= found
    return settings


def _steps(transform: Any) -> list[Any]:
    if type(transform).__name__ in ("Compose", "Sequential"):
        parts = getattr(transform, "transforms", transform)
        return [step for part in parts for step in _steps(part)]
    return [transform]


def _from_step(step: Any) -> dict[str, Any]:
    name = getattr(step, "__name__", type(step).__name__)
    if name == "Resize" and step.max_size is None:
        return {"resize": step.size, "interpolation": _interpolation(step)}
    if name == "CenterCrop":
        return {"crop": step.size}
    if name == "Normalize":
        return {"mean": step.mean, "std": step.std}
    if name == "Grayscale" and step.num_output_channels == 1:
        return {"channels": 1}
    if name in _NEUTRAL_STEPS or (name in _SCALING_STEPS and getattr(step, "scale", True)):
        return {}
    raise AutoEvalError(
        f"The preprocess step {name} cannot be stored. Use Resize, CenterCrop, ToTensor and "
        "Normalize, or apply the transform yourself and pass the model-ready float arrays."
    )


def _interpolation(step: Any) -> str:
    mode = step.interpolation  # torchvision's own enum, its name, or Pillow's number
    return (
        Image.Resampling(mode).name.lower()
        if isinstance(mode, int)
        else getattr(mode, "value", mode)
    )
