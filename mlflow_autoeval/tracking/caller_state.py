"""Leave the caller's process as it was."""

import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from mlflow.tracking import fluent
from mlflow.utils import autologging_utils


@contextmanager
def untouched_random_state() -> Iterator[None]:
    """We draw from generators of our own, but users' datasets and MLflow use the global ones."""
    torch = sys.modules.get("torch")
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    torch_state = torch.get_rng_state() if torch else None
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        if torch:
            torch.set_rng_state(torch_state)


@contextmanager
def unnoticed_fit() -> Iterator[None]:
    """Keep our models from autologging, and from becoming `mlflow.last_logged_model()`.

    MLflow has no public switch for either.
    """
    last_logged = fluent._last_logged_model_id.get()
    try:
        with autologging_utils.disable_autologging(), warnings.catch_warnings():
            # MLflow asks for one beside a signature, but it would be a reference row.
            warnings.filterwarnings("ignore", ".*An input example was not provided")
            yield
    finally:
        fluent._last_logged_model_id.set(last_logged)
