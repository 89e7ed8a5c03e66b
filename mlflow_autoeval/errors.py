"""The errors and the one warning that this package raises."""

import warnings
from collections.abc import Iterable
from itertools import islice

MULTILABEL = (
    "{sign}, as in a multilabel task. If it is one, pass task='multilabel', with targets as a 0/1 "
    "matrix or as lists of names."
)


class AutoEvalError(ValueError):
    """Input that cannot give a trustworthy estimate. The message names the cause and remedy."""


class UnsuitedEvaluatorError(AutoEvalError):
    """An evaluator that is not for this task."""


class AutoEvalWarning(UserWarning):
    """The result stands, but there is something to know about it."""


def warn(message: str) -> None:
    warnings.warn(message, AutoEvalWarning, stacklevel=2)


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message."""
    shown = [repr(str(value)) for value in islice(values, most + 1)]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def brief_reason(error: BaseException) -> str:
    """Another library's error, short enough to quote in a message."""
    return str(error).partition("\n")[0][:200] or type(error).__name__


def is_outage(error: BaseException | None) -> bool:
    """Whether a model failed for lack of time, memory or a connection, not for its input."""
    if error is None:
        return False
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    status = getattr(getattr(error, "response", None), "status_code", getattr(error, "code", None))
    unavailable = status in (408, 429, 502, 503, 504)
    if unavailable or any(word in kinds for word in ("Timeout", "Connect", "MemoryError")):
        return True
    return is_outage(error.__cause__ or error.__context__)
