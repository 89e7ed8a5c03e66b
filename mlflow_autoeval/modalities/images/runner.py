"""Image models: pixels to model input, and the extra views that only images have."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.data.outputs import (
    DESCRIPTOR,
    FEATURES,
    OWN_ROTATION,
    REALIGNED,
    ROTATED,
    TONE,
    RawOutputs,
)
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.modalities.images import realignment
from mlflow_autoeval.modalities.images.descriptor import describe, tone
from mlflow_autoeval.modalities.images.format import ImageFormat
from mlflow_autoeval.modalities.runner import Runner, Setup
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.models.pytorch.devices import best_device
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.task import Task


class ImageRunner(Runner):
    """For any model that takes an array of images."""

    format: ImageFormat
    views = frozenset({DESCRIPTOR, TONE})

    def __init__(self, rows: Rows, model: Model, options: Options) -> None:
        assert isinstance(rows.format, ImageFormat)
        self.format = rows.format
        self.device = best_device(options.device)
        self.on_accelerator = self.device.type != "cpu"
        self._connect(model, self._inputs(self.load(rows.subset(slice(4)).batch())), options)

    def load(self, batch: np.ndarray, setup: Setup | None = None) -> Tensor:
        """Pixels of shape (N, C, H, W), on the device, with 0 for black and 1 for white."""
        tensor = torch.from_numpy(np.require(batch, requirements=["C", "W"])).to(self.device)
        if tensor.dtype == torch.uint8:
            return tensor.permute(0, 3, 1, 2).float().div_(255)
        return standardised(
            tensor.permute(0, 3, 1, 2),
            self.format.float_low,
            np.subtract(self.format.float_high, self.format.float_low),
        )

    def raw_outputs(self, batch: np.ndarray) -> list[RawOutputs]:
        return self._run(self.load(batch))

    def model_views(
        self, inputs: Tensor, setup: Setup, views: frozenset[str]
    ) -> dict[str, np.ndarray]:
        return setup.task.read_outputs(self._run(inputs)).arrays

    def extra_views(
        self, inputs: Tensor, setup: Setup, views: frozenset[str]
    ) -> dict[str, np.ndarray]:
        functions = {DESCRIPTOR: describe, TONE: tone}
        return {view: as_array(functions[view](inputs)) for view in functions if view in views}

    def _connect(self, model: Model, example: Tensor, options: Options) -> None:
        self._predict = model.on_arrays(as_array(example), options)
        self._batch_size = model.input.batch_size or options.batch_size or 32

    def _run(self, pixels: Tensor) -> list[RawOutputs]:
        batches = (as_array(b.contiguous()) for b in self._inputs(pixels).split(self._batch_size))
        return [RawOutputs.of(self._predict(batch), len(batch)) for batch in batches]

    def _inputs(self, pixels: Tensor) -> Tensor:
        inputs = standardised(pixels, self.format.mean, self.format.std)
        inputs = inputs.flip(1) if self.format.bgr else inputs
        if self.format.layout == "NCHW":
            return inputs
        inputs = inputs.permute(0, 2, 3, 1)
        return {"NHWC": inputs, "NHW": inputs[..., 0]}.get(self.format.layout, inputs.flatten(1))


class NetworkRunner(ImageRunner):
    """For a model that can be traced, which also gives features, rotations and realigned scores."""

    has_layers = True

    def __getstate__(self) -> dict[str, Any]:
        self.network.trace(realignment.GROUP_ROWS)  # a worker has no module to trace
        return self.__dict__

    def calibrate(self, batch: np.ndarray, task: Task, *, exact: bool) -> Setup:
        statistics = []
        if REALIGNED in self.views:
            inputs = self._inputs(self.load(batch))
            statistics = realignment.channel_statistics(self.network, inputs)
        may_reduce = task.allows_reduced_precision and not exact
        return Setup(task, may_reduce and self.network.gains_from_reduced_precision(), statistics)

    def model_views(
        self, inputs: Tensor, setup: Setup, views: frozenset[str]
    ) -> dict[str, np.ndarray]:
        quarters = (1, 2, 3) if views & {ROTATED, OWN_ROTATION} else ()
        turns = [
            self.network(self._inputs(pixels), reduced=setup.reduced_precision)
            for pixels in (inputs, *(_turned(inputs, count) for count in quarters))
        ]
        scores, features, rotations = zip(*turns, strict=True)
        arrays = setup.task.read_outputs([RawOutputs(scores[0], len(inputs))]).arrays
        if FEATURES in views:
            arrays[FEATURES] = as_array(features[0])
        if ROTATED in views:
            arrays[ROTATED] = as_array(torch.stack(features, 1))
        if OWN_ROTATION in views:
            arrays[OWN_ROTATION] = as_array(torch.stack(rotations, 1))
        return arrays

    def extra_views(
        self, inputs: Tensor, setup: Setup, views: frozenset[str]
    ) -> dict[str, np.ndarray]:
        arrays = super().extra_views(inputs, setup, views)
        if REALIGNED in views:
            scores = realignment.realigned_scores(
                self.network,
                self._inputs(inputs),
                setup.channel_statistics,
                reduced=setup.reduced_precision,
            )
            # Realigning may overflow where the model itself does not.
            raw = RawOutputs(scores.nan_to_num(0, 0, 0), len(inputs))
            arrays[REALIGNED] = setup.task.read_outputs([raw]).arrays[setup.task.score_view]
        return arrays

    def _connect(self, model: Model, example: Tensor, options: Options) -> None:
        self.network = model.network(example, options)
        _, features, rotation = self.network(example)
        offered = {
            FEATURES: features is not None,
            ROTATED: features is not None,
            OWN_ROTATION: rotation is not None,
            REALIGNED: self.network.convolutions > 0,
        }
        self.views |= {view for view, present in offered.items() if present}

    def _run(self, pixels: Tensor) -> list[RawOutputs]:
        return [RawOutputs(self.network(self._inputs(pixels))[0], len(pixels))]


def standardised(images: Tensor, centre: Any, scale: Any) -> Tensor:
    """(images - centre) / scale for each channel, as a new tensor."""
    # Along whole lines of interleaved channels, the arithmetic vectorises.
    count, channels, height, width = images.shape
    lines = images.permute(0, 2, 3, 1).reshape(count, height, -1)
    centre, scale = (lines.new_tensor(np.tile(values, width)) for values in (centre, scale))
    return (lines - centre).div_(scale).view(count, height, width, channels).permute(0, 3, 1, 2)


def _turned(pixels: Tensor, quarters: int) -> Tensor:
    turned = pixels.rot90(quarters, (2, 3))
    if turned.shape == pixels.shape:
        return turned
    return F.interpolate(turned, pixels.shape[2:], mode="bilinear", antialias=True)
