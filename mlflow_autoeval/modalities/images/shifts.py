"""The wide recipe's image shifts. A set has one severity and direction for each."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.v2 import functional as v2

from mlflow_autoeval.modalities.images import ops
from mlflow_autoeval.modalities.shift import Draw, InputChange, Shift, keeping_targets

SHIFTS: dict[str, Shift] = {}


def _shift(change: InputChange) -> InputChange:
    SHIFTS[change.__name__] = keeping_targets(lambda *arguments: change(*arguments).clamp(0, 1))
    return change


def _fill(draw: Draw) -> str:
    return str(draw.per_set.choice(("zeros", "border", "reflection")))


def _around_zero(x: Tensor, draw: Draw, *shape: int) -> np.ndarray:
    """Values in [-1, 1] for each image: all to one side, as from a knocked camera, or scattered."""
    lean = draw.per_set.uniform(-1, 1, shape) * draw.per_set.integers(2)
    return lean + (1 - abs(lean)) * draw.per_row.uniform(-1, 1, (len(x), *shape))


@_shift
def autocontrast(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return x.lerp(v2.autocontrast(x), min(1.0, 2 * severity))


@_shift
def brightness(x: Tensor, severity: float, draw: Draw) -> Tensor:
    amount = draw.sign() * severity
    return x + 0.6 * amount if draw.per_set.random() < 0.5 else x * 6**amount


@_shift
def contrast(x: Tensor, severity: float, draw: Draw) -> Tensor:
    factor = 0.06**severity if draw.per_set.random() < 0.7 else 4**severity
    return x * factor + x.mean((1, 2, 3), keepdim=True) * (1 - factor)


@_shift
def colour(x: Tensor, severity: float, draw: Draw) -> Tensor:
    saturation = 1 - min(1.0, 1.5 * severity) if draw.sign() < 0 else 1 + 4 * severity
    cast = x.new_tensor(1 + draw.per_set.normal(0, 0.2 * severity, (x.shape[1], 1, 1)))
    return v2.rgb_to_grayscale(x).expand_as(x).lerp(x, saturation) * cast


@_shift
def hue(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return x.lerp(x.roll(draw.sign(), 1), severity)


@_shift
def gamma(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return v2.adjust_gamma(x, 4 ** (draw.sign() * severity))


@_shift
def sharpness(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return x + 5 * severity * (x - ops.blurred(x, ops.pixel_scale(x)))


@_shift
def posterise(x: Tensor, severity: float, draw: Draw) -> Tensor:
    steps = round(16 ** (1 - severity))
    return (x * steps).round_() / steps


@_shift
def solarise(x: Tensor, severity: float, draw: Draw) -> Tensor:
    threshold = 1 - 0.7 * severity
    return threshold - (x - threshold).abs_()


@_shift
def inversion(x: Tensor, severity: float, draw: Draw) -> Tensor:
    inverted = draw.per_row.random(len(x)) < 1.5 * severity
    return torch.where(ops.per_image(x, inverted).bool(), v2.invert(x), x)


@_shift
def noise(x: Tensor, severity: float, draw: Draw) -> Tensor:
    channels = x.shape[1] if draw.per_set.random() < 0.7 else 1
    cells = None if draw.per_set.random() < 0.7 else max(2, min(x.shape[2:]) // 2)
    return x.add(ops.random_field(x, draw, channels, cells), alpha=0.4 * severity**1.5)


@_shift
def blur(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return ops.blurred(x, (0.3 + 2.7 * severity**1.3) * ops.pixel_scale(x))


@_shift
def downscaling(x: Tensor, severity: float, draw: Draw) -> Tensor:
    factor = 1 + 3.5 * severity**1.3 * ops.pixel_scale(x)
    sides = [max(2, round(side / factor)) for side in x.shape[2:]]
    small = ops.resized(x, sides, smooth=draw.per_set.random() < 0.7)
    return ops.resized(small, x.shape[2:], smooth=draw.per_set.random() < 0.6)


@_shift
def rotation(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return ops.warped(x, degrees=60 * severity * _around_zero(x, draw), fill=_fill(draw))


@_shift
def translation(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return ops.warped(x, move=0.3 * severity * _around_zero(x, draw, 2), fill=_fill(draw))


@_shift
def zoom(x: Tensor, severity: float, draw: Draw) -> Tensor:
    amount = draw.sign() * severity * draw.per_row.uniform(0.7, 1, (len(x), 1))
    return ops.warped(x, zoom=2.3**amount, fill=_fill(draw))


@_shift
def shear(x: Tensor, severity: float, draw: Draw) -> Tensor:
    stretch = 1.7 ** (severity * _around_zero(x, draw, 2))
    slant = 0.7 * severity * _around_zero(x, draw)
    return ops.warped(x, shear=slant, zoom=stretch, fill=_fill(draw))


@_shift
def occlusion(x: Tensor, severity: float, draw: Draw) -> Tensor:
    def band(side: int) -> Tensor:
        centres = x.new_tensor(draw.per_row.uniform(0.1, 0.9, (len(x), 1)))
        return (torch.linspace(0, 1, side, device=x.device) - centres).abs() < 0.4 * severity

    covered = band(x.shape[2])[:, None, :, None] & band(x.shape[3])[:, None, None, :]
    return x.masked_fill(covered, float(draw.per_set.random()))


@_shift
def clutter(x: Tensor, severity: float, draw: Draw) -> Tensor:
    """Other images crowd in from two sides."""
    axis = 3 if draw.per_set.random() < 0.7 else 2
    side = x.shape[axis]
    width = max(1, round(0.3 * severity * side))
    crowded = x.clone()
    for step, start, source in ((1, 0, side // 2), (-1, side - width, side // 2 - width)):
        crowded.narrow(axis, start, width).copy_(x.roll(step, 0).narrow(axis, source, width))
    return crowded


@_shift
def haze(x: Tensor, severity: float, draw: Draw) -> Tensor:
    channels = int(draw.per_set.choice((1, x.shape[1])))
    cells = int(draw.per_set.integers(2, 9))
    veil = 0.5 + 0.3 * ops.random_field(x, draw, channels, cells)
    return x.lerp(veil.expand_as(x), 0.8 * severity)


@_shift
def background(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return (x - min(1.0, 1.3 * severity) * ops.background_patches(x, draw)).abs_()


@_shift
def blending(x: Tensor, severity: float, draw: Draw) -> Tensor:
    return x.lerp(x.roll(1, 0), 0.5 * severity)


@_shift
def random_filter(x: Tensor, severity: float, draw: Draw) -> Tensor:
    side = int(draw.per_set.choice((3, 5)))
    kernel = draw.per_set.normal(0, 1.5 * severity / side, (side, side))
    kernel[side // 2, side // 2] += 1 - severity
    return ops.filtered(x, kernel + (1 - kernel.sum()) / side**2)


@_shift
def thickness(x: Tensor, severity: float, draw: Draw) -> Tensor:
    """Bright strokes grow or shrink."""
    sign = draw.sign()
    reach = 2 * severity * ops.pixel_scale(x)
    radius = int(np.ceil(reach))
    grown = sign * x
    for size in ((2 * radius + 1, 1), (1, 2 * radius + 1)):
        grown = F.max_pool2d(grown, size, 1, (size[0] // 2, size[1] // 2))
    return x.lerp(sign * grown, reach / max(radius, 1))
