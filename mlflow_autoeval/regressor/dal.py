"""Fit `dal` on meta-sets, and estimate with it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from mlflow_autoeval.classifiers.outputs import FEATURES, Outputs
from mlflow_autoeval.metasets.meta_set import MetaSet
from mlflow_autoeval.metasets.recipes import class_weights, reference_folds
from mlflow_autoeval.methods.buckets import bucket_shares, shift_from, summarise_buckets
from mlflow_autoeval.methods.dal import aggregate
from mlflow_autoeval.methods.dal.extension import expected_confusion, extend_to_batch
from mlflow_autoeval.methods.dal.familiarity import Familiarity, familiarity, learn_familiarity
from mlflow_autoeval.methods.dal.opinions import learn_opinions, row_opinions
from mlflow_autoeval.methods.dal.signals import Signals, group_signals
from mlflow_autoeval.methods.dal_f import feature_summary
from mlflow_autoeval.methods.method import Labelled, State, nested, within
from mlflow_autoeval.methods.probabilities import confidence
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.estimate import Breakdown, Estimate
from mlflow_autoeval.regressor.intervals import beyond_noise, interval

_SAMPLE_ROWS = 5000  # where no extra view limits the sample
_MOST_HALF_ROWS = 10_000
_MOST_GROUP_ROWS = 512
_EXTRAPOLATING = 1.5


def fit_dal(
    reference: Labelled,
    meta_sets: Sequence[MetaSet],
    sets: Sequence[Labelled],
    options: Options,
    without: Collection[str] = (),
) -> State:
    """Each meta-set is judged by what was learnt from the other half of the reference."""
    rng, folds = np.random.default_rng(options.seed), reference_folds(reference.labels)
    sets = [each.take(slice(_MOST_GROUP_ROWS)) for each in sets]
    halves = [
        learn_opinions(
            reference.take(np.flatnonzero(folds == fold)[:_MOST_HALF_ROWS]),
            [each for each, drawn in zip(sets, meta_sets, strict=True) if drawn.fold == fold],
            options,
            rng,
        )
        for fold in (0, 1)
    ]
    groups, correct, numbers, whole = [], [], [], []
    for number, (each, drawn) in enumerate(zip(sets, meta_sets, strict=True)):
        half = halves[1 - drawn.fold]
        opinions = row_opinions(half, each.outputs)
        whole.append(len(groups))
        for rows in (slice(None), _resampled(each.labels, rng)):
            part = {name: values[rows] for name, values in opinions.items()}
            groups.append(group_signals(half, each.outputs.take(rows), part))
            correct.append(each.correct[rows])
            numbers.append(number)
    learnt = aggregate.learn_correctness(groups, correct, np.array(numbers), rng, without)
    state = nested("half0", halves[0]) | nested("half1", halves[1]) | nested("correctness", learnt)
    state |= nested("familiarity", learn_familiarity([groups[i] for i in whole]))
    state |= _held_out(learnt, [groups[i] for i in whole], sets) | _paper_statistics(
        reference, options
    )
    accuracy, rows = reference.accuracy, len(reference.labels)
    smoothed = (accuracy * rows + 1) / (rows + 2)
    return state | {
        "group_rows": np.array([len(sets[0].labels)]),
        "reference_variance": np.array([smoothed * (1 - smoothed) / rows]),
    }


def estimate_dal(state: State, outputs: Outputs, sample: Outputs | None, level: float) -> Estimate:
    sample = sample or outputs.take(slice(_SAMPLE_ROWS))
    halves = [within(f"half{fold}", state) for fold in (0, 1)]
    by_half = [_in_groups(half, sample, int(state["group_rows"][0])) for half in halves]
    learnt = within("correctness", state)
    members = np.mean(
        [np.hstack([aggregate.chance_right(learnt, g) for g in groups]) for groups in by_half], 0
    )
    right, extension_variance = extend_to_batch(halves[0], outputs, members.mean(axis=0))
    groups = by_half[0] + by_half[1]
    likeness = familiarity(within("familiarity", state), groups)
    unfamiliar = None
    # A handful of rows is far from any meta-set by chance; its interval is wide anyway.
    novelty = likeness.novelty * min(1.0, len(sample) / state["group_rows"][0]) ** 0.5
    if novelty > _EXTRAPOLATING:
        unfamiliar = f"most of all in {likeness.strangest}"
    variance = _shift_variance(state, replace(likeness, novelty=novelty), members.mean(axis=1))
    accuracy, row_variance = float(right.mean(dtype=float)), float(np.mean(right * (1 - right)))
    bounds = interval(accuracy, variance + extension_variance, len(outputs), level, row_variance)
    classes = np.mean([np.vstack([group.classes for group in groups]) for groups in by_half], 0)
    confidences = confidence(outputs)
    breakdown = Breakdown(
        right=right,
        confusion=expected_confusion(outputs.predicted, right, classes),
        similarity=likeness.similarity,
        position=float(np.mean([_position(group) for group in groups])),
        confidence_shares=bucket_shares(confidences, state["confidence/edges"]),
    )
    statistics = {
        "estimated_macro_f1": float(np.nan_to_num(breakdown.per_class().f1.mean())),
        "confidence_shift": shift_from(within("confidence", state), confidences),
    }
    if "feature/edges" in state:
        statistics["feature_shift"] = shift_from(within("feature", state), feature_summary(outputs))
    return Estimate(accuracy, *bounds, unfamiliar, statistics, breakdown)


def _shift_variance(state: State, likeness: Familiarity, member_estimates: np.ndarray) -> float:
    residuals = state["held_out"] - state["set_accuracies"]
    local = beyond_noise(residuals, state["set_noise"], likeness.similarity)
    q = np.quantile(
        abs(residuals), [0.68, 0.8, 0.9], weights=likeness.similarity, method="inverted_cdf"
    )
    DEBUG.update(
        q68=q[0],
        q8=q[1],
        q9=q[2],
        noise=state["set_noise"] @ likeness.similarity,
        local=local,
        spread=member_estimates.var(),
        novelty=likeness.novelty,
        ref=state["reference_variance"][0],
    )
    beyond = min(0.15 * max(likeness.novelty - 1, 0), 0.35)
    return local + 2 * member_estimates.var() + state["reference_variance"][0] + beyond**2


DEBUG: dict = {}


def _in_groups(half: State, sample: Outputs, size: int) -> list[Signals]:
    """Groups of about the meta-sets' size, so that a batch's size cannot bias its signals."""
    opinions = row_opinions(half, sample)
    pieces = np.array_split(np.arange(len(sample)), max(1, round(len(sample) / size)))
    return [
        group_signals(
            half, sample.take(rows), {name: values[rows] for name, values in opinions.items()}
        )
        for rows in pieces
    ]


def _resampled(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another class mix or a much smaller size, at no cost in forward passes."""
    if rng.random() < 0.25:
        return np.arange(int(np.exp(rng.uniform(0, np.log(len(labels))))))
    weights = class_weights(rng, labels, extreme=False)
    return rng.choice(len(labels), 3 * len(labels) // 4, p=weights / weights.sum())


def _held_out(learnt: State, groups: Sequence[Signals], sets: Sequence[Labelled]) -> State:
    hidden = aggregate.held_out_members(np.arange(len(groups))).T
    rights = [
        aggregate.chance_right(learnt, g)[m].mean(axis=0)
        for g, m in zip(groups, hidden, strict=True)
    ]
    estimates = np.array([right.mean() for right in rights], float)
    return {
        "held_out": estimates,
        "set_scores": estimates[None],
        "set_accuracies": np.array([each.accuracy for each in sets]),
        "set_noise": np.array([np.mean(right * (1 - right)) / len(right) for right in rights]),
        "set_positions": np.array([_position(group) for group in groups]),
    }


def _position(group: Signals) -> float:
    return group.group["confidence/probability mean"]


def _paper_statistics(reference: Labelled, options: Options) -> State:
    signals = {"confidence": confidence(reference.outputs)}
    if FEATURES in reference.outputs:
        signals["feature"] = feature_summary(reference.outputs)
    state: State = {}
    for name, values in signals.items():
        state |= nested(name, summarise_buckets(values, options.buckets, options.binning))
    return state
