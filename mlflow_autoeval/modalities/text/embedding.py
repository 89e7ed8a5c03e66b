"""Texts as a pretrained encoder sees them."""

from pathlib import Path

import numpy as np
import torch
from transformers import AutoTokenizer

from mlflow_autoeval.data.datasets import as_array
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.models.encoder import load_network

_MOST_TOKENS = 128
_MOST_CHARACTERS = 20 * _MOST_TOKENS  # a tokenizer reads a whole book before it truncates
_BATCH_ROWS = 32
_PROMPT = (
    "query: "  # E5 was trained with it, and to other encoders it is two tokens that never vary
)


class TextEmbedder:
    def __init__(self, folder: Path, device: torch.device) -> None:
        network = load_network(folder, device)
        self._network = network.get_encoder() if network.config.is_encoder_decoder else network
        if self._network.main_input_name != "input_ids":
            raise ValueError("it takes no text")
        self._tokenizer = AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False, local_files_only=True
        )
        if self._tokenizer.pad_token is None:
            self._tokenizer.pad_token = self._tokenizer.eos_token
        positions = getattr(network.config, "max_position_embeddings", _MOST_TOKENS)
        self._longest = min(_MOST_TOKENS, positions, self._tokenizer.model_max_length)

    def __call__(self, rows: Rows) -> np.ndarray:
        """Batched by length, so that little time goes on padding."""
        texts = [
            _PROMPT + text[:_MOST_CHARACTERS].encode(errors="replace").decode()
            for text in rows.batch()
        ]
        order = np.argsort([len(text) for text in texts], kind="stable")
        batches = np.split(order, range(_BATCH_ROWS, len(order), _BATCH_ROWS))
        parts = [self._embed([texts[row] for row in batch]) for batch in batches]
        return np.concatenate(parts)[np.argsort(order)]

    @torch.inference_mode()
    def _embed(self, texts: list[str]) -> np.ndarray:
        """The mean over each text's tokens."""
        tokens = self._tokenizer(
            texts, padding=True, truncation=True, max_length=self._longest, return_tensors="pt"
        ).to(self._network.device)
        hidden = self._network(**tokens).last_hidden_state.float()
        present = tokens["attention_mask"][..., None]
        return as_array((hidden * present).sum(1) / present.sum(1).clamp(min=1))
