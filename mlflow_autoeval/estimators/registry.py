"""The estimators of `evaluators.toml`, and the views that they ask of a pass."""

from collections.abc import Iterable
from pkgutil import resolve_name

from mlflow_autoeval.data.outputs import EMBEDDING, ENERGY, LOG_PROBS, ROTATED
from mlflow_autoeval.errors import AutoEvalError, UnsuitedEvaluatorError
from mlflow_autoeval.estimators.estimator import Estimator
from mlflow_autoeval.evaluator_names import EVALUATORS
from mlflow_autoeval.tasks.task import Task

_IN_WORDS = {ROTATED: "images and a torch model", LOG_PROBS: "class scores", ENERGY: "logits"}


def estimators_named(name: str) -> list[type[Estimator]]:
    paths = EVALUATORS[name]
    return [resolve_name(path) for path in ([paths] if isinstance(paths, str) else paths)]


def estimator_named(name: str, task: Task) -> type[Estimator]:
    if found := _for_task(name, task):
        return found
    estimators = estimators_named(name)
    scope = " and ".join(each.task_name for each in estimators)
    scope = f"is for {scope}" if estimators[0].gives_distribution else "estimates accuracy"
    suited = (each for each in EVALUATORS if _for_task(each, task))
    raise UnsuitedEvaluatorError(
        f"The evaluator {name!r} {scope} only, and this model's task is {task.name}. These are "
        f"for it: {', '.join(suited)}."
    )


def needed_views(evaluators: Iterable[str], task: Task, offered: frozenset[str]) -> frozenset[str]:
    estimators = (estimator_named(name, task) for name in evaluators)
    return offered & {view for each in estimators for view in each.needs | each.uses}


def use_an_encoder(evaluators: Iterable[str], task: Task) -> bool:
    return bool(needed_views(evaluators, task, frozenset({EMBEDDING})))


def usable_evaluators(task: Task, offered: frozenset[str]) -> list[str]:
    """`offered` are the views beside the task's own."""
    estimators = {name: _for_task(name, task) for name in EVALUATORS}
    return [
        name for name, each in estimators.items() if each and each.needs <= offered | task.views
    ]


def check_usable(evaluators: Iterable[str], task: Task, offered: frozenset[str], kind: str) -> None:
    for name in evaluators:
        if lacking := estimator_named(name, task).needs - offered - task.views:
            wanted = " and ".join(_IN_WORDS.get(view, view) for view in sorted(lacking))
            raise AutoEvalError(
                f"The evaluator {name!r} needs {wanted}, which this model does not give on "
                f"{kind} data. These would work: {', '.join(usable_evaluators(task, offered))}."
            )


def _for_task(name: str, task: Task) -> type[Estimator] | None:
    return next((each for each in estimators_named(name) if each.task_name == task.name), None)
