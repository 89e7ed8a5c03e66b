"""The estimators of `evaluators.toml`, and the views that they ask of a pass."""

from collections.abc import Iterable
from pkgutil import resolve_name

from mlflow_autoeval.data.outputs import EMBEDDING, ENERGY, LOG_PROBS, ROTATED
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.estimators.estimator import Estimator
from mlflow_autoeval.evaluator_names import EVALUATORS

_IN_WORDS = {ROTATED: "images and a torch model", LOG_PROBS: "class scores", ENERGY: "logits"}


def estimator_named(name: str) -> type[Estimator]:
    return resolve_name(EVALUATORS[name])


def needed_views(evaluators: Iterable[str], offered: frozenset[str]) -> frozenset[str]:
    estimators = map(estimator_named, evaluators)
    return offered & {view for each in estimators for view in each.needs | each.uses}


def use_an_encoder(evaluators: Iterable[str]) -> bool:
    return bool(needed_views(evaluators, frozenset({EMBEDDING})))


def usable_evaluators(offered: frozenset[str]) -> list[str]:
    return [name for name in EVALUATORS if estimator_named(name).needs <= offered]


def check_usable(evaluators: Iterable[str], offered: frozenset[str], kind: str) -> None:
    for name in evaluators:
        if lacking := estimator_named(name).needs - offered:
            wanted = " and ".join(_IN_WORDS.get(view, view) for view in sorted(lacking))
            raise AutoEvalError(
                f"The evaluator {name!r} needs {wanted}, which this model does not give on "
                f"{kind} data. These would work: {', '.join(usable_evaluators(offered))}."
            )
