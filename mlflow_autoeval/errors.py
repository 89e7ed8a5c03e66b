"""The one error and the one warning that this package raises."""

import warnings
from collections.abc import Iterable
from itertools import islice


class AutoEvalError(ValueError):
    """Input that cannot give a trustworthy estimate. The message names the cause and remedy."""


class AutoEvalWarning(UserWarning):
    """The result stands, but there is something to know about it."""


def warn(message: str) -> None:
    warnings.warn(message, AutoEvalWarning, stacklevel=2)


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message."""
    shown = [repr(str(value)) for value in islice(values, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))
