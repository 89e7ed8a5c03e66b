"""What a fitted `dal` finds in a batch, before its opinions are weighed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.dal.calibration import Facts
from mlflow_autoeval.estimators.dal.class_mix import under_own_mix
from mlflow_autoeval.estimators.dal.drift import newness
from mlflow_autoeval.estimators.dal.encoder_opinion import Agreement
from mlflow_autoeval.estimators.dal.ensemble import members_proba
from mlflow_autoeval.estimators.dal.extension import extend_to_batch
from mlflow_autoeval.estimators.dal.novelty import Novelty
from mlflow_autoeval.estimators.dal.opinions import Fold, Opinions, of_rows
from mlflow_autoeval.estimators.dal.signals import Signals, group_signals
from mlflow_autoeval.estimators.dal.state import DalState, EncoderState
from mlflow_autoeval.estimators.intervals import beyond_noise
from mlflow_autoeval.estimators.row_statistics import mean_copies


@dataclass(frozen=True)
class Evidence:
    """`proba_correct` has each opinion's chances. The ensemble's cover every row, and the others'
    the first rows, as `class_proba` does. `far` marks those of them that may be of no known class,
    and `near_facts` are the rest's.
    """

    facts: Facts
    proba_correct: dict[str, np.ndarray]
    class_proba: dict[str, np.ndarray]
    novelty: Novelty
    squared_gaps: np.ndarray
    far: np.ndarray | None = None
    near_facts: Facts | None = None


def gather(
    state: DalState, outputs: Outputs, sample: Outputs, embeddings: np.ndarray | None
) -> Evidence:
    """`sample` and `embeddings` are of the first rows."""
    evidence = _of_known_rows(state, outputs, sample, embeddings)
    if state.encoder is None or embeddings is None:
        return evidence
    far = state.encoder.far_rows.far_rows(embeddings)
    if not far.any():
        return evidence
    predictions = outputs.predictions[: len(embeddings)]
    cues = state.encoder.far_rows.cues(state.encoder.opinion, embeddings, predictions, far)
    near_facts = None
    if not far.all():
        near = sample.take(np.flatnonzero(~far))
        near_facts = _of_known_rows(state, near, near, embeddings[~far]).facts
    variance = state.encoder.far_rows.share_variance(far, len(outputs))
    facts = evidence.facts | cues | {"far share": float(far.mean()), "far share variance": variance}
    return replace(evidence, facts=facts, far=far, near_facts=near_facts)


def _of_known_rows(
    state: DalState, outputs: Outputs, sample: Outputs, embeddings: np.ndarray | None
) -> Evidence:
    """Each fold judges the sample, and their mean is extended to every row."""
    opinions = [fold.opinions(sample) for fold in state.folds]
    by_fold = [
        _in_groups(fold, sample, each, state.group_rows)
        for fold, each in zip(state.folds, opinions, strict=True)
    ]

    def mean_over_folds(of_group: Callable[[Signals], np.ndarray]) -> np.ndarray:
        return np.mean([np.concatenate(list(map(of_group, groups))) for groups in by_fold], axis=0)

    members = mean_over_folds(lambda group: members_proba(state.ensemble, group))
    ensemble, extension_variance = extend_to_batch(state.folds[0], outputs, members.mean(axis=1))
    proba_correct = {
        "ensemble": ensemble,
        "confidence": mean_over_folds(lambda group: group.rows["confidence/probability"]),
        "balanced": mean_over_folds(lambda group: group.rows["balanced/probability"]),
    }
    own_mix = under_own_mix(opinions[0]["model"], state.folds[0].prior)
    class_proba = {"ensemble": mean_over_folds(lambda group: group.class_proba)}
    all_groups = [group for groups in by_fold for group in groups]
    novelty = state.novelty_detector.novelty(all_groups, min(1, len(sample) / state.group_rows))
    residuals = state.sets.held_out - state.sets.accuracies
    local_variance = beyond_noise(residuals, state.sets.sampling_variances, novelty.similarity)
    reference = state.reference
    squared_gaps = reference.inputs.squared_gaps(sample)
    # Copies of a row count once, unless the reference shows that such rows recur by chance.
    copies = mean_copies(outputs) / (1 + reference.collision_rate * (len(outputs) - 1))
    facts = {
        "ensemble": ensemble.mean(dtype=float),
        "confidence": proba_correct["confidence"].mean() + reference.underconfidence,
        # Balancing takes a new class mix for damage, so it may only speak up for a batch.
        "balanced": max(
            proba_correct["balanced"].mean() + reference.underconfidence, ensemble.mean()
        ),
        "own mix": Agreement.of(own_mix, sample.predictions).observed + reference.underconfidence,
        "reference": reference.accuracy,
        "chance": state.folds[0].prior[sample.predictions].mean(),
        "rows": len(outputs) / max(copies, 1),
        "extension variance": extension_variance,
        "reference error": reference.variance**0.5,
        "meta-set error": local_variance**0.5,
        "member spread": members.mean(axis=0).std(),
        "drift": newness(squared_gaps.sum()),
        "novelty": novelty.score,
    }
    if state.encoder is not None and embeddings is not None:
        seen = sample.take(slice(len(embeddings)))
        auxiliary = np.mean([each["auxiliary"][: len(seen)] for each in opinions], axis=0)
        probabilities = state.encoder.opinion.probabilities(embeddings)
        facts |= _encoder_facts(state.encoder, embeddings, probabilities, seen, auxiliary)
        # The ensemble knows how the encoder's few rows differ from the rest.
        facts["encoder"] += facts["ensemble"] - ensemble[: len(seen)].mean()
        proba_correct["encoder"] = probabilities[np.arange(len(seen)), seen.predictions]
        class_proba["encoder"] = probabilities
    for name, chances in proba_correct.items():
        facts[name] = np.clip(facts[name], 0, 1)
        facts[f"{name} row variance"] = np.mean(chances * (1 - chances))
    plain = {name: float(value) for name, value in facts.items()}
    return Evidence(plain, proba_correct, class_proba, novelty, squared_gaps)


def _in_groups(fold: Fold, sample: Outputs, opinions: Opinions, size: int) -> Sequence[Signals]:
    """Groups of about the meta-sets' size, so that a batch's size cannot bias its signals."""
    groups = np.array_split(np.arange(len(sample)), max(1, round(len(sample) / size)))
    return [group_signals(fold, sample.take(rows), of_rows(opinions, rows)) for rows in groups]


def _encoder_facts(
    encoder: EncoderState,
    embeddings: np.ndarray,
    probabilities: np.ndarray,
    seen: Outputs,
    auxiliary: np.ndarray,
) -> Facts:
    return {
        "encoder": encoder.opinion.accuracy(probabilities, seen.predictions),
        "encoder gain": encoder.opinion.gain,
        "encoder agreement": Agreement.of(probabilities, seen.predictions).excess,
        "auxiliary agreement": Agreement.of(auxiliary, seen.predictions).excess,
        "likeness to a shift": encoder.shift_directions.likeness(seen),
        "new source": encoder.opinion.newness(embeddings),
    }
