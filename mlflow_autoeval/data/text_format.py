"""One text for each row."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import Collection, select
from mlflow_autoeval.data.rows import InputFormat
from mlflow_autoeval.errors import AutoEvalError, listing


@dataclass(frozen=True)
class TextFormat(InputFormat):
    kind: ClassVar[str] = "text"
    column: str | None

    @property
    def chunk_rows(self) -> int:
        return 2000

    def items(self, collection: Collection) -> np.ndarray:
        items = collection.items
        if isinstance(items, pd.DataFrame):
            items = items[self.column if self.column in items else text_column(items)].to_numpy()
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


def string_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "string"]


def text_column(frame: pd.DataFrame) -> str:
    names = string_columns(frame)
    if "text" in names or len(names) == 1:
        return "text" if "text" in names else names[0]
    raise AutoEvalError(
        f"It is unclear which of the columns {listing(frame)} holds the text. Name it 'text'."
    )
