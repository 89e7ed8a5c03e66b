"""Estimate with a fitted `dal`."""

from collections.abc import Callable, Sequence

import numpy as np

from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.methods.buckets import bucket_shares, shift_from
from mlflow_autoeval.methods.dal import aggregate
from mlflow_autoeval.methods.dal.extension import expected_confusion, extend_to_batch
from mlflow_autoeval.methods.dal.familiarity import familiarity
from mlflow_autoeval.methods.dal.opinions import row_opinions
from mlflow_autoeval.methods.dal.resemblance import looks_like
from mlflow_autoeval.methods.dal.signals import Signals, group_signals
from mlflow_autoeval.methods.dal_f import feature_summary
from mlflow_autoeval.methods.method import State, within
from mlflow_autoeval.methods.probabilities import confidence
from mlflow_autoeval.regressor import dal_caution as caution
from mlflow_autoeval.regressor.estimate import Breakdown, Estimate
from mlflow_autoeval.regressor.intervals import beyond_noise, interval

_SAMPLE_ROWS = 5000  # where no extra view limits the sample


def estimate_dal(
    state: State,
    kind: str,
    outputs: Outputs,
    sample: Outputs | None,
    level: float,
    judges: Sequence[int] = (0, 1),
) -> Estimate:
    """The halves of the reference judge the sample, and the result is extended to every row."""
    sample = sample or outputs.take(slice(_SAMPLE_ROWS))
    halves = [within(f"half{fold}", state) for fold in judges]
    group_rows = int(state["group_rows"][0])
    by_half = [_in_groups(half, sample, group_rows) for half in halves]
    groups = [group for each in by_half for group in each]
    learnt = within("correctness", state)

    def by_row(values: Callable[[Signals], np.ndarray]) -> np.ndarray:
        return np.mean(
            [np.concatenate([values(group) for group in each]) for each in by_half], axis=0
        )

    likeness = familiarity(within("familiarity", state), groups, min(1, len(sample) / group_rows))
    local = beyond_noise(
        state["held_out"] - state["set_accuracies"], state["set_noise"], likeness.similarity
    )
    members = by_row(lambda group: aggregate.chance_right(learnt, group).T)
    calibrated = by_row(lambda group: group.rows["confidence/probability"])
    balanced = by_row(lambda group: group.rows["balanced/probability"])
    hedged = caution.hedged(kind, caution.combined(state, members), calibrated, balanced, local)
    right, extension_variance = extend_to_batch(halves[0], outputs, hedged)
    accuracy = float(right.mean(dtype=float))
    opinions = np.append(members.mean(axis=0), np.full(aggregate.MEMBERS, hedged.mean()))
    variance = caution.shift_variance(state, local, opinions, likeness.novelty) + extension_variance
    unseen = caution.unseen_error(state, kind, accuracy, sample)
    bounds = interval(
        accuracy, variance, len(outputs), level, float(np.mean(right * (1 - right))), unseen
    )
    confidences = confidence(outputs)
    breakdown = Breakdown(
        right=right,
        confusion=expected_confusion(outputs.predicted, right, by_row(lambda group: group.classes)),
        similarity=likeness.similarity,
        looks_like=looks_like(within("resemblance", state), sample),
        position=float(calibrated.mean()),
        confidence_shares=bucket_shares(confidences, state["confidence/edges"]),
    )
    statistics = {
        "estimated_macro_f1": float(np.nan_to_num(breakdown.per_class().f1.mean())),
        "confidence_shift": shift_from(within("confidence", state), confidences),
    }
    if "feature/edges" in state:
        statistics["feature_shift"] = shift_from(within("feature", state), feature_summary(outputs))
    unfamiliar = (
        f"most of all in {likeness.strangest}" if likeness.novelty > caution.EXTRAPOLATING else None
    )
    return Estimate(accuracy, *bounds, unfamiliar, statistics, breakdown)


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
