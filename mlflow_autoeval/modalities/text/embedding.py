"""Texts as a pretrained encoder sees them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoTokenizer

from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.models.encoder import load_network
from mlflow_autoeval.models.text_network import TextNetwork

_MOST_TOKENS = 128
_MOST_CHARACTERS = 20 * _MOST_TOKENS  # a tokenizer reads a whole book before it truncates
_BATCH_ROWS = 32
# E5 was trained with it, and to other encoders it is two tokens that never vary.
_PROMPT = "query: "


class TextEmbedder:
    def __init__(self, folder: Path, device: torch.device) -> None:
        network = load_network(folder, device)
        if network.config.is_encoder_decoder:
            network = network.get_encoder()
        if network.main_input_name != "input_ids":
            raise ValueError("it takes no text")
        tokenizer = AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False, local_files_only=True
        )
        if tokenizer.pad_token is None:
            tokenizer.pad_token = tokenizer.eos_token
        self._network = TextNetwork(network, tokenizer, _mean_token, _BATCH_ROWS, _MOST_TOKENS)

    def __call__(self, rows: Rows) -> np.ndarray:
        starts = [text[:_MOST_CHARACTERS] for text in rows.batch()]
        return self._network([_PROMPT + text.encode(errors="replace").decode() for text in starts])


def _mean_token(output: Any, tokens: Any) -> torch.Tensor:
    present = tokens["attention_mask"][..., None]
    return (output.last_hidden_state.float() * present).sum(1) / present.sum(1).clamp(min=1)
