"""What `dal` allows for because real shift is not a meta-set. `settings.py` gives the reasons."""

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.dal import settings
from mlflow_autoeval.estimators.dal.state import ReferenceSummary, described_inputs
from mlflow_autoeval.modalities.modality import Modality


def weighted_mean(members: np.ndarray, reference: ReferenceSummary) -> np.ndarray:
    """The members' (N, members) chances as one."""
    plain = members[:, : settings.PLAIN_MEMBERS].mean(axis=1)
    others = members[:, settings.PLAIN_MEMBERS :].mean(axis=1)
    weight = settings.PLAIN_MEMBERS / settings.MEMBERS
    if reference.is_strong_model:
        drop = reference.accuracy - plain.mean()
        extra = np.interp(drop, settings.STRONG_MODEL_DROPS, (settings.STRONG_MODEL_WEIGHT, 0))
        weight += (1 - weight) * float(extra)
    return weight * plain + (1 - weight) * others


def shrunk_to_confidence(
    proba_correct: np.ndarray,
    calibrated: np.ndarray,
    balanced: np.ndarray,
    local_variance: float,
    modality: Modality,
) -> np.ndarray:
    """Meta-sets show inputs going wrong. Where it is the world that moved, confidence is right."""
    if not modality.moves_with_the_world:
        return proba_correct
    confidence = (1 - settings.BALANCED_SHARE) * calibrated + settings.BALANCED_SHARE * balanced
    # Balancing takes a changed class mix for damage, so it may only ever raise the estimate.
    if confidence.mean() > proba_correct.mean():
        doubt = local_variance / (local_variance + settings.HALF_SHRINKAGE_ERROR**2)
        shrinkage = settings.MOST_SHRINKAGE * doubt
        proba_correct = proba_correct + shrinkage * (confidence - proba_correct)
    if modality.shows_inputs:
        return proba_correct
    # With no inputs to look at, a fault and a real change are about equally likely.
    return (proba_correct + calibrated) / 2


def shift_variance(
    local_variance: float, estimates: np.ndarray, novelty: float, reference: ReferenceSummary
) -> float:
    """Error on similar meta-sets, disagreement, the reference's own sampling error, and novelty."""
    beyond = settings.NOVELTY_DEVIATION * max(novelty - 1, 0)
    return float(
        settings.RESIDUAL_SHARE * local_variance
        + settings.DISAGREEMENT_FACTOR * estimates.var()
        + reference.variance
        + settings.LEAST_DEVIATION**2
        + min(beyond, settings.MOST_NOVELTY_DEVIATION) ** 2
    )


def unseen_error(
    accuracy: float, sample: Outputs, reference: ReferenceSummary, modality: Modality
) -> tuple[float, float]:
    """Further standard deviations, below and above the estimate, for shifts in no meta-set."""
    above_chance = accuracy - 1 / sample.log_probs.shape[1]
    drop = min(reference.accuracy - accuracy, above_chance)
    below = float(np.clip(settings.UNSEEN_SHARE_OF_DROP * drop, 0, settings.MOST_UNSEEN_DEVIATION))
    inputs = described_inputs(sample)
    sampling_variance = inputs.var(axis=0) / len(sample)
    squared_gaps = (inputs.mean(axis=0) - reference.input_mean) ** 2 - sampling_variance
    drift = modality.concept_drift(squared_gaps)
    if drift is None:
        return below, settings.UNSEEN_ABOVE * below
    return float(np.hypot(below, drift)), below
