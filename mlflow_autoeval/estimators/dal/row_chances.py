"""From the opinions and the estimate to each row's chances, which give all other metrics."""

import numpy as np
from scipy.special import ndtri

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.dal.calibration import Calibration, Judgement, calibration_for
from mlflow_autoeval.estimators.dal.evidence import Evidence
from mlflow_autoeval.estimators.intervals import accuracy_interval
from mlflow_autoeval.tasks.classification.distribution import ClassDistribution
from mlflow_autoeval.tasks.classification.perturbation import with_mean
from mlflow_autoeval.tasks.classification.task import Classification
from mlflow_autoeval.tasks.distribution import Doubt

_PRIOR_ROWS = 5


def distribution_of(
    evidence: Evidence, judgement: Judgement, outputs: Outputs, task: Classification, doubt: Doubt
) -> ClassDistribution:
    proba_correct = _blended(evidence, judgement, outputs.predictions)
    class_proba = evidence.class_proba["ensemble"].copy()
    unknown_share = judgement.unknown_share
    known = np.ones(len(outputs), bool)
    if unknown_share and evidence.far is not None:
        known[: len(evidence.far)] = ~evidence.far
    if (seen := evidence.class_proba.get("probe")) is not None:
        rows = slice(len(seen))
        classes = len(task.classes)
        class_proba[rows] += judgement.weights["probe"] * (seen[:, :classes] - class_proba[rows])
        # The probe has a further class where the reference had rows of none.
        unknown_share += float(seen[known[rows], classes:].sum() / len(seen))
    proba_correct[~known] = 0
    if known.any():
        chances = proba_correct[known]
        wanted = np.array(judgement.value / known.mean())
        proba_correct[known] = with_mean(chances, chances.mean(dtype=float), wanted)
    unknown_share = min(unknown_share, 1 - judgement.value)
    return ClassDistribution.of(
        task.classes, outputs, proba_correct, class_proba, unknown_share, doubt
    )


def doubt_in(
    evidence: Evidence, judgement: Judgement, calibration: Calibration, level: float
) -> Doubt:
    """What the interval of the accuracy allows for, beyond sampling."""
    facts = evidence.facts
    variance = calibration.sampling_variance(facts)
    by_sampling = accuracy_interval(judgement.value, variance, facts["rows"], level)
    whole = np.array([judgement.lower, judgement.upper]) - judgement.value
    beyond = whole**2 - (np.array(by_sampling) - judgement.value) ** 2
    below, above = np.sqrt(beyond.clip(0)) / ndtri(0.5 + level / 2)
    sampling = Doubt.of_sampling(facts["rows"], facts["reference rows"])
    return Doubt(sampling.rows, below, above, calibration.tilt * np.hypot(below, above))


def _blended(evidence: Evidence, judgement: Judgement, predictions: np.ndarray) -> np.ndarray:
    weights = dict(judgement.weights)
    facts = evidence.facts
    if "confidence" not in weights and evidence.class_proba["ensemble"].shape[1] == 2:
        # Where nothing has moved, the reference knows best which class the mistakes are in.
        unmoved = (1 - facts["drift"]) * calibration_for("scores").weights(facts)["confidence"]
        weights = {name: weight * (1 - unmoved) for name, weight in weights.items()}
        weights["confidence"] = unmoved
    ensemble = evidence.proba_correct["ensemble"]
    blended = np.zeros(len(predictions), np.float32)
    for name, weight in weights.items():
        blended += weight * _on_all_rows(evidence.proba_correct[name], ensemble, predictions)
    return blended.clip(0, 1)


def _on_all_rows(opinion: np.ndarray, ensemble: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Rows that an opinion did not see get the ensemble's chances, moved as their class's were."""
    seen = len(opinion)
    if seen == len(ensemble):
        return opinion
    count = predictions.max() + 1
    rows = np.bincount(predictions[:seen], minlength=count) + _PRIOR_ROWS
    present, wanted = (
        (np.bincount(predictions[:seen], each, count) + _PRIOR_ROWS * each.mean()) / rows
        for each in (ensemble[:seen], opinion)
    )
    rest = predictions[seen:]
    return np.concatenate([opinion, with_mean(ensemble[seen:], present[rest], wanted[rest])])
