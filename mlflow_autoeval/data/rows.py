"""Rows of a known format, read lazily and in an order that depends only on their content."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from PIL import Image

from mlflow_autoeval.data.collection import Collection, select, short_digest
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.options import Options

Batch = Any  # an array or a DataFrame, with an entry for each row


class InputFormat(ABC):
    """What a reference's rows look like. New data is read to match it. Stored as JSON."""

    kind: ClassVar[str]

    @property
    def chunk_rows(self) -> int:
        """How many rows to hold in memory at once."""
        return 50_000

    @abstractmethod
    def items(self, collection: Collection) -> Any:
        """The part of a collection that the model reads, after quick checks on it."""

    def decode(self, items: Any) -> Batch:
        """Some of those items as a batch."""
        return items

    @abstractmethod
    def keys(self, batch: Batch) -> np.ndarray:
        """A 64-bit hash of each row's content."""

    def quick_keys(self, items: Any) -> np.ndarray:
        """Hashes that tell whether rows have changed, at less cost than reading them."""
        return self.keys(self.decode(items))

    def read(self, collection: Collection) -> "Rows":
        return Rows(self, self.items(collection), collection.ids, np.arange(len(collection)))

    def read_new(self, collection: Collection, options: Options) -> "Rows":
        """New data, for a call with these options."""
        return self.for_task(None, options).read(collection)

    def for_task(self, task: Any, options: Options) -> "InputFormat":
        """The format once the task is known, for one whose rows hold predictions."""
        if options.decisions is not None:
            raise AutoEvalError("decisions applies to logged predictions. A model makes its own.")
        return self

    def for_regressor(self, reference: "Rows", id_column: str | None) -> "InputFormat":
        """The format with what a regressor needs of the reference, and nothing of a single row."""
        return self

    def made_up(self, rng: np.random.RandomState) -> Batch | None:
        """A few rows that come from the format alone, on which to see what a model does."""
        return None

    def is_feature(self, column: str) -> bool:
        return False

    def most_moved(self, squared_gaps: np.ndarray) -> str | None:
        """In words, the part of a row whose movement matters most, given each feature's."""
        return None

    def files_named_in(self, collection: Collection) -> Iterable[Any]:
        """The paths that reading these rows would open."""
        return ()

    def storable(self, batch: Batch) -> np.ndarray | pd.DataFrame:
        """As an array of numbers, or as a table in types that Parquet holds."""
        return batch

    def restored(self, stored: Any) -> Batch:
        """Undo `storable`, and the trip through a file."""
        return stored

    def sheet_columns(self, batch: Batch) -> pd.DataFrame:
        """What a person needs to see of each row, to label it in a spreadsheet."""
        return pd.DataFrame(index=range(len(batch)))

    def previews(self, batch: Batch) -> Sequence[str | Image.Image]:
        """Each row for a report."""
        return [str(row) for row in batch]


@dataclass(frozen=True)
class Rows:
    format: InputFormat
    items: Any
    all_ids: pd.Index
    positions: np.ndarray
    decoded: bool = False

    @classmethod
    def of_batch(cls, input_format: InputFormat, batch: Batch) -> "Rows":
        return cls(input_format, batch, pd.RangeIndex(len(batch)), np.arange(len(batch)), True)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def ids(self) -> pd.Index:
        return self.all_ids[self.positions]

    def subset(self, rows: np.ndarray | slice) -> "Rows":
        return replace(self, positions=self.positions[rows])

    def chunks(self) -> Iterator["Rows"]:
        size = self.format.chunk_rows
        return (self.subset(slice(start, start + size)) for start in range(0, len(self), size))

    def detached(self) -> "Rows":
        """The same rows without the rest of their source, small enough to send to a worker."""
        items = select(self.items, self.positions)
        return Rows(self.format, items, self.ids, np.arange(len(self)), self.decoded)

    def digest(self) -> str:
        """Of the rows' content, in whatever order they are."""
        keys = (
            self.format.quick_keys(select(self.items, each.positions)) for each in self.chunks()
        )
        return short_digest([np.sort(np.concatenate(list(keys)))])[:12]

    def batch(self) -> Batch:
        items = select(self.items, self.positions)
        return items if self.decoded else self.format.decode(items)


def content_order(keys: np.ndarray) -> np.ndarray:
    """A shuffle of the rows that is the same whatever order they came in.

    Copies of a row are scattered, so any prefix is a fair sample even with many blank frames.
    """
    copy_number = pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy(np.uint64)
    return np.argsort(pd.util.hash_array(keys + copy_number * np.uint64(0x9E3779B97F4A7C15)))
