"""Image models: pixels to model input, and the extra views that only images have."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mlflow_autoeval.classifiers import realignment
from mlflow_autoeval.classifiers.classifier import Classifier, Setup
from mlflow_autoeval.classifiers.descriptor import describe, tone
from mlflow_autoeval.classifiers.outputs import (
    DESCRIPTOR,
    FEATURES,
    LOG_PROBS,
    OWN_ROTATION,
    REALIGNED,
    ROTATED,
    TONE,
    Outputs,
)
from mlflow_autoeval.classifiers.scores import Answer, ScoreReading, score_matrix
from mlflow_autoeval.classifiers.torch_network import Heads, TorchNetwork, best_device
from mlflow_autoeval.data.image_format import ImageFormat
from mlflow_autoeval.options import Options


class ImageClassifier(Classifier):
    """Any model that takes an array of images and gives class scores."""

    format: ImageFormat

    def __init__(
        self, input_format: ImageFormat, predict: Callable[[Any], Any], options: Options
    ) -> None:
        super().__init__(input_format, predict)
        self.views = frozenset({DESCRIPTOR, TONE})
        self.device = best_device(options.device)
        self.on_accelerator = self.device.type != "cpu"
        self._batch_size = options.batch_size or 32

    def load(self, batch: np.ndarray, setup: Setup | None = None) -> Tensor:
        """Pixels of shape (N, C, H, W), on the device, with 0 for black and 1 for white."""
        tensor = torch.from_numpy(np.require(batch, requirements=["C", "W"])).to(self.device)
        if tensor.dtype == torch.uint8:
            return tensor.permute(0, 3, 1, 2).float().div_(255)
        return self._standardised(
            tensor.permute(0, 3, 1, 2),
            self.format.float_low,
            np.subtract(self.format.float_high, self.format.float_low),
        )

    def answer(self, batch: np.ndarray) -> Answer:
        return self._answer(self.load(batch))

    def _answer(self, pixels: Tensor) -> Answer:
        batches = self._inputs(pixels).split(self._batch_size)
        return Answer.join(
            [Answer.of(self._predict(b.contiguous().cpu().numpy()), len(b)) for b in batches]
        )

    def observe(self, loaded: Tensor, setup: Setup, views: frozenset[str]) -> Outputs:
        arrays = self._model_views(loaded, setup, views)
        for view, compute in ((DESCRIPTOR, describe), (TONE, tone)):
            if view in views:
                arrays[view] = _numpy(compute(loaded))
        return Outputs(arrays)

    def _model_views(self, pixels: Tensor, setup: Setup, views: frozenset[str]) -> dict[str, Any]:
        if LOG_PROBS not in views:
            return {}
        return setup.read(self._answer(pixels))

    def _inputs(self, pixels: Tensor) -> Tensor:
        inputs = self._standardised(pixels, self.format.mean, self.format.std)
        inputs = inputs.flip(1) if self.format.bgr else inputs
        if self.format.layout == "NCHW":
            return inputs
        inputs = inputs.permute(0, 2, 3, 1)
        return {"NHWC": inputs, "NHW": inputs[..., 0]}.get(self.format.layout, inputs.flatten(1))

    def _standardised(self, images: Tensor, centre: Any, scale: Any) -> Tensor:
        """(images - centre) / scale for each channel, as a new tensor."""
        # Along whole lines of interleaved channels, the arithmetic vectorises.
        count, channels, height, width = images.shape
        lines = images.permute(0, 2, 3, 1).reshape(count, height, -1)
        centre, scale = (lines.new_tensor(np.tile(values, width)) for values in (centre, scale))
        return (lines - centre).div_(scale).view(count, height, width, channels).permute(0, 3, 1, 2)


class TorchImageClassifier(ImageClassifier):
    """A torch model, which can also give features, rotations and a realigned opinion."""

    def __init__(
        self, input_format: ImageFormat, module: nn.Module, options: Options, example: np.ndarray
    ) -> None:
        super().__init__(input_format, None, options)  # type: ignore[arg-type]
        inputs = self._inputs(self.load(example))
        self.network = TorchNetwork(module, inputs, options.batch_size, options.feature_layer)
        _, features, rotation = self.network(inputs)
        offered = {
            FEATURES: features is not None,
            ROTATED: features is not None,
            OWN_ROTATION: rotation is not None,
            REALIGNED: self.network.convolutions > 0,
        }
        self.views |= {view for view, present in offered.items() if present}

    def __getstate__(self) -> dict[str, Any]:
        self.network.trace(realignment.GROUP_ROWS)  # a worker has no module to trace
        return self.__dict__

    def _answer(self, pixels: Tensor) -> Answer:
        return Answer(score_matrix(self.network(self._inputs(pixels))[0], len(pixels)))

    def calibrate(self, batch: np.ndarray, reading: ScoreReading, *, exact: bool) -> Setup:
        statistics = []
        if REALIGNED in self.views:
            statistics = realignment.channel_statistics(
                self.network, self._inputs(self.load(batch))
            )
        return Setup(reading, not exact and self.network.gains_from_reduced_precision(), statistics)

    def _model_views(self, pixels: Tensor, setup: Setup, views: frozenset[str]) -> dict[str, Any]:
        def run(images: Tensor) -> Heads:
            return self.network(self._inputs(images), reduced=setup.reduced_precision)

        def read(scores: Tensor) -> dict[str, np.ndarray]:
            return setup.read(Answer(score_matrix(scores, len(pixels))))

        arrays: dict[str, np.ndarray] = {}
        if LOG_PROBS in views:
            turns = [run(pixels)]
            arrays |= read(turns[0][0])
            if FEATURES in views:
                arrays[FEATURES] = _numpy(turns[0][1])
            if views & {ROTATED, OWN_ROTATION}:
                turns += [run(_turned(pixels, quarters)) for quarters in (1, 2, 3)]
            for view, head in ((ROTATED, 1), (OWN_ROTATION, 2)):
                if view in views:
                    arrays[view] = np.stack([_numpy(heads[head]) for heads in turns], axis=1)
        if REALIGNED in views:
            scores = realignment.realigned_scores(
                self.network,
                self._inputs(pixels),
                setup.channel_statistics,
                reduced=setup.reduced_precision,
            )
            # Realigning may overflow where the model itself does not.
            arrays[REALIGNED] = read(scores.nan_to_num(0, 0, 0))[LOG_PROBS]
        return arrays


def _turned(pixels: Tensor, quarters: int) -> Tensor:
    turned = pixels.rot90(quarters, (2, 3))
    if turned.shape == pixels.shape:
        return turned
    return F.interpolate(turned, pixels.shape[2:], mode="bilinear", antialias=True)


def _numpy(tensor: Any) -> np.ndarray:
    return tensor.float().cpu().numpy()
