"""Images of any size and form, read as NHWC batches of the size that the model takes."""

import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from PIL import Image

from mlflow_autoeval.data.collection import Collection, select, spread
from mlflow_autoeval.data.rows import InputFormat
from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval.modalities.images.files import (
    channels_last,
    image_array,
    is_encoded,
    looks_like_image,
    open_image,
    pattern,
)


@dataclass(frozen=True)
class ImageFormat(InputFormat):
    """A batch holds uint8 pixels, or floats in the reference's scale.

    Floats run from `float_low` to `float_high`. Either kind maps to pixels in [0, 1], which is
    what shifts act on, and the model gets `(pixels - mean) / std`.

    `crop` is "rounded" as torchvision centres it, "truncated" as transformers does, or "none".
    """

    kind: ClassVar[str] = "images"
    height: int
    width: int
    channels: int
    layout: str
    mean: Sequence[float]
    std: Sequence[float]
    float_low: Sequence[float]
    float_high: Sequence[float]
    model_ready: bool
    resize: Sequence[int] | None
    interpolation: str
    antialias: bool = True
    crop: str = "rounded"
    bgr: bool = False

    @property
    def chunk_rows(self) -> int:
        return 32 * int(np.clip(2**15 // (self.height * self.width), 1, 32))

    def items(self, collection: Collection) -> Any:
        items = image_items(collection)
        sample = self.decode(select(items, spread(len(items), 16 if is_encoded(items[0]) else 256)))
        if sample.dtype != np.uint8:
            self._check_not_shrunk(sample)
        return items

    def decode(self, items: Any) -> np.ndarray:
        if isinstance(items, np.ndarray) and items.dtype.kind in "biuf":
            batch = self._fit_arrays(channels_last(items))
        else:
            batch = self._decode_each(items)
        self._check_scale(batch)
        return batch

    def keys(self, batch: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(self.as_bytes(batch))
        return np.frombuffer(b"".join(hashlib.sha256(row).digest()[:8] for row in rows), "<u8")

    def quick_keys(self, items: Any) -> np.ndarray:
        if isinstance(items[0], str | os.PathLike):
            return pd.util.hash_array(np.array([ascii(Path(each).name) for each in items], object))
        return super().quick_keys(items)

    def made_up(self, rng: np.random.RandomState) -> np.ndarray:
        return np.stack(
            [np.asarray(self._in_mode(pattern(rng, self.width, self.height))) for _ in range(8)]
        ).reshape(-1, self.height, self.width, self.channels)

    def files_named_in(self, collection: Collection) -> list[Any]:
        items = image_items(collection)
        return [item.get("path") if isinstance(item, Mapping) else item for item in items]

    def previews(self, batch: np.ndarray) -> list[Image.Image]:
        return _as_pictures(self.as_bytes(batch))

    def as_bytes(self, batch: np.ndarray) -> np.ndarray:
        if batch.dtype == np.uint8:
            return batch
        return np.rint(self._unit(batch) * 255).clip(0, 255).astype(np.uint8)

    def _unit(self, floats: np.ndarray) -> np.ndarray:
        low, high = np.array([self.float_low, self.float_high], np.float32)
        return (floats - low) / (high - low)

    def _decode_each(self, items: Sequence[Any]) -> np.ndarray:
        def decode(item: Any) -> np.ndarray:
            if is_encoded(item):
                return self._fit_image(open_image(item))
            return self._fit_arrays(image_array(item))[0]

        # Pillow releases the GIL, which pays only where pixels outweigh Python's own work.
        large = self.height * self.width >= 64 * 64 or _is_large_file(items[0])
        images = list((_decoding_pool(os.getpid()).map if large else map)(decode, items))
        if len({image.dtype for image in images}) > 1:
            raise AutoEvalError("The data mixes float images with 8-bit ones. Pass one kind.")
        return np.stack(images)

    def _fit_arrays(self, images: np.ndarray) -> np.ndarray:
        shape = (self.height, self.width, self.channels)
        if images.shape[1:] == shape and not self._resizes(self.height, self.width):
            return images
        if images.dtype != np.uint8:
            if self.model_ready:
                raise AutoEvalError(
                    f"The images have the shape {images.shape[1:]} but the reference's have "
                    f"{shape} (height, width, channels). Prepare them as the reference was."
                )
            self._check_scale(images)
            images = self.as_bytes(images)
        return np.stack([self._fit_image(image) for image in _as_pictures(images)])

    def _fit_image(self, image: Image.Image) -> np.ndarray:
        original = image.size
        image = self._in_mode(image)
        if self._resizes(image.height, image.width):
            image = resized(image, self.resize, self.interpolation, self.antialias)
        if image.size != (self.width, self.height):
            if self.crop == "none":
                raise AutoEvalError(
                    f"preprocess makes a {original[0]}x{original[1]} image {image.width}x"
                    f"{image.height}, and others {self.width}x{self.height}. Images must come out "
                    "in one size: give it a crop, or resize both sides."
                )
            image = self._cropped(image)
        return np.asarray(image).reshape(self.height, self.width, self.channels)

    def _resizes(self, height: int, width: int) -> bool:
        if self.resize is None:
            return False
        return list(self.resize) not in ([min(height, width)], [height, width])

    def _cropped(self, image: Image.Image) -> Image.Image:
        from torchvision.transforms.v2 import functional as v2

        if self.crop == "rounded":
            return v2.center_crop(image, [self.height, self.width])
        top = math.trunc((image.height - self.height) / 2)
        left = math.trunc((image.width - self.width) / 2)
        return v2.crop(image, top, left, self.height, self.width)

    def _in_mode(self, image: Image.Image) -> Image.Image:
        mode = "L" if self.channels == 1 else "RGB"
        return image if image.mode == mode else image.convert(mode)

    def _check_scale(self, batch: np.ndarray) -> None:
        if batch.dtype == np.uint8:
            plain = set(self.float_low) == {0} and set(self.float_high) <= {1, 255}
            if self.model_ready and not plain:
                raise AutoEvalError(
                    f"The images are raw pixels (0-255), but {self._reference_scale}. Normalise "
                    "them alike, or log the reference as raw images with preprocess=."
                )
            return
        # Noise may leave the range pixel by pixel; a wrong scale moves whole lines out of it.
        lines = np.einsum("nhwc->nhc", batch) / batch.shape[2]
        if not np.isfinite(lines).all():
            raise AutoEvalError("The images hold NaN or infinite pixels. Remove or repair them.")
        if self._unit(lines).min() < -0.5 or self._unit(lines).max() > 1.75:
            raise self._scale_error(batch)

    def _check_not_shrunk(self, sample: np.ndarray) -> None:
        """Values of 0-1, read in a much wider scale, would pass for dim images."""
        fills_unit_range = 0 <= sample.min() < 0.1 and 0.9 < sample.max() <= 1
        if fills_unit_range and (min(self.float_low) < -0.2 or max(self.float_high) > 4):
            raise self._scale_error(sample)

    def _scale_error(self, batch: np.ndarray) -> AutoEvalError:
        return AutoEvalError(
            f"The images are in another scale: their values run from {batch.min():.3g} to "
            f"{batch.max():.3g}, but {self._reference_scale}. Scale them as the reference was."
        )

    @property
    def _reference_scale(self) -> str:
        span = f"from {min(self.float_low):.3g} to {max(self.float_high):.3g}"
        if self.model_ready:
            return f"the reference's are model-ready floats {span}"
        return (
            f"the reference's are raw pixels (uint8, or floats {span}) that preprocess normalises"
        )


def resized(
    image: Image.Image, size: Any, interpolation: str = "nearest", antialias: bool = True
) -> Image.Image:
    """One number is the short side, and two are the height and width."""
    from torchvision.transforms import InterpolationMode
    from torchvision.transforms.v2 import functional as v2

    if len(size) == 1 and max(image.size) > 200 * min(image.size):
        raise AutoEvalError(
            f"An image is {image.width}x{image.height}; the limit for its sides is 200:1."
        )
    mode = InterpolationMode(interpolation)
    if antialias:
        return v2.resize(image, size, mode)
    return v2.to_pil_image(v2.resize(v2.pil_to_tensor(image), size, mode, antialias=False))


def image_columns(frame: pd.DataFrame) -> list[Any]:
    return [name for name in frame if looks_like_image(frame[name].iloc[0])]


def image_items(collection: Collection) -> Any:
    items = collection.items
    if isinstance(items, pd.DataFrame):
        names = image_columns(items) or list(
            collection.with_guessed_types().items.select_dtypes(exclude="number")
        )
        if len(names) != 1:
            raise AutoEvalError(
                f"The data needs exactly one column of images (paths, bytes or arrays); it has "
                f"{len(names)} among {listing(items)}."
            )
        if (missing := items[names[0]].isna()).any():
            raise AutoEvalError(f"Row {missing.idxmax()!r} has no image in {names[0]!r}.")
        cells = items[names[0]]
        items = (cells.str.strip() if collection.delimiter else cells).tolist()
        if collection.path and isinstance(items[0], str):
            folder = collection.path.absolute().parent
            if (folder / items[0]).exists():
                items = [os.path.join(folder, item) for item in items]
    elif isinstance(items, np.ndarray) and items.dtype.kind not in "biuf":
        items = items.reshape(len(items), -1)[:, 0].tolist()
    return items


def _as_pictures(images: np.ndarray) -> list[Image.Image]:
    return list(map(Image.fromarray, images[..., 0] if images.shape[3] == 1 else images))


def _is_large_file(item: Any) -> bool:
    return isinstance(item, str) and os.path.isfile(item) and os.path.getsize(item) > 8000


@cache
def _decoding_pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(min(16, os.cpu_count() or 1))
