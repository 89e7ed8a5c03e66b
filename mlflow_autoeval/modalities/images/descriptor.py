"""What an image shows, described without the model."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_DIRECTIONS = 8


def describe(pixels: Tensor) -> Tensor:
    """Edge directions at two scales, and a thumbnail. The coarse parts survive noise and blur."""
    fine = pixels
    if pixels.shape[2:] != (32, 32):
        fine = F.interpolate(pixels, (32, 32), mode="bilinear", antialias=True)
    fine = fine.contiguous()
    coarse = _pooled(fine, 12, reach=4.5)
    thumbnail = _pooled(fine, 7, reach=4.5).flatten(1)
    thumbnail = F.normalize(thumbnail - thumbnail.mean(1, keepdim=True), eps=1e-3)
    return torch.cat([_edge_histograms(fine, 6), _edge_histograms(coarse, 5), thumbnail], 1)


def tone(pixels: Tensor) -> Tensor:
    """Brightness, contrast, saturation, and detail at two scales."""
    strip = pixels[:, :, :: max(1, pixels.shape[2] // 16)].contiguous()
    brightness = strip.mean((1, 2, 3), keepdim=True)
    contrast = (strip - brightness).abs().mean((1, 2, 3)) + 1e-3
    saturation = (strip - strip.mean(1, keepdim=True)).abs().mean((1, 2, 3))
    detail = [(strip - strip.roll(step, 3)).abs().mean((1, 2, 3)) / contrast for step in (1, 3)]
    return torch.stack([brightness.flatten(), contrast.log(), saturation / contrast, *detail], 1)


def _pooled(planes: Tensor, cells: int, reach: float) -> Tensor:
    """Means under a grid of overlapping triangular windows."""
    side = planes.shape[-1]
    positions = torch.arange(side, device=planes.device) + 0.5
    centres = (torch.arange(cells, device=planes.device) + 0.5) * side / cells
    windows = F.normalize((reach - (positions - centres[:, None]).abs()).clamp(0), p=1)
    return windows @ planes @ windows.T


def _edge_histograms(images: Tensor, cells: int) -> Tensor:
    right = images.diff(dim=3)
    down = images.diff(dim=2)
    dx = right[:, :, 1:] + right[:, :, :-1]
    dy = down[..., 1:] + down[..., :-1]
    # The structure tensor sums over channels and ignores an edge's sign.
    cosine = (dx * dx - dy * dy).sum(1, True)
    sine = 2 * (dx * dy).sum(1, True)
    strength = (torch.hypot(cosine, sine).sqrt() - 1e-4).clamp(0)
    position = (torch.atan2(sine, cosine) + math.pi) * (_DIRECTIONS / (2 * math.pi))
    lower = position.long()
    upper_share = strength * position.frac()
    votes = strength.new_zeros(len(images), _DIRECTIONS, *strength.shape[2:])
    votes.scatter_(1, lower % _DIRECTIONS, strength - upper_share)
    votes.scatter_(1, (lower + 1) % _DIRECTIONS, upper_share)
    return F.normalize(_pooled(votes, cells, reach=1.1 * votes.shape[-1] / cells).flatten(1).sqrt())
