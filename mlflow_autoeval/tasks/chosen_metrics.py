"""The metrics of one call: the task's defaults, and those that its options add."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.custom_metric import CustomMetric, name_of
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.task import Task

_OUR_KEYS = re.compile(r"unknown_share|.*_(lower|upper)")


def chosen_metrics(task: Task, options: Options) -> list[Metric]:
    """The leading one is first. A limit adds the metric that it names."""
    chosen = {metric.name: metric for metric in task.default_metrics}
    if options.costs is not None:
        chosen["cost"] = task.cost(options.costs)
    for name, given in by_name(options.metrics).items():
        if name in chosen and given != name:
            raise AutoEvalError(
                f"There is a metric named {name!r} already. Pass metrics={{name: function}} with "
                "another name."
            )
        chosen[name] = chosen.get(name) or _metric(name, given, task)
    if options.min_accuracy is not None and "accuracy" not in chosen:
        raise AutoEvalError(
            f"min_accuracy cannot limit a {task.name} model. Use max_drop, or limits, as in "
            f"limits={{{task.metric.name!r}: ...}}."
        )
    for name, limit in options.named_limits.items():
        chosen[name] = metric = chosen.get(name) or _metric(name, name, task)
        low, high = metric.bounds
        if not low <= limit <= high:
            raise AutoEvalError(
                f"The limit on {name} is {limit:g}, but its values run from {low:g} to {high:g}."
            )
        if isinstance(metric, CustomMetric) and not metric.has_direction:
            raise AutoEvalError(
                f"Right answers make {name!r} neither higher nor lower, so its limit could mean "
                "either. Pass it through sklearn.metrics.make_scorer, where higher is better."
            )
    return list(chosen.values())


def by_name(metrics: Any) -> dict[str, Any]:
    if isinstance(metrics, Mapping):
        return dict(metrics)
    named: dict[str, Any] = {}
    for each in metrics or ():
        name = each.name if isinstance(each, Metric) else name_of(each)
        if named.setdefault(name, each) != each:
            raise AutoEvalError(f"Two metrics are named {name!r}. Pass metrics={{name: function}}.")
    return named


def _metric(name: str, given: Any, task: Task) -> Metric:
    from sklearn.metrics import get_scorer_names

    if isinstance(given, Metric):
        return given
    own = {metric.name: metric for metric in (*task.metrics, *task.default_metrics)}
    if given == name and name in own:
        return own[name]
    if given == "cost":
        raise AutoEvalError("The metric 'cost' needs the option costs, a table of costs by class.")
    if isinstance(given, str) and given not in get_scorer_names():
        nearest = difflib.get_close_matches(given, [*own, *get_scorer_names()], n=1, cutoff=0)[0]
        raise AutoEvalError(
            f"Unknown metric {given!r}. Did you mean {nearest!r}? This model has "
            f"{', '.join(own)}, and scikit-learn's scorers can be named too."
        )
    if not re.fullmatch(r"[\w.-]{1,60}", str(name), re.ASCII) or _OUR_KEYS.fullmatch(name):
        raise AutoEvalError(
            f"{name!r} cannot name a metric. Use up to 60 letters, digits and underscores, and do "
            "not end in _lower or _upper."
        )
    return CustomMetric(name, given, task)
