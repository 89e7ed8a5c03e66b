"""From a batch's facts to an estimate and an interval, by numbers that were fitted on real shift.

`python -m benchmarks.calibrate` makes calibration.json. The functions of facts also take columns
of them, so that it fits the very formulas that run here.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from scipy.special import expit, ndtri, softmax

from mlflow_autoeval.estimators.dal import settings
from mlflow_autoeval.estimators.dal.drift import HALF_NEW, remote_share
from mlflow_autoeval.estimators.intervals import accuracy_interval

Facts = dict[str, Any]
Coefficients = Mapping[str, float]
ENCODER_CASE = "encoder"  # the other cases are named after their kind of input

# What decides how far an opinion is trusted, beside the facts themselves.
_CUES: dict[str, Callable[[Facts], Any]] = {
    "constant": lambda facts: np.ones_like(facts["ensemble"]),
    "log ensemble resolution": lambda facts: np.log(facts["ensemble resolution"] + 0.02),
    "log mix change": lambda facts: np.log(facts["mix change"] + 0.01),
    "log novelty": lambda facts: np.log(facts["novelty"] + 0.05),
}


@dataclass(frozen=True)
class Judgement:
    """`weights` are the opinions'. `is_ambiguous` marks far rows that could be read either way."""

    value: float
    lower: float
    upper: float
    weights: Mapping[str, float]
    unknown_share: float = 0
    is_ambiguous: bool = False


@dataclass(frozen=True)
class Calibration:
    """`trust` gives each opinion's log-odds against the ensemble, and `unknown` those of far rows
    being of no known class. `below` and `above` turn each doubt into a standard deviation, and
    `tilt` turns those into one of the balance between the classes.
    """

    trust: Mapping[str, Coefficients]
    below: Coefficients = field(default_factory=dict)
    above: Coefficients = field(default_factory=dict)
    unknown: Coefficients = field(default_factory=dict)
    tilt: float = 0
    trusts_near_rows: bool = False  # to be as well calibrated as they were in the reference
    added: Coefficients = field(default_factory=dict)  # of a regression: each sign's factor

    def weights(self, facts: Facts) -> dict[str, Any]:
        """An opinion that the regressor lacks has none."""
        weights = self._weights_under_shift(facts)
        if not self.trusts_near_rows:
            return weights
        remote = remote_share(facts["remoteness"])
        return {name: remote * each for name, each in weights.items()} | {"confidence": 1 - remote}

    def _weights_under_shift(self, facts: Facts) -> dict[str, Any]:
        log_odds = {name: linear(cues, facts) for name, cues in self.trust.items() if name in facts}
        if "probe" in log_odds:  # its gain multiplies its noise
            log_odds["probe"] -= 2 * np.log(np.maximum(facts["probe gain"], 1))
        shares = softmax([np.zeros_like(facts["ensemble"]), *log_odds.values()], axis=0)
        return dict(zip(["ensemble", *log_odds], shares, strict=True))

    def value(self, facts: Facts) -> Any:
        return sum(weight * facts[name] for name, weight in self.weights(facts).items())

    def sampling_variance(self, facts: Facts) -> Any:
        """From the rows of the batch, of its sample and of the reference. It is not fitted."""
        weights = self.weights(facts)
        of_a_row = sum(weight * facts[f"{name} row variance"] for name, weight in weights.items())
        # The probe's opinion rests on agreement, and hardly on the reference's accuracy.
        of_reference = (1 - weights.get("probe", 0)) * facts["reference error"] ** 2
        return of_a_row / facts["rows"] + facts["extension variance"] + of_reference

    def doubts(self, facts: Facts) -> Facts:
        """The facts, with those that depend on the estimate."""
        value = self.value(facts)
        gaps = [weight * (facts[name] - value) ** 2 for name, weight in self.weights(facts).items()]
        room = np.sqrt(value * (1 - value))
        under_shift = sum(w * facts[name] for name, w in self._weights_under_shift(facts).items())
        return facts | {
            "unheeded": facts["drift"] * np.abs(under_shift - value),
            "disagreement": np.sqrt(sum(gaps)),
            "drift squared": facts["drift"] ** 2,
            "change": np.abs(facts["reference"] - value),
            "room on a new source": room * facts.get("new source", 0),
        }

    def deviations(self, doubts: Facts) -> tuple[float, float]:
        """Below and above. Doubts add in quadrature."""
        below, above = (
            float(np.linalg.norm([factor * doubts[name] for name, factor in side.items()]))
            for side in (self.below, self.above)
        )
        return below, above

    def judge(self, facts: Facts, near_facts: Facts | None, level: float) -> Judgement:
        """Far rows are read in the likelier way. The interval spans any way that is plausible."""
        as_known = self._as_known(facts, level)
        if not facts.get("far share"):
            return as_known
        as_unknown = self._as_unknown(facts, near_facts, level)
        chance = expit(linear(self.unknown, facts))
        chosen = as_unknown if chance > 0.5 else as_known
        if min(chance, 1 - chance) < (1 - level) / 2:
            return chosen
        lower = min(as_known.lower, as_unknown.lower)
        upper = max(as_known.upper, as_unknown.upper)
        return Judgement(chosen.value, lower, upper, chosen.weights, chosen.unknown_share, True)

    def _as_known(self, facts: Facts, level: float) -> Judgement:
        value = float(self.value(facts))
        doubts = self.doubts(facts)
        below, above = self.deviations(doubts)
        variance = self.sampling_variance(facts)
        lower, upper = accuracy_interval(value, variance, facts["rows"], level, (below, above))
        if facts["drift"] > HALF_NEW:
            # Inputs also move when only the class mix does, and then this is the accuracy.
            by_mix = accuracy_interval(facts["own mix"], variance, facts["rows"], level)
            lower = min(lower, by_mix[0])
        if facts["novelty"] > settings.EXTRAPOLATING:
            # Nothing that was fitted speaks for such a batch.
            lower = min(lower, facts["chance"])
            upper = max(upper, min(facts["confidence"], facts["reference"]))
        return Judgement(value, lower, upper, self.weights(facts))

    def _as_unknown(self, facts: Facts, near_facts: Facts | None, level: float) -> Judgement:
        share = facts["far share"]
        near = self._as_known(near_facts or facts, level)
        margin = ndtri(0.5 + level / 2) * np.sqrt(facts["far share variance"]) * near.value
        value = (1 - share) * near.value
        lower = value - np.hypot((1 - share) * (near.value - near.lower), margin)
        upper = value + np.hypot((1 - share) * (near.upper - near.value), margin)
        return Judgement(value, max(lower, 0), min(upper, 1), near.weights, share)


def linear(coefficients: Coefficients, facts: Facts) -> Any:
    return sum(factor * cue(name, facts) for name, factor in coefficients.items())


def cue(name: str, facts: Facts) -> Any:
    return _CUES[name](facts) if name in _CUES else facts[name]


def calibration_for(kind: str, *, with_encoder: bool = False) -> Calibration:
    cases = _shipped()
    # A kind that nothing was fitted for gets the tables', whose bounds are the widest.
    return cases[ENCODER_CASE] if with_encoder else cases.get(kind, cases["table"])


def regression_calibration(kind: str) -> Calibration:
    """Another kind of input gets the tables' bounds, but not their factors."""
    cases = _shipped()
    return cases.get(f"regression, {kind}") or replace(cases["regression, table"], added={})


@cache
def _shipped() -> dict[str, Calibration]:
    stored = json.loads(files(__package__).joinpath("calibration.json").read_bytes())
    return {case: Calibration(**numbers) for case, numbers in stored.items()}
