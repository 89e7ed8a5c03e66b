"""The evaluators' names, in a module that costs nothing to import."""

import tomllib
from collections.abc import Iterable
from importlib.resources import files

from mlflow_autoeval.errors import AutoEvalError, listing

# Each name's estimators, as "module:Class".
EVALUATORS: dict[str, str | list[str]] = tomllib.loads(
    files(__package__).joinpath("evaluators.toml").read_text(encoding="utf-8")
)
LEADING_EVALUATOR = next(iter(EVALUATORS))


def checked_evaluators(names: str | Iterable[str]) -> tuple[str, ...]:
    """The names without repeats, `dal` first."""
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in EVALUATORS]:
        raise AutoEvalError(
            f"Unknown evaluator {listing(unknown)}. The evaluators are: {', '.join(EVALUATORS)}."
        )
    if not names:
        raise AutoEvalError("evaluators is empty. Name at least one, such as 'dal'.")
    return tuple(sorted(set(names), key=list(EVALUATORS).index))
