"""A fitted regressor: all that is needed to estimate, without the reference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlflow_autoeval.classifiers.behaviour import Behaviour
from mlflow_autoeval.classifiers.classifier import Classifier, Setup
from mlflow_autoeval.classifiers.outputs import (
    FEATURES,
    OWN_ROTATION,
    ROTATED,
    SAMPLED_VIEWS,
)
from mlflow_autoeval.data.rows import InputFormat
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.methods.method import State
from mlflow_autoeval.methods.published import PUBLISHED
from mlflow_autoeval.regressor.dal_estimate import estimate_dal
from mlflow_autoeval.regressor.estimate import Estimate
from mlflow_autoeval.regressor.passes import Observed
from mlflow_autoeval.regressor.published import estimate_published

ALGORITHM_VERSION = 2  # raise it when a fit would come out differently, so that none is reused


@dataclass(frozen=True)
class Regressor:
    """`states` has one entry for each evaluator. `views` are those that the classifier gave."""

    format: InputFormat
    classes: Sequence[str]
    setup: Setup
    views: frozenset[str]
    options: Mapping[str, Any]
    reference_accuracy: float
    reference_rows: int
    set_shifts: Sequence[Mapping[str, float]]
    states: Mapping[str, State]
    precision_change: float | None = None
    threshold: float | None = None
    behaviour: Behaviour | None = None
    refused_shifts: Sequence[str] = ()
    algorithm_version: int = ALGORITHM_VERSION

    @property
    def follows_decisions(self) -> bool:
        """The first algorithm took the top score for the decision, whatever the model did."""
        return self.algorithm_version > 1

    def views_for(self, evaluators: Iterable[str]) -> frozenset[str]:
        return needed_views(evaluators, self.views)

    def estimate(self, evaluator: str, observed: Observed, level: float) -> Estimate:
        state = self.states[evaluator]
        if evaluator == "dal":
            return estimate_dal(state, self.format.kind, observed.outputs, observed.sample, level)
        return estimate_published(evaluator, state, observed.outputs, level)

    def scored_sets(self, evaluator: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores, held-out estimates and accuracies of the meta-sets that judge a fit."""
        state = self.states[evaluator]
        if "test_estimates" in state:
            return state["test_estimates"], state["test_estimates"], state["test_accuracies"]
        return state["set_scores"][0], state["held_out"], state["set_accuracies"]

    def held_out_quality(self, evaluator: str) -> dict[str, float]:
        """RMSE on meta-sets left out of the fit, and how the score correlates with accuracy."""
        scores, estimates, accuracies = self.scored_sets(evaluator)
        varied = np.ptp(scores) > 0 and np.ptp(accuracies) > 0
        return {
            "heldout_rmse": float(np.sqrt(np.mean((estimates - accuracies) ** 2))),
            "correlation": float(np.corrcoef(scores, accuracies)[0, 1]) if varied else 0.0,
        }


def needed_views(evaluators: Iterable[str], offered: frozenset[str]) -> frozenset[str]:
    views: set[str] = set()
    for name in evaluators:
        views |= {FEATURES, *SAMPLED_VIEWS} if name == "dal" else PUBLISHED[name].needs
    return frozenset(views | ({OWN_ROTATION} if ROTATED in views else set())) & offered


def usable_evaluators(classifier: Classifier) -> list[str]:
    return [
        "dal",
        *(name for name, method in PUBLISHED.items() if method.needs <= classifier.views),
    ]


def check_usable(evaluators: Iterable[str], classifier: Classifier) -> None:
    usable = usable_evaluators(classifier)
    for name in evaluators:
        if name not in usable:
            lacking = "images and a torch model" if ROTATED in PUBLISHED[name].needs else "features"
            raise AutoEvalError(
                f"The evaluator {name!r} needs {lacking}, which this model does not give on "
                f"{classifier.format.kind} data. These would work: {', '.join(usable)}."
            )
