"""Text as a kind of input."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.outputs import DESCRIPTOR
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.modalities.modality import Embed, Modality
from mlflow_autoeval.modalities.runner import Runner, Setup
from mlflow_autoeval.modalities.shift import Shift
from mlflow_autoeval.modalities.text.format import TextFormat, string_columns, text_column
from mlflow_autoeval.modalities.text.shifts import SHIFTS
from mlflow_autoeval.models.encoder import Encoder
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options


class TextRunner(Runner):
    views = frozenset({DESCRIPTOR})

    def extra_views(
        self, inputs: np.ndarray, setup: Setup, views: frozenset[str]
    ) -> dict[str, np.ndarray]:
        if DESCRIPTOR not in views:
            return {}
        from sklearn.feature_extraction.text import HashingVectorizer

        words = HashingVectorizer(n_features=1024, binary=True, dtype=np.float32)
        return {DESCRIPTOR: words.transform(inputs).toarray()}


class Text(Modality):
    format = TextFormat
    default_encoder = Encoder("intfloat/e5-small-v2", "ffb93f3bd4047442299a41ebb6fa998a38507c52")

    def infer(self, collection: Collection, model: Model, options: Options) -> TextFormat | None:
        if not (model.input.takes_text or _holds_text(collection, model)):
            return None
        if not collection.is_frame:
            return TextFormat(None)
        return TextFormat(text_column(collection.with_guessed_types().items))

    def runner(self, rows: Rows, model: Model, options: Options) -> Runner:
        return TextRunner(rows.format, model.on_texts(options))

    def embedder(self, folder: Path, device: Any) -> Embed:
        from mlflow_autoeval.modalities.text.embedding import TextEmbedder

        return TextEmbedder(folder, device)

    def shifts(self) -> Mapping[str, Shift]:
        return SHIFTS


def _holds_text(collection: Collection, model: Model) -> bool:
    if not collection.is_frame:
        return isinstance(collection.first_item, str)
    knows_categories = any(values.notna().any() for values in model.input.known_values.values())
    if collection.items.shape[1] != 1 or knows_categories:
        return False
    return bool(string_columns(collection.with_guessed_types().items))
