"""A user's own metric: a scikit-learn scorer, the name of one, or a function."""

import inspect
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.errors import AutoEvalError, brief_reason
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.replay import Replay
from mlflow_autoeval.tasks.task import Task

Evaluate = Callable[[np.ndarray, Replay], Any]  # targets as written, and the outputs
_SCORE_PARAMETERS = re.compile(r".*(score|prob|decision).*")


class CustomMetric(Metric):
    """It is tried on made-up rows, which shows that it runs, and which way is better."""

    uses_scores = True

    def __init__(self, name: str, given: Any, task: Task) -> None:
        self.name = name
        self.title = name
        self._task = task
        self._evaluate = _named(given) if isinstance(given, str) else _called(given)
        self._by_position = isinstance(given, str)
        rng = np.random.default_rng(0)
        outputs = task.made_up_outputs(rng)
        wrong = rng.permutation(outputs.predictions)
        twice = np.tile(np.arange(len(wrong)), 2)
        try:
            best = self._value(outputs.predictions, outputs)
            poor = self._value(wrong, outputs)
            doubled = self._value(wrong[twice], outputs.take(twice))
        except Exception as error:  # the user's own code runs here, and may raise anything
            raise AutoEvalError(
                f"The metric {name!r} does not suit this {task.name} model: {brief_reason(error)}"
            ) from error
        if poor and np.isclose(doubled, 2 * poor):
            raise AutoEvalError(
                f"The metric {name!r} grows with the number of rows, so batches cannot be "
                "compared by it. Divide it by their number."
            )
        is_scorer = isinstance(given, str) or _is_scorer(given)
        self.has_direction = is_scorer or best > poor or best < poor
        self.greater_is_better = is_scorer or not best < poor
        limit = best if best in (0, 1) and best != poor else self.as_gain(np.inf)
        self.bounds = (-np.inf, limit) if self.greater_is_better else (limit, np.inf)

    def __call__(self, targets: np.ndarray, outputs: Outputs) -> float:
        try:
            return self._value(targets, outputs)
        except (ValueError, ZeroDivisionError):  # as where a batch holds only one class
            return np.nan

    def _value(self, targets: np.ndarray, outputs: Outputs) -> float:
        from sklearn.exceptions import UndefinedMetricWarning

        task = self._task.numbered() if self._by_position else self._task
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            value = float(self._evaluate(task.as_written(targets), task.replay(outputs)))
        # scikit-learn gives 0, with a warning, where there is nothing to divide by.
        is_filler = value == 0 and any(each.category is UndefinedMetricWarning for each in caught)
        return np.nan if is_filler or np.isinf(value) else value


def name_of(given: Any) -> str:
    if isinstance(given, str):
        return given
    function = getattr(given, "func", given)  # inside a partial
    scorer = re.match(r"make_scorer\((\w+)", repr(given))
    name = scorer[1] if scorer else getattr(function, "__name__", "")
    if not name.isidentifier():
        raise AutoEvalError(f"The metric {given!r} has no name. Pass metrics={{name: function}}.")
    return f"neg_{name}" if scorer and "greater_is_better=False" in repr(given) else name


def _named(name: str) -> Evaluate:
    from sklearn.metrics import get_scorer

    return _called(get_scorer(name))


def _called(function: Any) -> Evaluate:
    if _is_scorer(function):
        return lambda targets, replay: function(replay, targets, targets)
    parameters = inspect.signature(function).parameters
    second = [*parameters, "", ""][1]
    # Until version 1.8, log_loss called its probabilities y_pred.
    is_log_loss = getattr(getattr(function, "func", function), "__name__", "") == "log_loss"
    takes_scores = is_log_loss or _SCORE_PARAMETERS.fullmatch(second)
    bound = getattr(function, "keywords", {})

    def evaluate(targets: np.ndarray, replay: Replay) -> Any:
        keywords = {}
        if replay.pos_label is not None and "pos_label" in parameters:
            keywords["pos_label"] = bound.get("pos_label", replay.pos_label)
        if not takes_scores:
            return function(targets, replay.predictions, **keywords)
        scores = replay.predict_proba(None)
        if replay.pos_label is not None:  # with no say, scikit-learn takes the greater class's
            scored = keywords.get("pos_label", replay.classes_[1])
            scores = scores[:, list(replay.classes_).index(scored)]
        return function(targets, scores, **keywords)

    return evaluate


def _is_scorer(function: Any) -> bool:
    """A scorer takes an estimator, inputs and targets."""
    parameters = inspect.signature(function).parameters.values()
    positional = (each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)
    return sum(each.default is each.empty for each in positional) == 3
