"""The product's own passes, with their outputs kept on disk so that estimators can be reworked.

Delete the cache folder after a change to shifts, recipes or classifiers.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.cache import Arrays, cached_arrays
from benchmarks.suites import Labelled as LabelledImages
from mlflow_autoeval.classifiers.model import Model
from mlflow_autoeval.classifiers.outputs import Outputs
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.metasets.meta_set import MetaSet
from mlflow_autoeval.methods.method import Labelled, nested, within
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor import fitting
from mlflow_autoeval.regressor.passes import Observed
from mlflow_autoeval.regressor.reference import prepare_reference
from mlflow_autoeval.regressor.regressor import Regressor, needed_views


@dataclass(frozen=True)
class Target:
    name: str
    kind: str
    observed: Observed
    labels: np.ndarray

    @property
    def correct(self) -> np.ndarray:
        return self.observed.outputs.predicted == self.labels


class Bench:
    """One model with its reference. `evaluators` decides which views are computed."""

    def __init__(
        self,
        model: object,
        reference: LabelledImages,
        folder: Path,
        evaluators: Sequence[str],
        **options: object,
    ) -> None:
        self.folder, self.evaluators = folder, evaluators
        self.options, self.model = Options(targets=reference[1], **options), Model.of(model)
        prepared = prepare_reference(self.model, reference[0], self.options)
        self.reference, self.passes = fitting.prepare_passes(
            self.model, prepared, evaluators, self.options
        )
        self.views = needed_views(evaluators, self.passes.worker.classifier.views)

    def measure(self, evaluators: Sequence[str], **changes: object) -> fitting.Measurements:
        options = replace(self.options, **changes)

        def compute() -> Arrays:
            found = fitting.measure(self.passes, self.reference, evaluators, options)
            return {
                **nested("reference", found.reference.outputs.arrays),
                **nested("source", found.source.only(["features"]).arrays),
                **nested("sets", Outputs.join(each.outputs for each in found.sets).arrays),
                "accuracy": np.array(found.reference_accuracy),
                "rows": np.array([each.rows for each in found.meta_sets]),
                "clean": np.array(sum(not each.shifts for each in found.meta_sets)),
                "folds": np.array([each.fold for each in found.meta_sets]),
            }

        settings = repr((sorted(needed_views(evaluators, self.views)), options.of_stage("fit")))
        stored = cached_arrays(
            self.folder / f"fit-{hashlib.sha256(settings.encode()).hexdigest()[:12]}.npz", compute
        )
        outputs, labels, size = (
            Outputs(within("sets", stored)),
            self.reference.labels,
            stored["rows"].shape[1],
        )
        return fitting.Measurements(
            Labelled(Outputs(within("reference", stored)), labels),
            Outputs(within("source", stored)),
            float(stored["accuracy"]),
            [
                MetaSet(rows, 0, {} if number < stored["clean"] else {"some": 1}, fold)
                for number, (rows, fold) in enumerate(
                    zip(stored["rows"], stored["folds"], strict=True)
                )
            ],
            [
                Labelled(outputs.take(slice(i * size, (i + 1) * size)), labels[rows])
                for i, rows in enumerate(stored["rows"])
            ],
        )

    def learn(
        self, measured: fitting.Measurements, evaluators: Sequence[str], **changes: object
    ) -> Regressor:
        return fitting.learn(
            self.passes, self.reference, measured, evaluators, replace(self.options, **changes)
        )

    def targets(self, sets: Iterable[tuple[str, str, object]]) -> list[Target]:
        """`sets` gives each set's name, its kind, and a function that loads it."""
        return [self._target(*each) for each in sets]

    def _target(self, name: str, kind: str, load: object) -> Target:
        def compute() -> Arrays:
            data, labels = load()
            found = self.passes.over_batch(
                self.reference.rows.format.read(collect(data)), self.views
            )
            sampled = nested("sampled", found.sampled.arrays) if found.sampled else {}
            return (
                nested("all", found.outputs.arrays)
                | sampled
                | {"labels": labels[found.rows.positions]}
            )

        stored = cached_arrays(self.folder / f"targets/{name}.npz", compute)
        rows = Rows.of_batch(self.reference.rows.format, stored["labels"])
        sampled = within("sampled", stored)
        observed = Observed(
            rows, Outputs(within("all", stored)), Outputs(sampled) if sampled else None
        )
        return Target(name, kind, observed, stored["labels"])
