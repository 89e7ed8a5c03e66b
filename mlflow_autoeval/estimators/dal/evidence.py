"""What a fitted `dal` finds in a batch, before its opinions are weighed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlflow_autoeval.data.outputs import Outputs
from mlflow_autoeval.estimators.dal.calibration import Facts
from mlflow_autoeval.estimators.dal.class_mix import under_own_mix
from mlflow_autoeval.estimators.dal.drift import newness, weight_of_a_fault
from mlflow_autoeval.estimators.dal.ensemble import members_proba
from mlflow_autoeval.estimators.dal.extension import extend_to_batch
from mlflow_autoeval.estimators.dal.novelty import Novelty
from mlflow_autoeval.estimators.dal.opinions import Fold, Opinions, of_rows
from mlflow_autoeval.estimators.dal.probe import Agreement, Probe, resolution
from mlflow_autoeval.estimators.dal.signals import Signals, group_signals
from mlflow_autoeval.estimators.dal.state import DalState
from mlflow_autoeval.estimators.intervals import beyond_noise
from mlflow_autoeval.estimators.row_statistics import mean_copies
from mlflow_autoeval.tasks.classification.counts import log_odds


@dataclass(frozen=True)
class Evidence:
    """`proba_correct` has each opinion's chances. The ensemble's cover every row, and the others'
    may cover only the first, as `class_proba` does. `far` marks those of them that may be of no
    known class, and `near_facts` are the rest's.
    """

    facts: Facts
    proba_correct: dict[str, np.ndarray]
    class_proba: dict[str, np.ndarray]
    novelty: Novelty
    squared_gaps: np.ndarray
    far: np.ndarray | None = None
    near_facts: Facts | None = None
    has_encoder: bool = False


def gather(
    state: DalState, outputs: Outputs, sample: Outputs, embeddings: np.ndarray | None
) -> Evidence:
    """`sample` and `embeddings` are of the first rows."""
    evidence = _of_known_rows(state, outputs, sample, embeddings)
    if state.encoder is None or embeddings is None:
        return evidence
    evidence = replace(evidence, has_encoder=True)
    predictions = outputs.predictions[: len(embeddings)]
    far = state.encoder.far_rows.far_rows(embeddings, predictions)
    if not far.any():
        return evidence
    cues = state.encoder.far_rows.cues(state.encoder.probe, embeddings, predictions, far)
    near_facts = None
    if not far.all():
        near = sample.take(np.flatnonzero(~far))
        near_facts = _of_known_rows(state, near, near, embeddings[~far]).facts
    variance = state.encoder.far_rows.share_variance(far, predictions, len(outputs))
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
    }
    own_mix = under_own_mix(opinions[0]["model"], state.folds[0].prior)
    class_proba = {"ensemble": mean_over_folds(lambda group: group.class_proba)}
    all_groups = [group for groups in by_fold for group in groups]
    novelty = state.novelty_detector.novelty(all_groups, min(1, len(sample) / state.group_rows))
    residuals = state.sets.held_out - state.sets.accuracies
    local_variance = beyond_noise(residuals, state.sets.sampling_variances, novelty.similarity)
    reference = state.reference
    squared_gaps = reference.inputs.squared_gaps(sample)
    drift = newness(squared_gaps.sum())
    # Copies of a row count once, unless the reference shows that such rows recur by chance.
    copies = mean_copies(outputs) / (1 + reference.collision_rate * (len(outputs) - 1))
    facts = {
        "ensemble": ensemble.mean(dtype=float) + (1 - drift) * reference.ensemble_shortfall,
        "confidence": proba_correct["confidence"].mean() + reference.underconfidence,
        "own mix": Agreement.of(own_mix, sample.predictions).observed + reference.underconfidence,
        "reference": reference.accuracy,
        "chance": state.folds[0].prior[sample.predictions].mean(),
        "rows": len(outputs) / max(copies, 1),
        "extension variance": extension_variance,
        "reference error": reference.variance**0.5,
        "reference rows": reference.rows,
        "meta-set error": local_variance**0.5,
        "member spread": members.mean(axis=0).std(),
        "drift": drift,
        "mean confidence": proba_correct["confidence"].mean(),
        "mix change": np.linalg.norm(opinions[0]["model"].mean(axis=0) - state.folds[0].prior),
        "novelty": novelty.score,
    }
    facts["remoteness"] = drift
    if reference.columns is not None and reference.coverage is not None:
        remoteness = reference.coverage.remoteness(reference.columns.points(sample))
        facts["remoteness"] = remoteness * weight_of_a_fault(squared_gaps)
    if reference.second_class is not None:
        second = reference.second_class(log_odds(outputs)).astype(np.float32)
        proba_correct["confidence"] = np.where(outputs.predictions == 1, second, 1 - second)
        facts["confidence"] = proba_correct["confidence"].mean(dtype=float)
    else:  # its rows are a sample, and the ensemble knows how that differs from the rest
        facts["confidence"] += ensemble.mean() - ensemble[: len(sample)].mean()
    if probed := _probed(state, sample, embeddings):
        seen = sample.take(slice(len(probed[0][1])))
        probe_facts, class_proba["probe"] = _probes_opinion(probed, seen.predictions)
        facts |= probe_facts
        facts["ensemble resolution"] = resolution(class_proba["ensemble"][: len(seen)])
        # The ensemble knows how the probe's few rows differ from the rest.
        facts["probe"] += ensemble.mean() - ensemble[: len(seen)].mean()
        proba_correct["probe"] = class_proba["probe"][np.arange(len(seen)), seen.predictions]
    for name, chances in proba_correct.items():
        facts[name] = np.clip(facts[name], 0, 1)
        facts[f"{name} row variance"] = np.mean(chances * (1 - chances))
    plain = {name: float(value) for name, value in facts.items()}
    return Evidence(plain, proba_correct, class_proba, novelty, squared_gaps)


def _in_groups(fold: Fold, sample: Outputs, opinions: Opinions, size: int) -> Sequence[Signals]:
    """Groups of about the meta-sets' size, so that a batch's size cannot bias its signals."""
    groups = np.array_split(np.arange(len(sample)), max(1, round(len(sample) / size)))
    return [group_signals(fold, sample.take(rows), of_rows(opinions, rows)) for rows in groups]


def _probed(
    state: DalState, sample: Outputs, embeddings: np.ndarray | None
) -> list[tuple[Probe, np.ndarray]]:
    """Each probe that can speak, with the rows as it sees them."""
    if state.encoder is not None and embeddings is not None:
        return [(state.encoder.probe, embeddings)]
    return [
        (fold.probe, fold.features.projection.transform(sample.features))
        for fold in state.folds
        if fold.probe is not None and fold.features is not None
    ]


def _probes_opinion(
    probed: Sequence[tuple[Probe, np.ndarray]], predictions: np.ndarray
) -> tuple[Facts, np.ndarray]:
    """Their mean facts, and the last one's class probabilities."""
    found = []
    for probe, inputs in probed:
        probabilities = probe.probabilities(inputs)
        accuracy = probe.accuracy(probabilities, predictions)
        found.append((accuracy, probe.gain, probe.batch_resolution(inputs), probe.newness(inputs)))
    names = ("probe", "probe gain", "probe resolution", "new source")
    return dict(zip(names, np.mean(found, axis=0), strict=True)), probabilities
