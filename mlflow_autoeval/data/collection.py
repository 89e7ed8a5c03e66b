"""Rows whose meaning is not yet known, with their ids and side columns."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.cells import guess_types
from mlflow_autoeval.errors import AutoEvalError, listing

FOLDER_COLUMN = "folder"
FILE_COLUMN = "file"
ROW_COLUMN = "row"  # the ids themselves, as our own tables call them


@dataclass(frozen=True)
class Collection:
    """`items` is an array, a DataFrame or a sequence. `side` columns are never features.

    With a `delimiter`, the cells came from a file that has no types, and are all text.
    """

    items: Any
    ids: pd.Index
    side: dict[str, Any] = field(default_factory=dict)
    own_labels: Callable[[], Any] | None = None
    path: Path | None = None
    delimiter: str | None = None
    id_column: str | None = None

    def __len__(self) -> int:
        return len(self.items)

    @property
    def is_frame(self) -> bool:
        return isinstance(self.items, pd.DataFrame)

    @property
    def is_folder(self) -> bool:
        return self.path is not None and isinstance(self.items, list) and FOLDER_COLUMN in self.side

    @property
    def ids_are_positions(self) -> bool:
        return self.id_column is None and self.ids.equals(pd.RangeIndex(len(self)))

    @property
    def first_item(self) -> Any:
        """Of rows that are no table. MLflow wraps each path or text in an array of one."""
        first = self.items[0]
        return first[0] if isinstance(first, np.ndarray) and first.shape == (1,) else first

    @property
    def column_names(self) -> list[Any]:
        return [*(self.items if self.is_frame else ()), *self.side]

    def column(self, name: Any) -> pd.Series:
        """A column or a level of the index, by its name in any letter case."""
        if (found := find_name(name, self.column_names)) is not None:
            values = self.side[found] if found in self.side else self.items[found]
        elif (found := find_name(name, filter(None, self.ids.names))) is not None:
            values = self.ids.get_level_values(found)
        elif name == ROW_COLUMN:
            found = name
            values = self.ids.to_flat_index()
        else:
            raise AutoEvalError(
                f"The data has no column {name!r}. Its columns are: "
                f"{listing(self.column_names, 20) or 'none'}."
            )
        cells = list(values) if np.ndim(values) > 1 else values
        return pd.Series(cells, name=found).reset_index(drop=True)

    def set_aside(self, name: Any) -> "Collection":
        """The same rows, with this column no longer among the model's inputs."""
        found = find_name(name, self.items) if self.is_frame else None
        if found is None:
            return self
        side = self.side | {found: self.items[found]}
        return replace(self, items=self.items.drop(columns=[found]), side=side)

    def with_ids(self, id_column: str | None) -> "Collection":
        if id_column is None or id_column == self.id_column:
            return self
        ids = pd.Index(self.column(id_column))
        return replace(self.set_aside(id_column), ids=ids, id_column=id_column)

    def with_guessed_types(self) -> "Collection":
        if self.delimiter is None:
            return self
        return replace(self, items=guess_types(self.items, self.delimiter), delimiter=None)


def find_name(wanted: Any, names: Iterable[Any]) -> Any:
    """The name that is `wanted`, or else the only one that is spelt nearly so, or else None."""
    names = list(names)
    if exact := [name for name in names if str(name) == str(wanted)]:
        return exact[0]
    near = [name for name in names if loosely(name) == loosely(wanted)]
    return near[0] if len(near) == 1 else None


def loosely(name: Any) -> str:
    """Exports change a header's case, and LightGBM turns its spaces into underscores."""
    return re.sub(r"\s", "_", unicodedata.normalize("NFC", str(name)).strip().casefold())


def select(items: Any, positions: np.ndarray) -> Any:
    if isinstance(items, pd.DataFrame):
        return items.iloc[positions]
    if isinstance(items, np.ndarray):
        return np.asarray(items[positions])
    return [items[position] for position in positions.tolist()]


def spread(count: int, most: int) -> np.ndarray:
    """At most `most` positions, evenly spaced, for a quick look at a large collection."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(int))


def short_digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode(errors="backslashreplace") if isinstance(part, str) else part)
    return digest.hexdigest()[:32]
