"""Batched building blocks for image shifts. Pixels are (N, C, H, W) floats in [0, 1]."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as v2

from mlflow_autoeval.modalities.shift import Draw


def per_image(x: Tensor, values: Any) -> Tensor:
    """Values of shape (N,) or (N, C), ready to broadcast over pixels."""
    return x.new_tensor(values).reshape(len(x), -1, 1, 1)


def pixel_scale(x: Tensor) -> float:
    """How much wider a filter must be here than at 32 px to do about as much harm."""
    return (min(x.shape[2:]) / 32) ** 0.7


def resized(x: Tensor, size: Any, *, smooth: bool = True) -> Tensor:
    mode = InterpolationMode.BILINEAR if smooth else InterpolationMode.NEAREST_EXACT
    return v2.resize(x, list(size), mode, antialias=size[0] < x.shape[2])


def filtered(x: Tensor, kernel: Any) -> Tensor:
    """Each channel convolved with one 2-D kernel of odd sides."""
    weights = x.new_tensor(kernel)
    tall, wide = (side // 2 for side in weights.shape)
    padded = F.pad(x, (wide, wide, tall, tall), mode="replicate")
    return F.conv2d(padded, weights.expand(x.shape[1], 1, -1, -1), groups=x.shape[1])


def blurred(x: Tensor, sigma: float) -> Tensor:
    """Down and then across, which at 224 px is ten times faster than both at once."""
    radius = min(math.ceil(3 * sigma), min(x.shape[2:]) - 1)
    for size in ([1, 2 * radius + 1], [2 * radius + 1, 1]):
        x = v2.gaussian_blur(x, size, [sigma, sigma])
    return x


def random_field(x: Tensor, draw: Draw, channels: int, cells: int | None = None) -> Tensor:
    """Gaussian noise for each pixel, or smooth noise with `cells` across the image."""
    generator = torch.Generator(x.device).manual_seed(int(draw.per_row.integers(2**63)))
    sides = x.shape[2:] if cells is None else (cells, cells)
    field = torch.randn(len(x), channels, *sides, generator=generator, device=x.device)
    return field if cells is None else resized(field, x.shape[2:])


def warped(
    x: Tensor,
    *,
    degrees: Any = 0,
    zoom: Any = 1,
    move: Any = 0,
    shear: Any = 0,
    fill: str = "zeros",
) -> Tensor:
    """An affine map for each image. `zoom` and `move` (in image sides) broadcast to (N, 2)."""
    angle = np.broadcast_to(np.radians(degrees), len(x))
    cos = np.cos(angle)
    sin = np.sin(angle)
    aspect = x.shape[2] / x.shape[3]
    linear = np.array([[cos, (shear - sin) * aspect], [sin / aspect, cos]]).transpose(2, 0, 1)
    linear = linear / np.broadcast_to(zoom, (len(x), 2))[:, None]
    offset = -2 * np.broadcast_to(move, (len(x), 2))[..., None]
    grid = F.affine_grid(x.new_tensor(np.dstack([linear, offset])), list(x.shape), False)
    return F.grid_sample(x, grid, padding_mode=fill, align_corners=False)


def background_patches(x: Tensor, draw: Draw) -> Tensor:
    """A crop for each image from one photo, or a generated texture where there are no photos."""
    if draw.assets is None:
        channels = x.shape[1]
        finest = int(draw.per_set.choice((4, 8, 16, 32)))
        colour = per_image(x, draw.per_row.uniform(0.1, 0.9, (len(x), channels)))
        tint = 0.08 * random_field(x, draw, channels, 3)
        grain = draw.per_set.uniform(0.03, 0.15) * random_field(x, draw, 1, finest)
        return (colour + tint + grain + 0.15 * random_field(x, draw, 1, 4)).clamp_(0, 1)
    photo = x.new_tensor(draw.per_set.choice(draw.assets)).permute(2, 0, 1) / 255
    corners = draw.per_row.integers(0, np.array(photo.shape[1:]) - 31, (len(x), 2))
    crops = torch.stack([photo[:, top : top + 32, left : left + 32] for top, left in corners])
    return resized(v2.rgb_to_grayscale(crops) if x.shape[1] == 1 else crops, x.shape[2:])
