"""The evaluators' names, in a module that costs nothing to import."""

from collections.abc import Iterable

from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval_entry_points import EVALUATORS


def checked_evaluators(names: str | Iterable[str]) -> tuple[str, ...]:
    """The names without repeats, `dal` first."""
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in EVALUATORS]:
        raise AutoEvalError(
            f"Unknown evaluator {listing(unknown)}. The evaluators are: {', '.join(EVALUATORS)}."
        )
    if not names:
        raise AutoEvalError("evaluators is empty. Name at least one, such as 'dal'.")
    return tuple(sorted(set(names), key=EVALUATORS.index))
