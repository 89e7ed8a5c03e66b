"""From a published score to an accuracy: a line over the meta-sets, or fid-net's network."""

from collections.abc import Sequence

import numpy as np

from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.methods import fid_net
from mlflow_autoeval.methods.method import Evidence, Labelled, Method, State
from mlflow_autoeval.methods.published import PUBLISHED
from mlflow_autoeval.regressor.estimate import Estimate
from mlflow_autoeval.regressor.intervals import beyond_noise, interval

_MOST_PIECES = 8
_HELD_OUT_FOLDS = 3


def fit_published(
    name: str, evidence: Evidence, sets: Sequence[Labelled], fitted: dict[str, State]
) -> State:
    """`fitted` holds the states of methods fitted so far, whose scores may be the same."""
    method = PUBLISHED[name]
    twins = [state for other, state in fitted.items() if PUBLISHED.get(other) is method]
    state = dict(twins[0]) if twins else _scored(method, evidence, sets)
    accuracies = state["set_accuracies"]
    if name != "fid-net":
        return state | {"held_out": _leave_one_out(state["set_scores"][0], accuracies)}
    moments = fid_net.Moments(state, [each.outputs for each in sets], state["set_scores"][0])
    folds = np.arange(len(sets)) % _HELD_OUT_FOLDS
    seed = evidence.options.seed
    networks = [
        fid_net.train(moments, accuracies, folds != k, seed) for k in range(_HELD_OUT_FOLDS)
    ]
    held_out = np.choose(folds, [fid_net.predict(network, moments) for network in networks])
    return state | {"networks": np.array(networks), "held_out": held_out}


def estimate_published(name: str, state: State, outputs: Outputs, level: float) -> Estimate:
    method, accuracies = PUBLISHED[name], state["set_accuracies"]
    score = method.score(state, outputs)
    pieces = _pieces(outputs, state["sizes"])
    scores = np.array(
        [score if piece is outputs else method.score(state, piece) for piece in pieces]
    )
    set_scores, matched = _set_scores_at(state, len(pieces[0])), scores.mean()
    if name == "fid-net":
        # The network knows only distances at the meta-sets' own size.
        scores = scores + (state["set_scores"][0].mean() - set_scores.mean())
        moments = fid_net.Moments(state, pieces, scores.clip(0))
        estimate = np.mean([fid_net.predict(network, moments) for network in state["networks"]])
        held_out = state["held_out"]
    else:
        estimate = _line(set_scores, accuracies, matched)
        held_out = _leave_one_out(set_scores, accuracies)
    estimate = float(np.clip(estimate, 0, 1))
    noise = accuracies * (1 - accuracies) / state["sizes"][0]
    variance = beyond_noise(held_out - accuracies, noise, np.ones(len(noise)))
    low, high = set_scores.min(), set_scores.max()
    overshoot = max(low - matched, matched - high, 0) / (high - low + 1e-12)
    unfamiliar = None
    if overshoot > 0.05:
        unfamiliar = f"its score ({matched:.3g}) is outside their range ({low:.3g} to {high:.3g})"
        variance = 2 * variance + min(overshoot, 0.3) ** 2
    bounds = interval(estimate, variance, len(outputs), level)
    return Estimate(estimate, *bounds, unfamiliar, {"score": score})


def _scored(method: Method, evidence: Evidence, sets: Sequence[Labelled]) -> State:
    """Score every set, and also its first rows where the number of rows biases the score."""
    state, size = method.summarise(evidence), len(sets[0].labels)
    sizes = [size]
    if not method.row_mean and evidence.options.recipe != "paper":
        sizes += [size // 3, max(size // 9, 1)]
    scores = [[method.score(state, each.outputs.take(slice(n))) for each in sets] for n in sizes]
    accuracies = np.array([each.accuracy for each in sets])
    return state | {
        "sizes": np.array(sizes),
        "set_scores": np.array(scores),
        "set_accuracies": accuracies,
    }


def _pieces(outputs: Outputs, sizes: np.ndarray) -> list[Outputs]:
    """A large batch is scored in pieces of the meta-sets' size, so that both are biased alike."""
    if len(sizes) == 1 or len(outputs) <= sizes[0]:
        return [outputs]
    count = min(-(-len(outputs) // sizes[0]), _MOST_PIECES)
    starts = np.linspace(0, len(outputs) - sizes[0], count).astype(int)
    return [outputs.take(slice(start, start + sizes[0])) for start in starts]


def _set_scores_at(state: State, rows: int) -> np.ndarray:
    """The meta-sets' scores had they this many rows. Bias is close to linear in 1 / rows."""
    unit = np.eye(len(state["sizes"]))
    weights = [np.interp(1 / rows, 1 / state["sizes"], column) for column in unit]
    return np.array(weights) @ state["set_scores"]


def _line(scores: np.ndarray, accuracies: np.ndarray, at: np.ndarray) -> np.ndarray:
    centred = scores - scores.mean()
    slope = centred @ accuracies / (centred @ centred) if np.ptp(scores) > 1e-12 else 0
    return accuracies.mean() + slope * (at - scores.mean())


def _leave_one_out(scores: np.ndarray, accuracies: np.ndarray) -> np.ndarray:
    """Each set's estimate by the line through all the others, in closed form."""
    centred = scores - scores.mean()
    leverage = 1 / len(scores) + centred**2 / (centred @ centred + 1e-24)
    residuals = (accuracies - _line(scores, accuracies, scores)) / (1 - leverage).clip(1e-6)
    return (accuracies - residuals).clip(0, 1)
