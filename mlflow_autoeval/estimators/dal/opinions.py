"""Second opinions on each row's class, learnt from one fold of the reference and its meta-sets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlflow_autoeval.data.outputs import DESCRIPTOR, FEATURES, REALIGNED, Labelled, Outputs
from mlflow_autoeval.estimators.buckets import Buckets
from mlflow_autoeval.estimators.dal import network, settings
from mlflow_autoeval.estimators.dal.feature_space import FeatureSpace
from mlflow_autoeval.estimators.dal.network import Network
from mlflow_autoeval.estimators.dal.probe import Probe
from mlflow_autoeval.estimators.row_statistics import (
    class_counts,
    confidence,
    fit_temperature,
    in_classes,
    is_correct,
    softmax,
)
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.classification.labels import OTHER

Opinions = dict[str, np.ndarray]  # name to class probabilities, (N, K)


@dataclass(frozen=True)
class Fold:
    """The auxiliary classifier sees the inputs' descriptor, and nothing of the model.

    Where there is no descriptor, the features are the inputs themselves, and `probe` sees those.
    """

    temperature: float
    prior: np.ndarray
    confidence_buckets: Buckets
    features: FeatureSpace | None = None
    auxiliary_classifier: Network | None = None
    probe: Probe | None = None

    @classmethod
    def fit(
        cls,
        all_rows: Labelled,
        sets: Sequence[Labelled],
        options: Options,
        rng: np.random.Generator,
        *,
        by_class: bool,
    ) -> "Fold":
        """Without `by_class`, nothing is learnt that depends on which classes the rows hold."""
        rows = in_classes(all_rows)
        counts = class_counts(rows) + 0.5
        classes = len(counts)
        temperature = fit_temperature(rows)
        buckets = Buckets.fit(confidence(rows.outputs), options)
        if not by_class:
            return cls(temperature, np.full(classes, 1 / classes, np.float32), buckets)
        examples = [rows.take(slice(max(5000, 10 * classes))), *map(in_classes, sets)]
        features = None
        if FEATURES in rows.outputs:
            # Beside the auxiliary classifier, a head on the model's own features adds nothing.
            head_examples = () if DESCRIPTOR in rows.outputs else examples
            features = FeatureSpace.fit(rows, head_examples, options, rng)
        auxiliary = None
        if DESCRIPTOR in rows.outputs:
            inputs = np.vstack([each.outputs.arrays[DESCRIPTOR] for each in examples])
            targets = np.concatenate([each.targets for each in examples])
            auxiliary = network.train(inputs, targets, classes, settings.AUXILIARY_CLASSIFIER, rng)
        probe = None
        if features is not None and auxiliary is None:
            sample = all_rows.take(slice(max(settings.SAMPLE_ROWS, 5 * classes)))
            points = features.projection.transform(sample.outputs.features)
            probe = Probe.fit(points, sample, is_correct(all_rows).mean())
        prior = (counts / counts.sum()).astype(np.float32)
        return cls(temperature, prior, buckets, features, auxiliary, probe)

    def calibrated_confidence(self, outputs: Outputs) -> np.ndarray:
        return self._calibrated(outputs.log_probs)[np.arange(len(outputs)), outputs.predictions]

    def opinions(self, outputs: Outputs) -> Opinions:
        """Those that do not depend on the rest of the batch, as far as the outputs allow."""
        opinions = {"model": self._calibrated(outputs.log_probs)}
        if self.features is not None and self.features.head is not None:
            directions = self.features.projection.directions(outputs.features)
            opinions["head"] = self.features.head.predict_proba(directions)[0]
        if REALIGNED in outputs:
            opinions["realigned"] = self._calibrated(outputs.arrays[REALIGNED])
        if DESCRIPTOR in outputs and self.auxiliary_classifier is not None:
            descriptors = outputs.arrays[DESCRIPTOR]
            opinions["auxiliary"] = self.auxiliary_classifier.predict_proba(descriptors)[0]
        return opinions

    def _calibrated(self, log_probs: np.ndarray) -> np.ndarray:
        return softmax(log_probs / self.temperature)


def has_enough_of_each_class(targets: np.ndarray) -> bool:
    targets = targets[targets != OTHER]
    return bool(np.median(np.bincount(targets)[targets]) >= settings.FEWEST_ROWS_OF_A_CLASS)


def of_rows(opinions: Opinions, rows: np.ndarray | slice) -> Opinions:
    return {name: probabilities[rows] for name, probabilities in opinions.items()}


def pooled(opinions: Opinions) -> np.ndarray:
    """Their geometric mean, sharpened because they are partly independent."""
    superseded = "model" if "realigned" in opinions else None
    parts = np.array([each for name, each in opinions.items() if name != superseded])
    smoothing = 0.1 / parts.shape[2]
    return softmax(np.log(parts + smoothing).sum(axis=0) / len(parts) ** 0.5)
