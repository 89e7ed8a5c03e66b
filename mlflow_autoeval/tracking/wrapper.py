"""Wrap MLflow's two `evaluate` functions so that the bare call works.

Stock MLflow refuses a call with no model type, and refuses images and folders, before any plugin
runs. The wrapper acts only when `evaluators` names one of ours.
"""

import functools
from collections.abc import Callable
from typing import Any

import mlflow
import mlflow.models

from mlflow_autoeval.evaluator_names import EVALUATORS


def install() -> None:
    for module in (mlflow, mlflow.models):
        if not hasattr(module.evaluate, "wrapped_by_autoeval"):
            module.evaluate = _wrapped(module.evaluate)  # type: ignore[attr-defined]


def _wrapped(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        asked = kwargs.get("evaluators")
        names = list(asked) if isinstance(asked, list | tuple) else [asked]
        if len(args) > 2 or not any(str(name) in EVALUATORS for name in names):
            return stock(*args, **kwargs)
        from mlflow_autoeval.tracking.evaluation import evaluate_through

        positional = dict(zip(("model", "data"), args, strict=False))
        return evaluate_through(stock, **positional, **kwargs | {"evaluators": names})

    evaluate.wrapped_by_autoeval = True  # type: ignore[attr-defined]
    return evaluate
