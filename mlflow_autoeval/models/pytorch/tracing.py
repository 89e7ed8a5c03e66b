"""Eager, pt2 and TorchScript models, recorded alike as one graph of aten operators.

Hooks never fire in pt2 or TorchScript. A graph shows the features in every format, and can be
rewritten for speed without touching the user's model.
"""

import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx

from mlflow_autoeval.data.outputs import find_scores
from mlflow_autoeval.errors import AutoEvalError, listing

_WEIGHTED = ("linear", "addmm", "mm", "matmul", "conv1d", "conv2d", "convolution", "_convolution")
_RESHAPES = ("view", "reshape", "expand")


def operator_name(node: Node) -> str:
    """ "conv2d" for aten.conv2d.default."""
    return node.target.__name__.partition(".")[0] if callable(node.target) else ""


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode for a while. `.eval()` is refused by pt2 models, and cannot be undone."""
    training = [part for part in module.modules() if getattr(part, "training", False)]
    try:
        for part in training:
            part.training = False
        with torch.no_grad():
            yield
    finally:
        for part in training:
            part.training = True


def reject_training_export(module: nn.Module) -> None:
    """Checked before any call, since a call would move the model's batch-norm statistics."""
    for node in module.graph.nodes if isinstance(module, GraphModule) else ():
        name = operator_name(node)
        args = node.args
        dropping = "dropout" in name and len(args) == 3 and args[1] and args[2]
        if dropping or (name == "batch_norm" and args[3] is not None and args[5]):
            raise AutoEvalError(
                f"The model was exported in training mode (its {name} is active), so its outputs "
                "are not those of inference. Call model.eval() and log it again."
            )


def fixed_batch_size(module: nn.Module) -> int | None:
    """The one batch size that a pt2 model accepts, as when its example had a single row."""
    if not isinstance(module, GraphModule):
        return None
    example = module.graph.find_nodes(op="placeholder")[0].meta.get("val")
    return example.shape[0] if example is not None and isinstance(example.shape[0], int) else None


def heads(output: Any) -> tuple[Any, Tensor | None]:
    """The class scores, and another output of four columns that may be a rotation head."""
    scores = find_scores(output)
    parts = output.values() if isinstance(output, Mapping) else output
    others = [part for part in parts if part is not scores] if output is not scores else []
    fours = (part for part in others if isinstance(part, Tensor) and part.shape[1:] == (4,))
    return scores, next(fours, None)


def trace(module: nn.Module, example: Tensor, feature_layer: str | None) -> GraphModule:
    """A graph for the example's batch size, giving (scores, features, rotation head)."""
    with evaluating(module), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        graph = make_fx(lambda batch: heads(module(batch)), pre_dispatch=True)(example)
    for node in graph.graph.nodes:
        node.meta = {"shape": getattr(node.meta.get("val"), "shape", None)}
    output: Any = graph.graph.output_node()
    scores, rotation = output.args[0]
    layer = _named_layer(graph, module, feature_layer) if feature_layer else _last_layer(scores)
    features = None
    if layer is not None:
        source = layer.args[1 if operator_name(layer) == "addmm" else 0]
        with graph.graph.inserting_before(layer):
            features = graph.graph.call_function(pooled, (source,))
    output.args = ((scores, features, rotation),)
    graph.graph.set_codegen(torch.fx.graph.CodeGen())
    graph.graph.find_nodes(op="placeholder")[0].target = "batch"
    graph.recompile()
    return graph


def widen(graph: GraphModule, rows: int) -> None:
    """Make a graph traced on one row take `rows`. This is a guess, to be checked by running it."""
    for node in graph.graph.nodes:
        if operator_name(node) in _RESHAPES and node.args[1][0] == 1:
            constant = node.args[0].op == "get_attr"
            if not constant or operator_name(node) == "expand":
                node.update_arg(1, [rows, *node.args[1][1:]])
    graph.recompile()


def pooled(activations: Tensor) -> Tensor:
    """One vector for each row: the mean over positions or tokens."""
    values = activations.to(torch.float32, copy=True)
    if values.ndim == 4:
        return values.mean((2, 3))
    return values.mean(1) if values.ndim == 3 else values


def _last_layer(scores: Node) -> Node | None:
    waiting = deque([scores])
    seen = {scores}
    while waiting:
        node = waiting.popleft()
        if operator_name(node) in _WEIGHTED:
            return node
        waiting.extend(parent for parent in node.all_input_nodes if parent not in seen)
        seen.update(node.all_input_nodes)
    return None


def _named_layer(graph: GraphModule, module: nn.Module, name: str) -> Node:
    weights = dict(module.named_parameters())
    wanted = {weight.data_ptr() for key, weight in weights.items() if key.startswith(f"{name}.")}
    for node in graph.graph.nodes:
        constants = (parent for parent in node.all_input_nodes if parent.op == "get_attr")
        if any(getattr(graph, str(parent.target)).data_ptr() in wanted for parent in constants):
            return node
    layers = dict.fromkeys(key.rpartition(".")[0] for key in reversed(weights))
    raise AutoEvalError(
        f"feature_layer {name!r} is no layer with weights. From the last: {listing(layers, 12)}."
    )
