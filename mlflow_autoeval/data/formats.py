"""Choose the format of a reference, and store it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.image_files import looks_like_image
from mlflow_autoeval.data.image_format import ImageFormat, image_columns
from mlflow_autoeval.data.image_inference import infer_image_format
from mlflow_autoeval.data.rows import InputFormat
from mlflow_autoeval.data.score_format import ScoreFormat
from mlflow_autoeval.data.table_format import TableFormat
from mlflow_autoeval.data.text_format import TextFormat, string_columns, text_column
from mlflow_autoeval.errors import AutoEvalError

_FORMATS = {form.kind: form for form in (ImageFormat, TableFormat, TextFormat, ScoreFormat)}


@dataclass(frozen=True)
class ModelInput:
    """What a model says about the rows that it takes."""

    shape: tuple[int, ...] | None = None
    dtype: Any = None
    batch_size: int = 0  # the only one that it takes, if there is one
    columns: Sequence[Any] | None = None
    known_values: Mapping[Any, pd.Series] = field(default_factory=dict)  # by column, in its dtype
    takes_text: bool = False
    preprocess: Any = None


def infer_format(collection: Collection, wanted: ModelInput, preprocess: Any) -> InputFormat:
    items = collection.items
    frame = items if isinstance(items, pd.DataFrame) else None
    if frame is None:
        first = items[0]
        if isinstance(first, np.ndarray) and first.shape == (1,):
            first = first[0]
        images, text = looks_like_image(first), isinstance(first, str)
    else:
        images = bool(image_columns(frame)) and len(wanted.columns or ()) < 2
        text = frame.shape[1] == 1 and bool(string_columns(collection.with_guessed_types().items))
        text = text and not any(values.notna().any() for values in wanted.known_values.values())
    if images and not wanted.takes_text:
        given = preprocess if preprocess not in (None, {}) else wanted.preprocess
        if given is None and wanted.dtype == np.uint8:
            given = {"std": [1 / 255]}  # the model takes the bytes themselves
        return infer_image_format(collection, given, wanted.shape)
    if preprocess is not None:
        raise AutoEvalError("preprocess applies to images, and this data holds none. Leave it out.")
    if text or wanted.takes_text:
        return TextFormat(
            None if frame is None else text_column(collection.with_guessed_types().items)
        )
    return TableFormat.infer(collection, wanted.columns, wanted.known_values)


def format_to_json(input_format: Any) -> dict[str, Any]:
    return {"kind": input_format.kind, **asdict(input_format)}


def format_from_json(stored: dict[str, Any]) -> InputFormat:
    settings = dict(stored)
    return _FORMATS[settings.pop("kind")](**settings)
