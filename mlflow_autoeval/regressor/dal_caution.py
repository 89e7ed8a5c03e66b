"""What `dal` allows for because real shift is not a meta-set.

The constants were set on the benchmark's development sets, tables and text. docs/methods.md gives
the reasoning for each.
"""

import numpy as np

from mlflow_autoeval.classifiers.outputs import DESCRIPTOR, FEATURES, Outputs
from mlflow_autoeval.methods.dal.aggregate import MEMBERS, PLAIN_MEMBERS
from mlflow_autoeval.methods.method import State

EXTRAPOLATING = 1.5  # the novelty above which a batch is unlike every meta-set
_RESIDUAL_SHARE = 0.15  # held-out residuals come from a quarter of the members, on few rows
_LEAST_DEVIATION = 0.007


def combined(state: State, members: np.ndarray) -> np.ndarray:
    """The members' (N, members) chances as one.

    A model far better than the witness, such as a pretrained one, also carries over to new sources
    far better. After a mild drop, dissent from the trained opinions is then mostly their own fault.
    """
    plain, others = members[:, :PLAIN_MEMBERS].mean(axis=1), members[:, PLAIN_MEMBERS:].mean(axis=1)
    weight = PLAIN_MEMBERS / MEMBERS
    if state["outclasses_witness"][0]:
        drop = state["reference_accuracy"][0] - plain.mean()
        weight += (1 - weight) * float(np.interp(drop, (0.1, 0.3), (0.8, 0)))
    return weight * plain + (1 - weight) * others


def hedged(
    kind: str,
    learnt: np.ndarray,
    calibrated: np.ndarray,
    balanced: np.ndarray,
    local_variance: float,
) -> np.ndarray:
    """Meta-sets show inputs going wrong, but columns and scores also move when the world does.

    Calibrated confidence is then right, or balanced confidence if the class mix has held. They
    gain weight where the meta-sets themselves left the answer unclear.
    """
    if kind not in ("table", "scores"):
        return learnt
    weight = 0.8 * local_variance / (local_variance + 0.07**2)
    hopeful = 0.4 * calibrated + 0.6 * balanced
    # Balancing takes a changed class mix for damage, so it may only ever raise the estimate.
    right = learnt + weight * (hopeful - learnt) * (hopeful.mean() > learnt.mean())
    # With no inputs to look at, a fault and a real change are about equally likely.
    return (right + calibrated) / 2 if kind == "scores" else right


def shift_variance(
    state: State, local_variance: float, opinions: np.ndarray, novelty: float
) -> float:
    """Error on similar meta-sets, disagreement, the reference's own sampling error, and novelty."""
    beyond = min(0.15 * max(novelty - 1, 0), 0.35)
    known = _RESIDUAL_SHARE * local_variance + 2 * opinions.var() + state["reference_variance"][0]
    return float(known + _LEAST_DEVIATION**2 + beyond**2)


def unseen_error(state: State, kind: str, accuracy: float, sample: Outputs) -> tuple[float, float]:
    """Further standard deviations, below and above the estimate, for shifts that no meta-set has.

    They grow with the drop. The lower is the larger, since confident errors go unseen.
    """
    above_chance = accuracy - 1 / sample.log_probs.shape[1]
    drop = min(state["reference_accuracy"][0] - accuracy, above_chance)
    below = float(np.clip(0.3 * drop, 0, 0.04))
    if kind not in ("table", "text"):
        return below, 0.6 * below
    # Where columns or vocabulary have moved, their relation to the label may have moved too.
    inputs = described_inputs(sample)
    squares = (inputs.mean(axis=0) - state["input_mean"]) ** 2 - inputs.var(axis=0) / len(sample)
    if kind == "table":
        drift = min(0.7 * (max(squares.mean(), 0) ** 0.5 - 0.05), 0.14)
    else:
        drift = min(0.15 * max(squares.sum(), 0) ** 0.5, 0.05)
    return float(np.hypot(below, max(drift, 0))), below


def described_inputs(outputs: Outputs) -> np.ndarray:
    """The rows as seen without the model, where there is such a view."""
    return outputs.arrays.get(DESCRIPTOR, outputs.arrays.get(FEATURES, np.zeros((len(outputs), 0))))
