"""Fit `dal` on a reference and its meta-sets."""

from collections.abc import Collection, Sequence

import numpy as np

from mlflow_autoeval.classifiers.outputs import FEATURES
from mlflow_autoeval.metasets.meta_set import MetaSet
from mlflow_autoeval.metasets.recipes import class_weights, reference_folds
from mlflow_autoeval.methods.buckets import summarise_buckets
from mlflow_autoeval.methods.dal import aggregate
from mlflow_autoeval.methods.dal.familiarity import learn_familiarity
from mlflow_autoeval.methods.dal.opinions import (
    has_enough_of_each_class,
    learn_opinions,
    learn_stacker,
    row_opinions,
)
from mlflow_autoeval.methods.dal.resemblance import learn_resemblance
from mlflow_autoeval.methods.dal.signals import Signals, group_signals
from mlflow_autoeval.methods.dal_f import feature_summary
from mlflow_autoeval.methods.method import Labelled, State, nested
from mlflow_autoeval.methods.probabilities import confidence
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.dal_caution import described_inputs
from mlflow_autoeval.regressor.dal_estimate import estimate_dal

_MOST_HALF_ROWS = 10_000
_MOST_GROUP_ROWS = 512
_CLEAN_WEIGHT = 3
_TEST_EVERY = 10  # of so many pairs of meta-sets, one pair is kept out of the fit


def fit_dal(
    reference: Labelled,
    meta_sets: Sequence[MetaSet],
    sets: Sequence[Labelled],
    kind: str,
    options: Options,
    without: Collection[str] = (),
) -> State:
    """Fit on most of the meta-sets, and measure the finished estimator on the others."""
    folds = reference_folds(reference.labels)
    # The paper's recipe draws from the whole reference, and a half must not judge its own rows.
    sets = [
        each.take(np.flatnonzero(folds[drawn.rows] == drawn.fold)[:_MOST_GROUP_ROWS])
        for each, drawn in zip(sets, meta_sets, strict=True)
    ]
    usable = np.flatnonzero([len(each.labels) > 0 for each in sets])
    test = usable[usable // 2 % _TEST_EVERY == _TEST_EVERY // 2]
    test = test if len(test) else usable[-1:]
    training = np.setdiff1d(usable, test)
    state = _learn(
        reference, [meta_sets[i] for i in training], [sets[i] for i in training], options, without
    )
    estimates = [
        estimate_dal(state, kind, sets[i].outputs, None, 0.9, [1 - meta_sets[i].fold]).accuracy
        for i in test
    ]
    return state | {
        "set_numbers": training,
        "test_estimates": np.array(estimates),
        "test_accuracies": np.array([sets[i].accuracy for i in test]),
    }


def _learn(
    reference: Labelled,
    meta_sets: Sequence[MetaSet],
    sets: Sequence[Labelled],
    options: Options,
    without: Collection[str],
) -> State:
    """Each meta-set is judged by what was learnt from the other half of the reference."""
    rng, folds = np.random.default_rng(options.seed), reference_folds(reference.labels)
    halves = [
        learn_opinions(
            reference.take(np.flatnonzero(folds == fold)[:_MOST_HALF_ROWS]),
            [each for each, drawn in zip(sets, meta_sets, strict=True) if drawn.fold == fold],
            options,
            rng,
            by_class=has_enough_of_each_class(reference.labels),
        )
        for fold in (0, 1)
    ]
    judges = [halves[1 - drawn.fold] for drawn in meta_sets]
    all_opinions = [
        row_opinions(half, each.outputs) for half, each in zip(judges, sets, strict=True)
    ]
    stacker = learn_stacker(all_opinions, np.concatenate([each.labels for each in sets]), rng)
    for half in halves:
        half |= nested("stacker", stacker)
    groups: list[Signals] = []
    correct, numbers, whole = [], [], []
    for number, (each, half, opinions) in enumerate(zip(sets, judges, all_opinions, strict=True)):
        whole.append(len(groups))
        for rows in (slice(None), _resampled(each.labels, rng)):
            part = {name: values[rows] for name, values in opinions.items()}
            groups.append(group_signals(half, each.outputs.take(rows), part))
            correct.append(each.correct[rows])
            numbers.append(number)
    # Most real batches are healthy, so a shift that barely shows must not be presumed.
    weights = np.array([1 if meta_sets[number].shifts else _CLEAN_WEIGHT for number in numbers])
    learnt = aggregate.learn_correctness(groups, correct, np.array(numbers), weights, rng, without)
    state = nested("half0", halves[0]) | nested("half1", halves[1]) | nested("correctness", learnt)
    state |= nested("familiarity", learn_familiarity([groups[i] for i in whole]))
    state |= _held_out(learnt, [groups[i] for i in whole], sets) | _paper_statistics(
        reference, options
    )
    shifts = [drawn.shifts for drawn in meta_sets]
    state |= nested("resemblance", learn_resemblance([each.outputs for each in sets], shifts))
    accuracy, count = reference.accuracy, len(reference.labels)
    smoothed = (accuracy * count + 1) / (count + 2)
    return state | {
        "group_rows": np.array([round(np.mean([len(each.labels) for each in sets]))]),
        "outclasses_witness": np.array([_outclasses_witness(halves[0], reference, folds)]),
        "input_mean": described_inputs(reference.outputs).mean(axis=0),
        "reference_accuracy": np.array([accuracy]),
        "reference_variance": np.array([smoothed * (1 - smoothed) / count]),
    }


def _outclasses_witness(half: State, reference: Labelled, folds: np.ndarray) -> bool:
    unseen = reference.take(np.flatnonzero(folds == 1)[:_MOST_HALF_ROWS])
    witness = row_opinions(half, unseen.outputs).get("witness")
    if witness is None:
        return False
    return bool(
        np.mean(witness.argmax(axis=1) != unseen.labels) > 1.5 * (1 - unseen.accuracy) + 0.04
    )


def _resampled(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another class mix or a much smaller size, at no cost in forward passes."""
    if rng.random() < 0.25:
        return np.arange(int(np.exp(rng.uniform(0, np.log(len(labels))))))
    weights = class_weights(rng, labels, extreme=False)
    return rng.choice(len(labels), max(1, 3 * len(labels) // 4), p=weights / weights.sum())


def _held_out(learnt: State, groups: Sequence[Signals], sets: Sequence[Labelled]) -> State:
    hidden = aggregate.held_out_members(np.arange(len(groups))).T
    rights = [
        aggregate.chance_right(learnt, g)[m].mean(axis=0)
        for g, m in zip(groups, hidden, strict=True)
    ]
    estimates = np.array([right.mean() for right in rights], float)
    return {
        "held_out": estimates,
        "set_accuracies": np.array([each.accuracy for each in sets]),
        "set_noise": np.array([np.mean(right * (1 - right)) / len(right) for right in rights]),
        "set_positions": np.array([group.mean_confidence for group in groups]),
    }


def _paper_statistics(reference: Labelled, options: Options) -> State:
    signals = {"confidence": confidence(reference.outputs)}
    if FEATURES in reference.outputs:
        signals["feature"] = feature_summary(reference.outputs)
    state: State = {}
    for name, values in signals.items():
        state |= nested(name, summarise_buckets(values, options.buckets, options.binning))
    return state
