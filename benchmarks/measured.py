"""The product's own passes, with their outputs kept on disk so that estimators can be reworked."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.cache import Arrays, cached_arrays
from benchmarks.embeddings import remembering
from benchmarks.suites import Labelled as LabelledImages
from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.outputs import EMBEDDING, FEATURES, Labelled, Outputs
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.estimators import fitting
from mlflow_autoeval.estimators.estimator import FitData
from mlflow_autoeval.estimators.registry import needed_views, use_an_encoder
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.modalities.registry import modality_of
from mlflow_autoeval.models.registry import adapt
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.measuring import Measurements, prepare_passes
from mlflow_autoeval.pipeline.meta_set import MetaSet
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.pipeline.reference import prepare_reference


@dataclass(frozen=True)
class Target:
    name: str
    kind: str
    observed: Observed
    labels: np.ndarray

    @property
    def correct(self) -> np.ndarray:
        return self.observed.outputs.predictions == self.labels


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
        self.folder = folder
        self.options = Options(targets=reference[1], **options)
        adapted = adapt(model)
        prepared = prepare_reference(adapted, reference[0], self.options)
        self.reference, self.passes = prepare_passes(
            adapted, prepared, self.options, with_encoder=use_an_encoder(evaluators, prepared.task)
        )
        encoding = self.passes.encoding
        if encoding.absence:
            raise SystemExit(encoding.absence)
        if encoding.embed:
            embed = remembering(encoding.embed, folder.parent / str(encoding.encoder.revision))
            self.passes = replace(self.passes, encoding=replace(encoding, embed=embed))
        self.views = needed_views(evaluators, self.reference.task, self.passes.views)

    def measure(self, evaluators: Sequence[str], **changes: object) -> Measurements:
        options = replace(self.options, **changes)

        def compute() -> Arrays:
            found = fitting.measure_for(evaluators, self.passes, self.reference, options)
            drawn = [asdict(each) | {"rows": each.rows.tolist()} for each in found.meta_sets]
            return {
                **_named("reference", found.reference.outputs),
                **_named("source", found.source.only({FEATURES} | self.reference.task.views)),
                **_named("sets", Outputs.join(each.outputs for each in found.sets)),
                **_optional(EMBEDDING, found.embeddings),
                "targets": np.array([each.targets for each in found.sets]),
                "about": np.array(json.dumps([found.reference_metrics, drawn]).encode()),
            }

        views = needed_views(evaluators, self.reference.task, self.views)
        settings = repr((sorted(views), options.of_stage("fit")))
        stored = cached_arrays(self.folder / f"fit-{short_digest([settings])[:12]}.npz", compute)
        metrics, drawn = json.loads(stored["about"].item())
        outputs = _outputs("sets", stored)
        size = stored["targets"].shape[1]
        return Measurements(
            Labelled(_outputs("reference", stored), self.reference.targets),
            _outputs("source", stored),
            metrics,
            [MetaSet(**each | {"rows": np.array(each["rows"])}) for each in drawn],
            [
                Labelled(outputs.take(slice(i * size, (i + 1) * size)), targets)
                for i, targets in enumerate(stored["targets"])
            ],
            embeddings=stored.get(EMBEDDING),
        )

    def learn(
        self, measured: Measurements, evaluators: Sequence[str], **changes: object
    ) -> Regressor:
        options = replace(self.options, **changes)
        return fitting.learn(self.passes, self.reference, measured, evaluators, options)

    def fit_data(self, measured: Measurements, **changes: object) -> FitData:
        modality = modality_of(self.reference.rows)
        return FitData(measured, self.reference.task, modality, replace(self.options, **changes))

    def targets(self, sets: Iterable[tuple[str, str, object]]) -> list[Target]:
        """`sets` gives each set's name, its kind, and a function that loads it."""
        return [self._target(*each) for each in sets]

    def _target(self, name: str, kind: str, load: object) -> Target:
        def compute() -> Arrays:
            data, labels = load()
            rows = self.reference.rows.format.read(collect(data))
            found = self.passes.over_batch(rows, self.views)
            sampled = _named("sampled", found.sampled) if found.sampled else {}
            others = _optional(EMBEDDING, found.embeddings) | {
                "labels": labels[found.rows.positions]
            }
            return _named("all", found.outputs) | sampled | others

        stored = cached_arrays(self.folder / f"targets/{name}.npz", compute)
        rows = Rows.of_batch(self.reference.rows.format, stored["labels"])
        sampled = _outputs("sampled", stored)
        observed = Observed(
            rows,
            _outputs("all", stored),
            sampled if sampled.arrays else None,
            stored.get(EMBEDDING),
        )
        return Target(name, kind, observed, stored["labels"])


def _optional(name: str, values: np.ndarray | None) -> Arrays:
    return {} if values is None else {name: values}


def _named(name: str, outputs: Outputs) -> Arrays:
    return {f"{name}/{view}": values for view, values in outputs.arrays.items()}


def _outputs(name: str, stored: Arrays) -> Outputs:
    prefix = f"{name}/"
    return Outputs({k.removeprefix(prefix): v for k, v in stored.items() if k.startswith(prefix)})
