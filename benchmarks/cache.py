"""Results kept on disk, so that a stopped benchmark resumes where it was."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import short_digest

DEFAULT_FOLDER = Path(".benchmark-cache")
Arrays = dict[str, np.ndarray]
_ROOT = Path(__file__).parent.parent


def code_digest(*patterns: str) -> str:
    """Of some source files. What they made is kept under it, so that no change meets stale data."""
    files = sorted(file for pattern in patterns for file in _ROOT.glob(pattern))
    return short_digest(file.read_bytes() for file in files)[:10]


_SUITES = ("benchmarks/*suites.py", "benchmarks/digit_cnn.py", "benchmarks/corruptions.py",
           "benchmarks/target_sets.py", "benchmarks/source_*.py",
           "examples/cifar_resnet.py")  # fmt: skip
_PASSES = [f"mlflow_autoeval/{layer}/**/*.py"
           for layer in ("data", "tasks", "models", "modalities", "pipeline")]  # fmt: skip
# Folders of the cache: for models and target sets, for passes, and for finished results.
SUITES = f"suites-{code_digest(*_SUITES)}"
OUTPUTS = f"outputs-{code_digest(*_SUITES, *_PASSES, 'benchmarks/measured.py')}"
RESULTS = f"results-{code_digest('mlflow_autoeval/**/*.py', 'benchmarks/*.py')}"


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
