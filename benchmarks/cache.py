"""Results kept on disk, so that a stopped benchmark resumes where it was."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

DEFAULT_FOLDER = Path(".benchmark-cache")
Arrays = dict[str, np.ndarray]


def cached_arrays(path: Path, compute: Callable[[], Arrays]) -> Arrays:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial.npz")
        np.savez(partial, allow_pickle=False, **compute())
        partial.rename(path)
    with np.load(path) as stored:
        return dict(stored)


def cached_table(path: Path, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        compute().to_parquet(partial)
        partial.rename(path)
    return pd.read_parquet(path)
