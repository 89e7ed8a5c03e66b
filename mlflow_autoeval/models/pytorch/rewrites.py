"""Rewrites that make a traced graph fast. They work on a copy and share no tensor they change."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Node
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_weights

from mlflow_autoeval.models.pytorch.tracing import operator_name

Hook = Callable[[int, Tensor], Tensor]  # gets a convolution's number and output, gives an output


class Convolution(nn.Module):
    """A convolution with its batch norm, and any sum and ReLU after it, as one call."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, geometry: list[Any], dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.weight = weight.detach().to(dtype, memory_format=torch.channels_last)
        self.bias = None if bias is None else bias.detach().to(dtype)
        self.stride, self.padding, self.dilation, self.groups = geometry
        self.relu = False
        self._packed: Tensor | None = None

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        x = x.to(self.weight.dtype)
        if x.is_cpu and torch.backends.mkldnn.is_available():
            return self._on_onednn(x.contiguous(memory_format=torch.channels_last), addend)
        y = F.conv2d(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )
        y = y if addend is None else y.add_(addend)
        return y.relu_() if self.relu else y

    def _on_onednn(self, x: Tensor, addend: Tensor | None) -> Tensor:
        """The fused kernels that torch.compile emits. They are private, and need no compiler."""
        geometry = (self.padding, self.stride, self.dilation, self.groups)
        if self._packed is None:
            pack = torch.ops.mkldnn._reorder_convolution_weight
            self._packed = pack(self.weight, *geometry, list(x.shape))
        kernel = torch.ops.mkldnn._convolution_pointwise
        weights = (self._packed, self.bias)
        if addend is None:
            return kernel.default(x, *weights, *geometry, "relu" if self.relu else "none", [], None)
        addend = addend.to(x.dtype).contiguous(memory_format=torch.channels_last)
        after = "relu" if self.relu else None
        return kernel.binary(x, addend, *weights, *geometry, "add", None, after, [], None)


def optimize(
    traced: GraphModule, device: torch.device, dtype: torch.dtype, hooked: int = 0
) -> GraphModule:
    """A fast copy, called as `graph(batch, hook)`. The hook sees the first convolutions."""
    graph = GraphModule(traced, copy.deepcopy(traced.graph))
    with graph.graph.inserting_after(graph.graph.find_nodes(op="placeholder")[0]):
        hook = graph.graph.placeholder("hook")
    for node in graph.graph.nodes:
        _make_portable(graph, node, device)
    for number, node in enumerate(convolutions(graph)):
        _fuse(graph, node, dtype, (hook, number) if number < hooked else None)
    layers = [node for node in graph.graph.nodes if operator_name(node) == "linear"]
    for node in layers:
        # The last layer stays in single precision, or close scores would tie.
        if node is layers[-1]:
            node.target = _precise_linear
        elif node.args[1].op == "get_attr" and len(node.args[1].users) == 1:
            setattr(graph, node.args[1].target, _constant(graph, node.args[1]).to(dtype))
    graph.recompile()
    return graph


def convolutions(graph: GraphModule) -> list[Node]:
    """The plain 2-D convolutions with constant weights, in the order that they run."""
    return [node for node in graph.graph.nodes if _geometry(graph, node)]


def _make_portable(graph: GraphModule, node: Node, device: torch.device) -> None:
    """Leave no trace of the device, memory layout or half precision that the model came in."""
    if node.op == "get_attr" and isinstance(value := _constant(graph, node), Tensor):
        delattr(graph, str(node.target))
        dtype = torch.float32 if value.is_floating_point() else value.dtype
        setattr(graph, str(node.target), value.detach().to(device, dtype))
    if operator_name(node) == "view" and isinstance(node.args[1], list | tuple):
        node.target = torch.ops.aten.reshape.default
    if operator_name(node) == "_assert_tensor_metadata":
        graph.graph.erase_node(node)
    elif "device" in node.kwargs:
        node.update_kwarg("device", device)


def _geometry(graph: GraphModule, node: Node) -> list[Any] | None:
    if operator_name(node) == "conv2d":
        given = list(node.args[3:])
        geometry = given + [[1, 1], [0, 0], [1, 1], 1][len(given) :]
    elif operator_name(node) == "_convolution" and not node.args[6]:  # as torch.jit.trace has it
        geometry = [*node.args[3:6], node.args[8]]
    else:
        return None
    if not _all_constant(node.args[1:3]) or isinstance(geometry[1], str):
        return None
    return geometry if _constant(graph, node.args[1]).ndim == 4 else None


def _fuse(
    graph: GraphModule, node: Node, dtype: torch.dtype, hook: tuple[Node, int] | None
) -> None:
    weight, bias = (_constant(graph, argument) for argument in (*node.args, None)[1:3])
    chain = [node]
    inputs = [node.args[0]]
    norm: Any = _only_user(node, "batch_norm")
    if norm and _all_constant(norm.args[1:5]) and not norm.args[5]:
        scale, shift, mean, variance = (_constant(graph, argument) for argument in norm.args[1:5])
        weight, bias = fuse_conv_bn_weights(
            weight, bias, mean, variance, norm.args[7], scale, shift
        )
        chain.append(norm)
    layer = Convolution(weight, bias, _geometry(graph, node) or [], dtype)
    if hook is None:
        total = _only_user(chain[-1], "add", "add_")
        if total and (addend := _same_shaped_addend(total, chain[-1])):
            chain.append(total)
            inputs.append(addend)
        if relu := _only_user(chain[-1], "relu", "relu_"):
            chain.append(relu)
            layer.relu = True
    graph.add_submodule(f"fused_{node.name}", layer)
    with graph.graph.inserting_before(chain[-1]):
        fused = graph.graph.call_module(f"fused_{node.name}", tuple(inputs))
        if hook is not None:
            fused = graph.graph.call_method("__call__", (*hook, fused))
    chain[-1].replace_all_uses_with(fused)
    for replaced in reversed(chain):
        graph.graph.erase_node(replaced)


def _same_shaped_addend(total: Node, convolved: Node) -> Node | None:
    others = [parent for parent in total.all_input_nodes if parent is not convolved]
    if len(others) != 1 or len(total.args) != 2 or total.kwargs:
        return None
    shapes = [n.meta.get("shape") for n in (convolved, others[0])]
    return others[0] if shapes[0] is not None and shapes[0] == shapes[1] else None


def _only_user(node: Node, *names: str) -> Node | None:
    users = list(node.users)
    return users[0] if len(users) == 1 and operator_name(users[0]) in names else None


def _all_constant(arguments: Any) -> bool:
    return all(argument is None or argument.op == "get_attr" for argument in arguments)


def _constant(graph: GraphModule, node: Any) -> Any:
    return None if node is None else getattr(graph, node.target)


def _precise_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
        return F.linear(x.float(), weight, bias)
