"""Dataclasses as named arrays or as JSON, rebuilt from their fields' types. Nothing is pickled."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from itertools import count, takewhile
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

Arrays = dict[str, np.ndarray]


def to_arrays(value: Any, name: str) -> Arrays:
    """A part's name is its path, as in "dal/state/folds/0/prior". None is left out."""
    if value is None:
        return {}
    if is_dataclass(value):
        parts: Any = {field.name: getattr(value, field.name) for field in fields(value)}.items()
    elif isinstance(value, tuple):
        parts = enumerate(value)
    else:
        return {name: np.asarray(value)}
    return {k: v for key, part in parts for k, v in to_arrays(part, f"{name}/{key}").items()}


def from_arrays(kind: Any, arrays: Mapping[str, np.ndarray], name: str) -> Any:
    """`kind` is an array, a number, a dataclass, a tuple of one of these, or an optional one."""

    def has(path: str) -> bool:
        return path in arrays or any(key.startswith(f"{path}/") for key in arrays)

    if get_origin(kind) is UnionType:
        return from_arrays(_required(kind), arrays, name) if has(name) else None
    if get_origin(kind) is tuple:
        paths = takewhile(has, (f"{name}/{number}" for number in count()))
        return tuple(from_arrays(get_args(kind)[0], arrays, path) for path in paths)
    if is_dataclass(kind):
        parts = _field_types(kind).items()
        return kind(**{key: from_arrays(part, arrays, f"{name}/{key}") for key, part in parts})  # type: ignore[operator]
    return arrays[name] if kind is np.ndarray else kind(arrays[name].item())


def from_json(kind: Any, stored: Any) -> Any:
    """Undo `dataclasses.asdict`. A field that is absent keeps its default."""
    kind = _required(kind)
    if stored is None or not is_dataclass(kind):
        return stored
    types = _field_types(kind)
    return kind(**{key: from_json(types[key], value) for key, value in stored.items()})  # type: ignore[operator]


def _field_types(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _required(kind: Any) -> Any:
    if get_origin(kind) is not UnionType:
        return kind
    return next(each for each in get_args(kind) if each is not NoneType)
