"""Second opinions on each row's class, learnt from one half of the reference and its meta-sets."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils.extmath import randomized_svd

from mlflow_autoeval.classifiers.outputs import DESCRIPTOR, FEATURES, REALIGNED, Outputs
from mlflow_autoeval.data.labels import OTHER
from mlflow_autoeval.methods.buckets import summarise_buckets
from mlflow_autoeval.methods.dal import network
from mlflow_autoeval.methods.dal.prototypes import prototypes
from mlflow_autoeval.methods.dal_f import feature_summary
from mlflow_autoeval.methods.method import Labelled, State, nested, within
from mlflow_autoeval.methods.probabilities import confidence, fit_temperature, softmax
from mlflow_autoeval.options import Options

Opinions = dict[str, np.ndarray]  # name to class probabilities, (N, K)
_NEIGHBOURS = 2  # prototypes, which stand for about ten rows
_BANK_ROWS = 7500
_FEWEST_ROWS_OF_A_CLASS = 6
_MOST_STACKED_CLASSES = 50  # beyond this, meta-sets hold too few rows of each


def has_enough_of_each_class(labels: np.ndarray) -> bool:
    """With a row or two for each class, a class that one half knows is one that the other lacks.

    Opinions learnt from a half would then teach that agreement means a mistake.
    """
    labels = labels[labels != OTHER]
    return bool(np.median(np.bincount(labels)[labels]) >= _FEWEST_ROWS_OF_A_CLASS)


def learn_opinions(
    half: Labelled,
    sets: Sequence[Labelled],
    options: Options,
    rng: np.random.Generator,
    *,
    by_class: bool,
) -> State:
    """Without `by_class`, nothing is learnt that depends on which classes the half holds."""
    half, sets = half.in_classes, [each.in_classes for each in sets]
    outputs, classes = half.outputs, half.outputs.log_probs.shape[1]
    smoothed = (half.class_shares * len(half.labels) + 0.5) / (len(half.labels) + 0.5 * classes)
    state = {"temperature": np.array([fit_temperature(half)], "f4"), "prior": smoothed.astype("f4")}
    state |= nested(
        "confidence", summarise_buckets(confidence(outputs), options.buckets, options.binning)
    )
    if not by_class:
        return state | {"prior": np.full(classes, 1 / classes, "f4")}
    examples = [half.take(slice(max(5000, 10 * classes))), *sets]
    labels = np.concatenate([each.labels for each in examples])

    def probe(inputs: list[np.ndarray], hidden: int, steps: int) -> State:
        return network.train(
            np.vstack(inputs), labels, outputs=classes, hidden=hidden, steps=steps, decay=2, rng=rng
        )

    if FEATURES in outputs:
        bank = half.take(slice(max(1500, 5 * classes)))
        state["centre"] = bank.outputs.features.mean(axis=0)
        centred = bank.outputs.features - state["centre"]
        if centred.shape[1] > (width := 128 if classes <= 100 else 256):
            state["axes"] = randomized_svd(
                centred, min(width, len(centred)), n_iter=2, random_state=0
            )[2].T
        members = half.take(slice(max(_BANK_ROWS, 10 * classes)))
        means, mean_labels = prototypes(_directions(embed(state, members.outputs)), members.labels)
        state |= {"bank": _directions(means), "bank_labels": mean_labels}
        state["neighbours"] = np.array([_NEIGHBOURS])
        state |= nested(
            "feature",
            summarise_buckets(feature_summary(bank.outputs), options.buckets, options.binning),
        )
        state |= nested(
            "head", probe([_directions(embed(state, each.outputs)) for each in examples], 64, 300)
        )
    if DESCRIPTOR in outputs:
        state |= nested(
            "witness", probe([each.outputs.arrays[DESCRIPTOR] for each in examples], 128, 600)
        )
    return state


def row_opinions(state: State, outputs: Outputs) -> Opinions:
    """The opinions that do not depend on the rest of the batch, as far as the outputs allow."""
    opinions = {"model": softmax(outputs.log_probs / state["temperature"])}
    if "bank" in state:
        directions = _directions(embed(state, outputs))
        opinions["head"] = network.predict(within("head", state), directions)[0]
    if REALIGNED in outputs:
        opinions["realigned"] = softmax(outputs.arrays[REALIGNED] / state["temperature"])
    if DESCRIPTOR in outputs and within("witness", state):
        opinions["witness"] = network.predict(within("witness", state), outputs.arrays[DESCRIPTOR])[
            0
        ]
    return opinions


def pooled(opinions: Opinions) -> np.ndarray:
    """Their geometric mean, sharpened because they are partly independent."""
    voices = [
        each for name, each in opinions.items() if name != "model" or "realigned" not in opinions
    ]
    floor = 0.1 / voices[0].shape[1]
    return softmax(np.log(np.array(voices) + floor).sum(axis=0) / len(voices) ** 0.5)


def learn_stacker(
    opinions: Sequence[Opinions], labels: np.ndarray, rng: np.random.Generator
) -> State:
    """Unlike `pooled`, it learns which classes each opinion falls back on when it fails."""
    classes = opinions[0]["model"].shape[1]
    if "witness" not in opinions[0] or classes > _MOST_STACKED_CLASSES:
        return {}
    known = labels != OTHER
    inputs, labels = np.vstack([_stacker_inputs(each) for each in opinions])[known], labels[known]
    return network.train(inputs, labels, outputs=classes, hidden=96, steps=1000, decay=0.5, rng=rng)


def stacked(state: State, opinions: Opinions) -> np.ndarray:
    return network.predict(state, _stacker_inputs(opinions))[0] + np.float32(1e-6)


def _stacker_inputs(opinions: Opinions) -> np.ndarray:
    rows, classes = opinions["model"].shape
    certainty = np.array([5 * each.max(axis=1).mean() for each in opinions.values()], np.float32)
    logs = [np.log(each + 0.03 / classes) for each in opinions.values()]
    return np.hstack([*logs, np.broadcast_to(certainty, (rows, len(certainty)))])


def embed(state: State, outputs: Outputs) -> np.ndarray:
    centred = outputs.features - state["centre"]
    return centred @ state["axes"] if "axes" in state else centred


def neighbour_votes(
    state: State, embedded: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The share of the nearest prototypes in the predicted class, and how near they are."""
    similarity = _directions(embedded) @ state["bank"].T
    count = min(state.get("neighbours", [10])[0], len(state["bank"]))  # format 1 has ten rows
    last = np.partition(similarity, -count, axis=1)[:, -count, None]
    rows, columns = np.divmod(np.flatnonzero(similarity >= last), similarity.shape[1])
    found = np.bincount(rows, minlength=len(predicted))
    votes = np.bincount(rows, state["bank_labels"][columns] == predicted[rows], len(predicted))
    return votes / found, last[:, 0]


def balanced(probabilities: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Sinkhorn's scaling of a batch towards the reference's class shares."""
    weights, ease = np.ones_like(prior), 0.01 / len(prior)
    for _ in range(20):
        shares = weights * ((1 / (probabilities @ weights)) @ probabilities) / len(probabilities)
        weights = np.clip(weights * (prior + ease) / (shares + ease), 1e-8, 1e8)
    return probabilities * weights / (probabilities @ weights)[:, None]


def for_own_mix(probabilities: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The probabilities under the batch's own class mix, found by expectation maximisation."""
    weights = np.ones_like(prior)
    for _ in range(15):
        counts = weights * ((1 / (probabilities @ weights)) @ probabilities)
        weights = (counts + 5 * prior) / (len(probabilities) + 5) / prior
    return probabilities * weights / (probabilities @ weights)[:, None]


def _directions(embedded: np.ndarray) -> np.ndarray:
    return embedded / (np.linalg.norm(embedded, axis=1, keepdims=True) + 1e-9)
