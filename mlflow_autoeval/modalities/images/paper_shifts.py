"""Deng and Zheng's shifts. Magnitudes are drawn for each image, so severity plays no part."""

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as v2

from mlflow_autoeval.modalities.images import ops
from mlflow_autoeval.modalities.shift import Draw, Shift, keeping_targets


def _factors(x: Tensor, draw: Draw, low: float, high: float, by_channel: float = 0) -> Tensor:
    factors = draw.per_row.uniform(low, high, x.shape[:2])
    separate = draw.per_row.random((len(x), 1)) < by_channel
    return ops.per_image(x, np.where(separate, factors, factors[:, :1]))


def _half_of(x: Tensor, changed: Tensor, draw: Draw) -> Tensor:
    return torch.where(ops.per_image(x, draw.per_row.random(len(x))) < 0.5, changed, x)


def _autocontrast(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return v2.autocontrast(x)


def _multiply(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return (x * _factors(x, draw, 0.1, 1.9, by_channel=0.2)).clamp_(0, 1)


def _enhance_colour(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return v2.rgb_to_grayscale(x).expand_as(x).lerp(x, _factors(x, draw, 0, 3)).clamp_(0, 1)


def _solarise(x: Tensor, severity: float, draw: Draw) -> Tensor:
    threshold = _factors(x, draw, 32 / 255, 128 / 255)
    return _half_of(x, torch.where(x >= threshold, 1 - x, x), draw)


def _linear_contrast(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return (0.5 + (x - 0.5) * _factors(x, draw, 0.5, 2, by_channel=0.5)).clamp_(0, 1)


def _affine(x: Tensor, severity: float, draw: Draw) -> Tensor:
    uniform = draw.per_row.uniform
    zoom = uniform(0.8, 1.2, (len(x), 2))
    move = uniform(-0.2, 0.2, (len(x), 2))
    return _half_of(x, ops.warped(x, degrees=uniform(-30, 30, len(x)), zoom=zoom, move=move), draw)


def _sharpen(x: Tensor, severity: float, draw: Draw) -> Tensor:
    sharp = ops.filtered(x, [[-1, -1, -1], [-1, 9, -1], [-1, -1, -1]])
    return x.lerp(sharp, _factors(x, draw, 0.1, 1)).clamp_(0, 1)


def _replace_background(x: Tensor, severity: float, draw: Draw) -> Tensor:
    for _ in range(2):
        x = ops.warped(x, degrees=draw.per_row.uniform(-15, 15, len(x)))
    patches = ops.background_patches(x, draw)
    merged = torch.where(v2.rgb_to_grayscale(x) > 0.5, 1 - patches, patches)
    return merged / merged.amax((1, 2, 3), keepdim=True).clamp(1e-6)


CIFAR_SHIFTS: dict[str, Shift] = {
    "paper autocontrast": keeping_targets(_autocontrast),
    "paper multiply": keeping_targets(_multiply),
    "paper colour": keeping_targets(_enhance_colour),
    "paper solarise": keeping_targets(_solarise),
    "paper contrast": keeping_targets(_linear_contrast),
    "paper affine": keeping_targets(_affine),
    "paper sharpen": keeping_targets(_sharpen),
}
DIGIT_SHIFTS: dict[str, Shift] = {"paper background": keeping_targets(_replace_background)}
