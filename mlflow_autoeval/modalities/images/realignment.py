"""A second opinion from the model itself, with low-level shift taken out of its early layers.

Each early convolution's channels are given the mean and spread that they have on the reference.
This is what test-time batch normalisation does, but it needs no batch-norm layers.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mlflow_autoeval.models.pytorch.network import TorchNetwork

GROUP_ROWS = 32  # rows that share statistics; fixed, so that batch_size cannot change an estimate
_EARLY_SHARE = 0.8  # later layers carry the class mix, which must not be normalised away


def channel_statistics(network: TorchNetwork, inputs: Tensor) -> list[np.ndarray]:
    """For each early convolution, its channels' means and standard deviations: (2, C)."""
    seen: dict[int, list[Tensor]] = defaultdict(list)

    def record(number: int, output: Tensor) -> Tensor:
        variance, mean = torch.var_mean(output, dim=(0, 2, 3))
        seen[number].append(torch.stack([mean, variance.sqrt()]))
        return output

    early = math.ceil(network.convolutions * _EARLY_SHARE)
    network(inputs, hook=record, hooked=early, group=GROUP_ROWS)
    return [torch.stack(groups).mean(0).cpu().numpy() for groups in seen.values()]


def realigned_scores(
    network: TorchNetwork, inputs: Tensor, statistics: Sequence[np.ndarray], *, reduced: bool
) -> Tensor:
    targets = [torch.tensor(values, device=network.device) for values in statistics]
    # A handful of rows says little about the batch, so their correction is damped.
    strength = min(1.0, len(inputs) / 16)

    def realign(number: int, output: Tensor) -> Tensor:
        mean, deviation = targets[number]
        matched = F.batch_norm(output, None, None, deviation, mean, training=True)
        return matched if strength == 1 else output.lerp(matched, strength)

    # The last group is filled from the first rows, not with copies of its own few.
    filled = torch.cat([inputs, inputs[: -len(inputs) % GROUP_ROWS]])
    heads = network(filled, reduced=reduced, hook=realign, hooked=len(targets), group=GROUP_ROWS)
    return heads[0][: len(inputs)]
