"""Send a traced graph to a worker as it is. Pickling a GraphModule would trace it again."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_aggregate, map_arg


@dataclass(frozen=True)
class _Link:
    node: str


@dataclass(frozen=True)
class Trace:
    """A graph, and the batch size that it takes."""

    graph: GraphModule
    rows: int

    def __reduce__(self) -> tuple[Any, ...]:
        nodes = [
            (
                node.name,
                node.op,
                _portable(node),
                map_arg((node.args, node.kwargs), _link),
                node.meta.get("shape"),
            )
            for node in self.graph.graph.nodes
        ]
        names = (str(node.target) for node in self.graph.graph.find_nodes(op="get_attr"))
        return _rebuilt, (nodes, {name: getattr(self.graph, name) for name in names}, self.rows)


def _link(node: Node) -> Any:
    return _Link(node.name)


def _portable(node: Node) -> Any:
    """Operators such as aten.conv2d.default go by name."""
    return str(node.target) if hasattr(node.target, "overloadpacket") else node.target


def _rebuilt(nodes: list[tuple[Any, ...]], constants: dict[str, Any], rows: int) -> Trace:
    graph = Graph()
    made = dict[str, Node]()
    for name, op, target, arguments, shape in nodes:
        if op == "call_function" and isinstance(target, str):
            target = operator.attrgetter(target)(torch.ops)
        args, kwargs = map_aggregate(
            arguments, lambda a: made[a.node] if isinstance(a, _Link) else a
        )
        made[name] = graph.create_node(op, target, args, kwargs, name)
        made[name].meta["shape"] = shape
    return Trace(GraphModule(constants, graph), rows)
