"""The call of `mlflow.evaluate` that is under way, if it went through our wrapper."""

from contextvars import ContextVar
from typing import Any

current_call: ContextVar[Any] = ContextVar("autoeval_call", default=None)


def was_asked_for(evaluator: str) -> bool:
    call = current_call.get()
    return call is not None and evaluator in call.options
