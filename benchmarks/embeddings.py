"""The encoder's embeddings, kept by each row's content: many models and batches share rows."""

import uuid
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.cache import cached_arrays
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.modalities.modality import Embed


def remembering(embed: Embed, folder: Path) -> Embed:
    def embed_once(rows: Rows) -> np.ndarray:
        known = _known(folder)
        keys = rows.format.keys(rows.batch())
        new = np.flatnonzero([key not in known for key in keys])
        if len(new):
            found = cached_arrays(
                folder / f"{uuid.uuid4().hex}.part.npz",
                lambda: {"keys": keys[new], "embeddings": embed(rows.subset(new))},
            )
            known.update(zip(found["keys"], found["embeddings"], strict=True))
        return np.array([known[key] for key in keys])

    return embed_once


@cache
def _known(folder: Path) -> dict[np.uint64, np.ndarray]:
    known = {}
    for file in folder.glob("*.part.npz"):
        with np.load(file) as part:
            known.update(zip(part["keys"], part["embeddings"], strict=True))
    return known
