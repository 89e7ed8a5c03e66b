"""Run the user's own transform, and find the stored settings that give the same pixels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from PIL import Image
from torchvision.transforms.v2 import functional as F

from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.modalities.images.files import pattern
from mlflow_autoeval.modalities.images.format import ImageFormat
from mlflow_autoeval.modalities.images.preprocess import is_processor

_TOLERANCE = 1.5  # grey levels of 255, root mean square; rounding alone gives about 0.5
_TORCH_INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
_REMEDY = "Apply it yourself, and pass the model-ready float arrays."

Run = Callable[[Image.Image], np.ndarray]  # to the model's input, as HWC


def matching_format(
    transform: Any, candidates: Sequence[ImageFormat], size: Sequence[int]
) -> ImageFormat:
    """`size` is the height and width of one of the user's images."""
    mode = "L" if candidates[0].channels == 1 else "RGB"
    plain = Image.new(mode, (size[1], size[0]))
    run = _runner(transform, plain)
    colours = _colour_settings(run, plain)
    errors = []
    for candidate in _variants(candidates, colours):
        pictures = _test_pictures(candidate, size)
        errors.append(max(_error(candidate, run, each.convert(mode)) for each in pictures))
        if errors[-1] <= _TOLERANCE:
            return candidate
    found = f"differ by {min(errors):.0f} of 255" if np.isfinite(min(errors)) else "differ in size"
    raise AutoEvalError(
        f"The preprocessing ({type(transform).__name__}) does more than can be stored: its pixels "
        f"and the nearest that we can make {found}. {_REMEDY}"
    )


def _runner(transform: Any, picture: Image.Image) -> Run:
    """A transform may be written for pictures, for tensors of bytes, or for tensors of floats."""

    def run_on(convert: Callable[[Image.Image], Any]) -> Run:
        def run(image: Image.Image) -> np.ndarray:
            if is_processor(transform):
                result = transform([image], return_tensors="pt")["pixel_values"][0]
            else:
                result = transform(convert(image))
            tensor = _as_floats(result) if isinstance(result, Image.Image) else result
            return as_array(tensor).astype(float).transpose(1, 2, 0)

        return run

    for convert in (Image.Image.copy, F.pil_to_tensor, _as_floats):
        try:
            run_on(convert)(picture)
            return run_on(convert)
        except (TypeError, ValueError, RuntimeError, AttributeError) as error:
            failure = error
    raise AutoEvalError(f"The preprocessing fails on an image: {failure}. {_REMEDY}") from failure


def _as_floats(image: Image.Image) -> Any:
    return F.pil_to_tensor(image) / 255


def _colour_settings(run: Run, plain: Image.Image) -> dict[str, Any]:
    """The mean, deviation and channel order, read off what becomes of black, white and red."""

    def centre(colour: str) -> np.ndarray:
        result = run(Image.new(plain.mode, plain.size, colour))
        return result[result.shape[0] // 2, result.shape[1] // 2]

    black, white, red = map(centre, ("black", "white", "red"))
    if (white == black).any():
        raise AutoEvalError(f"The preprocessing makes black and white the same. {_REMEDY}")
    std = 1 / (white - black)
    redness = (red - black) * std
    bgr = bool(redness[-1] > redness[0])
    order = slice(None, None, -1 if bgr else 1)
    settings = {"mean": (-black * std)[order] + 0.0, "std": std[order]}
    rounded = {key: [float(f"{x:.6g}") for x in values] for key, values in settings.items()}
    return rounded | {"bgr": bgr}


def _variants(candidates: Sequence[ImageFormat], colours: dict[str, Any]) -> Iterator[ImageFormat]:
    for candidate, antialias, truncated in product(candidates, (True, False), (False, True)):
        if antialias or candidate.interpolation in _TORCH_INTERPOLATIONS:
            crop = "truncated" if truncated and candidate.crop != "none" else candidate.crop
            yield replace(candidate, antialias=antialias, crop=crop, **colours)


def _test_pictures(candidate: ImageFormat, size: Sequence[int]) -> list[Image.Image]:
    """With fine grain, which shows how they are resampled, and in sizes that no crop halves."""
    height, width = size
    sizes = [(width, height)]
    if candidate.resize is None:
        sizes += [(width + 3, height + 1)]
    elif candidate.crop != "none" or len(candidate.resize) == 2:
        side = 2 * max(candidate.resize)
        sizes += [(side + extra, side) for extra in (2, 6, side // 2)]
    elif min(size) <= candidate.resize[0]:
        sizes += [(3 * width, 3 * height)]
    rng = np.random.RandomState(0)
    pictures = []
    for width, height in sizes:
        grain = rng.randint(-40, 41, (height, width, 3))
        pixels = 48 + 0.6 * np.asarray(pattern(rng, width, height)) + grain
        pictures.append(Image.fromarray(pixels.astype(np.uint8)))
    return pictures


def _error(candidate: ImageFormat, run: Run, picture: Image.Image) -> float:
    theirs = run(picture)
    ours = candidate.decode([picture])[0]
    if theirs.shape != ours.shape:
        # A transform that leaves the size alone leaves it to us to fit the model's.
        return 0 if theirs.shape[:2] == picture.size[::-1] and candidate.crop == "none" else np.inf
    theirs = theirs[..., ::-1] if candidate.bgr else theirs
    pixels = 255 * (theirs * candidate.std + candidate.mean)
    return float(np.sqrt(np.mean((pixels - ours) ** 2)))
