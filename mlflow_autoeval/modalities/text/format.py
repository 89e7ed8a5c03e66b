"""One text for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import Collection, find_name, select
from mlflow_autoeval.data.privacy import frequent
from mlflow_autoeval.data.rows import InputFormat, Rows
from mlflow_autoeval.errors import AutoEvalError, listing

_MOST_WORDS = 300


@dataclass(frozen=True)
class TextFormat(InputFormat):
    kind: ClassVar[str] = "text"
    column: str | None
    words: Sequence[str] = ()  # common in the reference

    @property
    def chunk_rows(self) -> int:
        return 2000

    def items(self, collection: Collection) -> np.ndarray:
        items = collection.items
        if isinstance(items, pd.DataFrame):
            name = find_name(self.column, items) if self.column else None
            if name is None:
                name = text_column(collection.with_guessed_types().items)
            items = items[name].to_numpy()
        texts = np.array(select(items, np.arange(len(items))), object).reshape(len(items), -1)
        for row, (text, *others) in enumerate(texts):
            if others or not isinstance(text, str):
                raise AutoEvalError(
                    f"The reference is text, but row {collection.ids[row]} holds {text!r:.60}. "
                    "Give each row one string, and drop or fill the missing ones."
                )
        return texts[:, 0]

    def keys(self, batch: np.ndarray) -> np.ndarray:
        return pd.util.hash_array(batch)

    def for_regressor(self, reference: Rows, id_column: str | None) -> "TextFormat":
        texts = reference.subset(slice(5000)).batch()
        words = pd.Series([word for text in texts for word in set(text.split())], dtype=object)
        return replace(self, words=frequent(words, len(texts))[:_MOST_WORDS])

    def storable(self, batch: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(batch)

    def restored(self, stored: pd.DataFrame) -> np.ndarray:
        return stored.iloc[:, 0].to_numpy(object)

    def sheet_columns(self, batch: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"text": batch})

    def made_up(self, rng: np.random.RandomState) -> np.ndarray:
        words = [*self.words, "not", "good", "bad", "the", "news"]
        return np.array([" ".join(rng.choice(words, 12)) for _ in range(16)], object)


def string_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "string"]


def text_column(frame: pd.DataFrame) -> str:
    names = string_columns(frame)
    if named := find_name("text", names):
        return named
    if len(names) == 1:
        return names[0]
    raise AutoEvalError(
        f"It is unclear which of the columns {listing(frame)} holds the text. Name it 'text'."
    )
