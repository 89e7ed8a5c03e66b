"""An array that grows by chunks, and moves to disk once it is large."""

import tempfile
from typing import IO

import numpy as np

from mlflow_autoeval.errors import AutoEvalError

_MEMORY_BYTES = 64 * 2**20


class Spool:
    def __init__(self) -> None:
        self._chunks: list[np.ndarray] = []
        self._file: IO[bytes] | None = None
        self._empty = np.empty(0)
        self._rows = 0

    def append(self, chunk: np.ndarray) -> None:
        if not self._rows:
            self._empty = np.empty_like(chunk[:0])
        elif (chunk.shape[1:], chunk.dtype) != (self._empty.shape[1:], self._empty.dtype):
            raise AutoEvalError(
                f"Rows change from {self._empty.dtype}{self._empty.shape[1:]} to "
                f"{chunk.dtype}{chunk.shape[1:]} at row {self._rows}. They must all be alike."
            )
        self._rows += len(chunk)
        self._chunks.append(chunk)
        if self._rows * chunk[:1].nbytes > _MEMORY_BYTES and chunk.dtype != object:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            for held in self._chunks:
                self._file.write(held.tobytes())
            self._chunks.clear()

    def finish(self) -> np.ndarray:
        if self._file is None:
            return np.concatenate([self._empty, *self._chunks])
        with self._file:
            self._file.flush()
            shape = (self._rows, *self._empty.shape[1:])
            return np.memmap(self._file, self._empty.dtype, "r", shape=shape)
