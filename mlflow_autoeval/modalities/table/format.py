"""Tables, matched to the reference's columns by name and encoded as standardised features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from mlflow_autoeval.data.cells import guess_types, read_numbers, refuse_stray_text
from mlflow_autoeval.data.collection import Collection, find_name, loosely, select
from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.data.rows import InputFormat, Rows
from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval.modalities.table import columns as typed
from mlflow_autoeval.modalities.table.columns import Column

_FEATURE_LIMIT = 6  # standard deviations; one wild cell must not decide every distance
_MADE_UP_ROWS = 64


@dataclass(frozen=True)
class TableFormat(InputFormat):
    """`columns` holds a description of each column that the model is given."""

    kind: ClassVar[str] = "table"
    columns: Sequence[Column]
    named: bool

    @classmethod
    def infer(
        cls,
        collection: Collection,
        model_columns: Sequence[Any] | None,
        known_values: Mapping[Any, pd.Series],
    ) -> "TableFormat":
        """`known_values` holds values of the columns whose type the model remembers."""
        frame = _frame(collection)
        named = collection.is_frame
        if model_columns is not None:
            frame = _matched(collection, model_columns, by_name=named)
            named = True
        if frame.shape[1] == 0:
            raise AutoEvalError("The table has no columns beside its labels.")
        frame = _as_the_model_knows(frame, known_values, collection.delimiter)
        return cls([typed.describe(name, values) for name, values in frame.items()], named)

    @property
    def features(self) -> list[Column]:
        """Ids, and columns that the model does not go by, are passed on to it and else ignored."""
        return [c for c in self.columns if "is_id" not in c and c.get("importance") != 0]

    @property
    def chunk_rows(self) -> int:
        return int(np.clip(2_000_000 // len(self.columns), 1000, 50_000))

    def items(self, collection: Collection) -> pd.DataFrame:
        names = [column["name"] for column in self.columns]
        delimiter = collection.delimiter
        frame = _matched(collection, names, by_name=self.named and collection.is_frame)
        cells = dict(frame.items())
        if delimiter:  # together, since one column's numbers show how another's are written
            sizes = {c["name"]: typed.typical_size(c) for c in self.columns if "mean" in c}
            cells.update(read_numbers(frame[list(sizes)], delimiter, sizes).items())
        return pd.DataFrame(
            {c["name"]: typed.conformed(cells[c["name"]], c, delimiter) for c in self.columns}
        )

    def keys(self, batch: pd.DataFrame) -> np.ndarray:
        # Single precision, so that a trip through CSV gives the same keys.
        numbers = {c["name"]: np.float32 for c in self.features if "mean" in c}
        features = self.storable(batch)[[column["name"] for column in self.features]]
        return pd.util.hash_pandas_object(features.astype(numbers), index=False).to_numpy()

    def storable(self, batch: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {c["name"]: typed.as_storable(batch[c["name"]], c) for c in self.columns}
        )

    def restored(self, stored: pd.DataFrame) -> pd.DataFrame:
        cells = {c["name"]: typed.from_storable(stored[str(c["name"])], c) for c in self.columns}
        return self.items(Collection(pd.DataFrame(cells), stored.index))

    def for_regressor(self, reference: Rows, id_column: str | None) -> "TableFormat":
        batch = reference.batch()
        columns = []
        id_name = None if id_column is None else find_name(id_column, batch)
        for name, values in batch.items():
            column = typed.with_rare_categories_withheld(typed.describe(name, values), values)
            columns.append(column | {"is_id": True} if name == id_name else column)
        return replace(self, columns=columns)

    def made_up(self, rng: np.random.RandomState) -> pd.DataFrame:
        return pd.DataFrame(
            {c["name"]: typed.made_up_values(c, _MADE_UP_ROWS, rng) for c in self.columns}
        )

    def is_feature(self, column: str) -> bool:
        return find_name(column, (each["name"] for each in self.features)) is not None

    def most_moved(self, squared_gaps: np.ndarray) -> str:
        widths = [1 if "mean" in c else len(c["common"]) + 1 for c in self.features]
        by_column = np.add.reduceat(squared_gaps, np.cumsum([0, *widths[:-1]]))
        importances = [column.get("importance", 1 / len(widths)) for column in self.features]
        return f"the column {self.features[np.argmax(by_column * importances)]['name']!r}"

    def sheet_columns(self, batch: pd.DataFrame) -> pd.DataFrame:
        return batch

    def previews(self, batch: pd.DataFrame) -> list[str]:
        return [", ".join(f"{k}={v}" for k, v in row.items()) for row in batch.to_dict("records")]

    def with_numbers(self, batch: pd.DataFrame, numbers: Mapping[Any, np.ndarray]) -> pd.DataFrame:
        """A copy with new values in some numeric columns, kept to what a model may expect there."""
        columns = dict(batch.items())
        for column in (column for column in self.columns if column["name"] in numbers):
            values = numbers[column["name"]]
            dtype = columns[column["name"]].dtype
            if column["lowest"] >= 0:  # a pipeline may take logarithms
                values = values.clip(0)
            if dtype.kind in "iu":
                limits = np.iinfo(str(dtype).lower())
                values = values.round().clip(limits.min, limits.max)
            columns[column["name"]] = pd.Series(values, batch.index, dtype)
        return pd.DataFrame(columns)

    def realigned(self, batch: pd.DataFrame) -> pd.DataFrame:
        """The batch with each numeric column moved back to its mean in the reference."""
        numbers = {}
        for column in (column for column in self.features if "mean" in column):
            values = batch[column["name"]].to_numpy(float, na_value=np.nan)
            # A handful of rows says little about the batch, so their correction is damped.
            offset = np.nansum(values - column["mean"]) / (np.isfinite(values).sum() + 8)
            numbers[column["name"]] = values - offset
        return self.with_numbers(batch, numbers)

    def encode(self, batch: pd.DataFrame) -> np.ndarray:
        parts = []
        for column in self.features:
            values = batch[column["name"]]
            if "mean" in column:
                # A column that never varied in the reference says nothing about any row.
                centred = values.to_numpy(float, na_value=np.nan) - column["mean"]
                scaled = centred / (column["scale"] or np.inf)
                parts.append(np.nan_to_num(scaled).clip(-_FEATURE_LIMIT, _FEATURE_LIMIT)[:, None])
            else:
                codes = pd.Index(column["common"]).get_indexer(values.astype(str))
                parts.append(codes[:, None] == np.arange(-1, len(column["common"])))
        return np.hstack(parts, dtype=np.float32)


def _frame(collection: Collection) -> pd.DataFrame:
    items = collection.items
    if isinstance(items, pd.DataFrame):
        return items.reset_index(drop=True)
    if not isinstance(items, np.ndarray):
        items = [as_array(row) for row in select(items, np.arange(len(items)))]
    if np.ndim(items) != 2:
        raise AutoEvalError(f"A table has rows and columns; the data's shape is {np.shape(items)}.")
    return pd.DataFrame(np.asarray(items)).infer_objects()


def _matched(collection: Collection, names: Sequence[Any], *, by_name: bool) -> pd.DataFrame:
    frame = _frame(collection)
    cells = dict(frame.items())
    if collection.id_column and collection.is_frame:
        ids = collection.column(collection.id_column)
        cells[ids.name] = ids
    exact, loose = ({spell(name): name for name in cells} for spell in (str, loosely))
    loose = loose if len(loose) == len(exact) else {}
    found = {name: exact.get(str(name), loose.get(loosely(name))) for name in names}
    missing = [name for name, match in found.items() if match is None]
    if not missing:
        return pd.DataFrame({name: cells[match] for name, match in found.items()})
    if by_name:
        raise AutoEvalError(
            f"The table lacks the columns {listing(missing)}. It has {listing(frame, 20)}."
        )
    if frame.shape[1] != len(names):
        raise AutoEvalError(f"The data has {frame.shape[1]} columns; {len(names)} are expected.")
    return frame.set_axis(list(names), axis=1)


def _as_the_model_knows(
    frame: pd.DataFrame, known_values: Mapping[Any, pd.Series], delimiter: str | None
) -> pd.DataFrame:
    """A reference has no earlier one to give its columns their types, but its model may."""
    columns = {}
    for name, values in frame.items():
        if (known := known_values.get(name)) is None:
            continue
        lacks_categories = known.dtype == "category" and values.dtype != "category"
        if delimiter or lacks_categories or is_numeric_dtype(values) != is_numeric_dtype(known):
            column = typed.describe(name, known) | {"common": list(known.dropna().astype(str))}
            columns[name] = typed.conformed(values, column, delimiter)
    others = frame.drop(columns=list(columns))
    for name in others if delimiter else ():
        refuse_stray_text(others[name])
    columns.update((guess_types(others, delimiter) if delimiter else others).items())
    return pd.DataFrame(columns)[list(frame)]
