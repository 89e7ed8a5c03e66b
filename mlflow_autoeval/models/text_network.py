"""A transformers network with its tokenizer, as a function of texts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlflow_autoeval.data.datasets import as_array

_MOST_TOKENS = 4096  # for a model with no limit of its own, such as XLNet


@dataclass(frozen=True)
class TextNetwork:
    """`read` takes the network's output and its tokens, and gives a row for each text."""

    network: Any
    tokenizer: Any
    read: Callable[[Any, Any], Any]
    batch_rows: int
    most_tokens: int | None = None

    def __call__(self, texts: Sequence[str] | np.ndarray) -> np.ndarray:
        """Batched by length, so that little time goes on padding."""
        from mlflow_autoeval.models.pytorch.tracing import evaluating

        longest = min(self.tokenizer.model_max_length, _most_positions(self.network))
        order = np.argsort([len(text) for text in texts], kind="stable")
        parts = []
        for rows in np.split(order, range(self.batch_rows, len(order), self.batch_rows)):
            tokens = self.tokenizer(
                [texts[row] for row in rows],
                padding=self.batch_rows > 1,
                truncation=True,
                max_length=min(longest, self.most_tokens or longest),
                return_tensors="pt",
            ).to(self.network.device)
            with evaluating(self.network):
                parts.append(as_array(self.read(self.network(**tokens), tokens)))
        return np.concatenate(parts)[np.argsort(order)]


def _most_positions(model: Any) -> int:
    positions = getattr(model.config, "max_position_embeddings", None) or -1
    if positions < 0:
        return _MOST_TOKENS
    # RoBERTa and its kin number their positions from just after the padding token's.
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return positions if padding is None else positions - padding - 1
