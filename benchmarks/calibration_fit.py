"""Fit a calibration to a table of facts, and judge it on groups that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import least_squares, minimize
from scipy.special import expit, ndtri
from sklearn.linear_model import LogisticRegression

from benchmarks.facts import judged
from mlflow_autoeval.estimators.dal.calibration import Calibration, Facts, cue

# What each kind of batch counts for, in all.
KIND_WEIGHTS = {
    "whole": 3, "whole, skewed": 1, "clean": 0.7, "clean, skewed": 0.7, "mixed": 0.3,
    "corrupted": 2.5, "extra": 0.5, "skewed": 1.5, "natural": 0.1, "healthy": 0.3, "batch": 3,
    "by confidence": 1.5, "segment": 1.5,
}  # fmt: skip
# The share of misses on each side of the 90% interval. One below it ships a bad model.
_TAILS = {-1: 0.04, 1: 0.06}
_OUTLIER = 0.1  # errors beyond this count in proportion, not squared
_PENALTY = 2e-3  # on the factors of standardised cues
_SMOOTHING = 0.003  # of the quantile loss


@dataclass(frozen=True)
class Design:
    """Which cues and doubts a case has. The fit gives each its factor."""

    trust: Mapping[str, Sequence[str]]
    doubts: Sequence[str]
    unknown: Sequence[str] = ()
    trusts_near_rows: bool = False


def fit_calibration(design: Design, table: pd.DataFrame) -> Calibration:
    """The bounds are fitted to errors on groups that the mix of opinions had not seen."""
    known = table[table.kind != "unknown"]
    held_out = []
    for group, own in known.groupby("group"):
        mix = _fit_trust(design, known[known.group != group])
        facts = _columns(own)
        doubts = mix.doubts(facts)
        found = {name: doubts[name] for name in design.doubts}
        found["error"] = own.truth - mix.value(facts)
        found["variance"] = mix.sampling_variance(facts)
        held_out.append(pd.DataFrame(found, own.index))
    errors = pd.concat(held_out).assign(weight=kind_weights(known))
    return replace(
        _fit_trust(design, known),
        below=fit_bound(design.doubts, errors, -1),
        above=fit_bound(design.doubts, errors, 1),
        unknown=_fit_unknown(design, table),
    )


def leaving_groups_out(design: Design, table: pd.DataFrame, tested: pd.DataFrame) -> pd.DataFrame:
    """Each group of `tested`, judged by a calibration that was fitted on `table`'s others."""
    return pd.concat(
        judged(fit_calibration(design, table[table.group != group]), own)
        for group, own in tested.groupby("group")
    ).sort_index()


def _columns(table: pd.DataFrame) -> Facts:
    return {name: values.to_numpy() for name, values in table.select_dtypes("number").items()}


def kind_weights(table: pd.DataFrame) -> pd.Series:
    """A group with many batches counts for more, but not in proportion."""
    weights = table.groupby(["kind", "group"]).kind.transform("size") ** -0.5
    weights *= table.kind.map(KIND_WEIGHTS) / weights.groupby(table.kind).transform("sum")
    return weights / weights.sum()


def _fit_trust(design: Design, table: pd.DataFrame) -> Calibration:
    facts = _columns(table)
    names = [(opinion, name) for opinion, cues in design.trust.items() for name in cues]
    if not names:
        return Calibration({})
    roots = np.sqrt(kind_weights(table).to_numpy())
    values = {name: cue(name, facts) for _, name in names}
    needed = {name: column for name, column in facts.items() if not name.startswith("near")}

    def calibration(factors: np.ndarray) -> Calibration:
        trust = {opinion: {"constant": 0.0} for opinion in design.trust}
        for (opinion, name), factor in zip(names, factors, strict=True):
            if name == "constant":
                trust[opinion]["constant"] += factor
            else:
                trust[opinion][name] = factor / values[name].std()
                trust[opinion]["constant"] -= trust[opinion][name] * values[name].mean()
        return Calibration(trust, trusts_near_rows=design.trusts_near_rows)

    def residuals(factors: np.ndarray) -> np.ndarray:
        errors = calibration(factors).value(needed) - facts["truth"]
        robust = errors / (1 + (errors / _OUTLIER) ** 2) ** 0.25
        return np.append(roots * robust, _PENALTY * factors)

    return calibration(least_squares(residuals, np.zeros(len(names)), ftol=1e-5).x)


def fit_bound(doubts: Sequence[str], errors: pd.DataFrame, side: int) -> dict[str, float]:
    """Quantile regression, on doubts that add in quadrature."""
    squares = errors[list(doubts)].to_numpy() ** 2
    misses, variances, weights = errors[["error", "variance", "weight"]].to_numpy().T
    z, tail = ndtri(0.95), _TAILS[side]

    def loss(factors: np.ndarray) -> tuple[float, np.ndarray]:
        deviations = np.sqrt(variances + squares @ factors**2 + 1e-9)
        beyond = side * misses - z * deviations
        losses = _SMOOTHING * np.logaddexp(0, beyond / _SMOOTHING) - tail * beyond
        slopes = weights * (tail - expit(beyond / _SMOOTHING)) * z / deviations
        return 100 * weights @ losses, 100 * slopes @ squares * factors

    start = 0.02 / np.sqrt(squares.mean(axis=0))
    factors = np.abs(minimize(loss, start, jac=True, method="L-BFGS-B").x)
    return dict(zip(doubts, factors, strict=True))


def _fit_unknown(design: Design, table: pd.DataFrame) -> dict[str, float]:
    """Logistic regression, on the batches that have far rows."""
    if not design.unknown:
        return {}
    far = table[table["far share"] > 0]
    fitted = LogisticRegression(C=10).fit(far[list(design.unknown)], far.kind == "unknown")
    return {
        "constant": fitted.intercept_[0],
        **dict(zip(design.unknown, fitted.coef_[0], strict=True)),
    }
