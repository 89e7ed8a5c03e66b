"""Wall-clock time of calls and of commands."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mlflow

ROOT = Path(__file__).parent.parent


def seconds(function: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def run(program: str, *arguments: object) -> str:
    """Run a program of this environment on the present store, and return what it printed."""
    programs = Path(sys.executable).parent
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": mlflow.get_tracking_uri(),
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
    }
    done = subprocess.run(
        [programs / program, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def evaluate(
    model_uri: Any, data: Any, evaluators: tuple[str, ...] = ("dal",), **options: Any
) -> Any:
    return mlflow.models.evaluate(
        model_uri, data, evaluators=list(evaluators), evaluator_config=options
    )
