"""Run a torch model fast, on any device, in batches of one size."""

import logging
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx import GraphModule
from torch.utils.flop_counter import FlopCounterMode

from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.models.pytorch import tracing
from mlflow_autoeval.models.pytorch.devices import best_device, has_fast_bfloat16
from mlflow_autoeval.models.pytorch.rewrites import Hook, convolutions, optimize
from mlflow_autoeval.models.pytorch.transport import Trace
from mlflow_autoeval.options import Options

_logger = logging.getLogger(__name__)
_COSTLY_FLOPS = 2e7  # a row's; below this, reduced precision saves too little to be worth checking
Heads = tuple[Tensor, Tensor | None, Tensor | None]  # scores, features, own rotation head


class TorchNetwork:
    """The model as a traced graph or, where tracing changes its answers, as it is.

    Graphs have one batch size, and a short batch is padded: that suits any model's reshapes, and
    lets the CPU and GPU libraries reuse their kernels.
    """

    def __init__(
        self, module: nn.Module, example: Tensor, batch_size: int | None, feature_layer: str | None
    ) -> None:
        tracing.reject_training_export(module)
        self.device = example.device
        self._module = module
        self._example = example
        self._feature_layer = feature_layer
        # Sizes that divide a meta-set, so that little is padding. A CPU's must suit its cache.
        budget, most = (9 * 2**17, 32) if self.device.type == "cpu" else (2**23, 96)
        most = most if example.ndim > 2 else 512
        self.batch_size = batch_size or min(
            most, 2 ** int(math.log2(budget / example[0].numel() + 2))
        )
        self._traces: dict[int, Trace | None] = {}
        self._graphs: dict[tuple[int, bool, int], GraphModule] = {}
        traced = self.trace(self.batch_size)
        self.convolutions = len(convolutions(traced.graph)) if traced else 0

    def __call__(
        self,
        inputs: Tensor,
        *,
        reduced: bool = False,
        hook: Hook | None = None,
        hooked: int = 0,
        group: int | None = None,
    ) -> Heads:
        """`group` fixes the batch size, for a hook whose result depends on it."""
        while True:
            try:
                return self._run(inputs, reduced, hook, hooked, group or self.batch_size)
            except torch.OutOfMemoryError:
                if group or self.batch_size == 1:
                    raise
                self.batch_size //= 2
                _logger.info("Out of memory: the batch size is now %d.", self.batch_size)

    def gains_from_reduced_precision(self) -> bool:
        traced = self.trace(self.batch_size)
        if traced is None or not has_fast_bfloat16(self.device):
            return False
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            traced.graph(self._native(_padded(self._example, traced.rows)))
        if counter.get_total_flops() / traced.rows <= _COSTLY_FLOPS:
            return False
        try:
            return not self(self._example, reduced=True)[0].isnan().any()
        except RuntimeError as error:
            _logger.debug("The model does not run in bfloat16: %s", error)
            return False

    def trace(self, rows: int) -> Trace | None:
        if rows not in self._traces:
            self._traces[rows] = self._checked_trace(rows)
        return self._traces[rows]

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the traces, which pickle in every format, and build their own kernels."""
        module = None if self.trace(self.batch_size) else self._module
        return self.__dict__ | {"_graphs": {}, "_module": module}

    def _run(
        self, inputs: Tensor, reduced: bool, hook: Hook | None, hooked: int, rows: int
    ) -> Heads:
        traced = self.trace(rows)
        if traced is None:
            return _in_batches(
                self._untraced, inputs, tracing.fixed_batch_size(self._module) or rows
            )
        reduced = reduced and has_fast_bfloat16(self.device)
        graph = self._graph(traced, reduced, hooked)
        casting = torch.autocast(self.device.type, torch.bfloat16) if reduced else nullcontext()
        with torch.inference_mode(), casting:
            return _in_batches(lambda batch: graph(batch, hook), inputs, traced.rows)

    def _graph(self, traced: Trace, reduced: bool, hooked: int) -> GraphModule:
        key = (traced.rows, reduced, hooked)
        if key not in self._graphs:
            dtype = torch.bfloat16 if reduced else torch.float32
            self._graphs[key] = optimize(traced.graph, self.device, dtype, hooked)
        return self._graphs[key]

    def _checked_trace(self, rows: int) -> Trace | None:
        fixed = tracing.fixed_batch_size(self._module)
        # The check runs on other rows than the trace, to expose values that were baked in.
        unseen = _padded(self._example.flip(0), min(rows, 4))
        expected = self._first_call(unseen, fixed)
        for size in dict.fromkeys([rows if fixed in (None, 1) else fixed, fixed or rows]):
            try:
                example = self._native(_padded(self._example * 0.9 + 0.1, fixed or size))
                traced = Trace(tracing.trace(self._module, example, self._feature_layer), size)
                if fixed == 1:
                    tracing.widen(traced.graph, size)
                graph = self._graph(traced, False, 0)
                with torch.inference_mode():
                    found = _in_batches(lambda batch: graph(batch, None), unseen, size)  # noqa: B023
                if self._agree(found[0], expected):
                    return traced
            except (AutoEvalError, torch.OutOfMemoryError):
                raise
            except Exception as error:  # the model's own code runs here, and may raise anything
                _logger.debug("The model cannot be traced for %d rows: %s", size, error)
            self._graphs.pop((size, False, 0), None)
        _logger.warning("The model cannot be traced, so it runs as it is and gives no features.")
        return None

    def _first_call(self, batch: Tensor, fixed: int | None) -> Tensor:
        try:
            first, second = (
                _in_batches(self._untraced, batch, fixed or len(batch))[0] for _ in "12"
            )
        except (RuntimeError, AssertionError) as error:
            raise AutoEvalError(
                f"The model fails on rows of the shape {tuple(batch.shape[1:])}. Check the image "
                f"size, channels and preprocess. It said: {error}"
            ) from error
        if not self._agree(first, second):
            raise AutoEvalError(
                "The model answers differently each time, as one saved in training mode does. "
                "Call model.eval() and log it again."
            )
        return first

    def _untraced(self, batch: Tensor) -> Heads:
        with tracing.evaluating(self._module):
            scores, rotation = tracing.heads(self._module(self._native(batch)))
        if not isinstance(scores, Tensor) or scores.shape[:1] != batch.shape[:1]:
            found = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
            raise AutoEvalError(
                f"The model is no classifier or regressor: for {len(batch)} rows it gives {found}."
            )
        return scores, None, rotation

    def _native(self, batch: Tensor) -> Tensor:
        """A copy of a batch on the device and in the precision of the user's own weights."""
        weights = (
            value for value in self._module.state_dict().values() if value.is_floating_point()
        )
        like = next(weights, torch.empty(0))
        return batch.to(like.device, like.dtype, copy=True, memory_format=torch.contiguous_format)

    @staticmethod
    def _agree(found: Tensor, expected: Tensor) -> bool:
        tolerance = 2e-3 if expected.element_size() >= 4 else 8e-2
        found, expected = (scores.cpu().float().nan_to_num(0, 0, 0) for scores in (found, expected))
        return bool((found - expected).abs().max() <= tolerance * expected.abs().max())


class ArrayScorer:
    """A torch model that takes its rows' numbers as they are."""

    def __init__(self, module: nn.Module, example: Any, options: Options) -> None:
        self._device = best_device(options.device)
        self._network = TorchNetwork(module, self._tensor(example), options.batch_size, None)

    def __call__(self, batch: Any) -> Tensor:
        return self._network(self._tensor(batch))[0]

    def _tensor(self, batch: Any) -> Tensor:
        return torch.tensor(np.asarray(batch, np.float32), device=self._device)


def _in_batches(run: Callable[[Tensor], Heads], inputs: Tensor, rows: int) -> Heads:
    results = [run(_padded(batch, rows)) for batch in inputs.split(rows)]
    scores, features, rotation = (
        torch.cat(parts)[: len(inputs)] if parts[0] is not None and len(parts[0]) == rows else None
        for parts in zip(*results, strict=True)
    )
    assert scores is not None
    return scores, features, rotation


def _padded(batch: Tensor, rows: int) -> Tensor:
    if len(batch) == rows:
        return batch
    return batch[torch.arange(rows, device=batch.device) % len(batch)]
