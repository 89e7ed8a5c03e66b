"""Each model of the suite of new sources, and the batches that it is judged on."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks import source_models
from benchmarks.cache import OUTPUTS, RESULTS, SUITES, cached_table
from benchmarks.corruptions import CORRUPTIONS, SEVERITIES, corrupted
from benchmarks.facts import facts_table
from benchmarks.measured import Bench, Target
from benchmarks.scoring import estimates
from benchmarks.source_groups import (
    IMAGE_GROUPS,
    TEXT_GROUPS,
    Source,
    held_out_together,
    sources_of,
)
from benchmarks.suites import Labelled, part
from benchmarks.target_sets import skewed_rows
from examples.cifar_resnet import PREPROCESS, pretrained_resnet
from mlflow_autoeval.estimators.registry import usable_evaluators
from mlflow_autoeval.evaluator_names import EVALUATORS
from mlflow_autoeval.tasks.classification.labels import OTHER

UNKNOWN_SHARES = (0.1, 0.3, 0.5)
# Where each group's rows of no known class come from. They have the same size or language.
_STRANGERS = {
    "aerial_landcover": "office", "aerial_scenes": "traffic_signs", "blood_cells": "aerial_scenes",
    "traffic_signs": "office", "office": "aerial_landcover", "digits": "cifar", "cifar": "digits",
    "amazon_reviews": "news_topics", "news_topics": "sentiment", "spam": "amazon_reviews",
    "sentiment": "news_topics",
}  # fmt: skip
_DAMAGED_SETS = 6
_DAMAGED_ROWS = 250
_ONE_KIND_EACH = ("digits", "cifar", "amazon_reviews", "sentiment")  # or they would swamp the rest


@dataclass(frozen=True)
class Batch:
    """Some rows of each of some sources. Those of another group are of no known class."""

    name: str
    kind: str
    parts: Sequence[tuple[Source, np.ndarray]]


@dataclass(frozen=True)
class SourceModel:
    source: Source
    kind: str
    data: Path
    cache: Path

    @property
    def name(self) -> str:
        return f"{self.source.group}.{self.source.name}.{self.kind}"

    @property
    def modality(self) -> str:
        return "images" if self.source.group in IMAGE_GROUPS else "text"

    @cached_property
    def classes(self) -> np.ndarray:
        return np.unique(self.source.rows[1])

    @cached_property
    def bench(self) -> Bench:
        training, reference, _ = (self._rows(self.source, rows) for rows in self.source.cut())
        trainers = {
            **source_models.IMAGE_MODELS,
            **source_models.TEXT_MODELS,
            "resnet20": lambda *_: pretrained_resnet(self.data, 20),
            "distilbert": source_models.sentiment_transformer,
        }
        torch.manual_seed(0)
        model = trainers[self.kind](training, self.cache / SUITES / f"models/{self.name}.npz")
        return Bench(
            model,
            reference,
            self.cache / OUTPUTS / self.name,
            set(EVALUATORS) - {"rotation", "dle"},
            preprocess=PREPROCESS if self.modality == "images" else None,
            meta_sets=100 if self.kind == "distilbert" else None,  # it is a hundred times slower
            classes=list(range(len(self.classes))),
        )

    @property
    def evaluators(self) -> list[str]:
        return usable_evaluators(self.bench.reference.task, self.bench.views)

    @cached_property
    def targets(self) -> list[Target]:
        return self.bench.targets(
            (batch.name, batch.kind, partial(self._load, batch)) for batch in self.batches()
        )

    def facts(self) -> pd.DataFrame:
        def compute() -> pd.DataFrame:
            regressor = self.bench.learn(self.bench.measure(self.evaluators), ["dal"])
            return facts_table(regressor, self.targets)

        return self._kept("facts", compute)

    def published(self) -> pd.DataFrame:
        """On each source whole, and in one skewed draw."""

        def compute() -> pd.DataFrame:
            regressor = self.bench.learn(self.bench.measure(self.evaluators), self.evaluators[1:])
            return estimates(
                regressor, [each for each in self.targets if is_judged(each.name, each.kind)]
            )

        return self._kept("published", compute)

    def _kept(self, name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        table = cached_table(self.cache / RESULTS / self.name / f"{name}.parquet", compute)
        group = held_out_together(self.source.group)
        return table.assign(model=self.name, network=self.kind, group=group, input=self.modality)

    def batches(self) -> Iterator[Batch]:
        clean = self.source.cut()[2]

        def mixed_in(source: Source, rows: np.ndarray, share: float, kind: str) -> Batch:
            added = rows[: round(len(clean) * share / (1 - share))]
            return Batch(
                f"{source.name}.{kind}{share}", kind, [(self.source, clean), (source, added)]
            )

        for other in sources_of(self.source.group, self.data):
            if other is self.source:
                rows, kind = clean, "clean"
            else:
                rows, kind = np.flatnonzero(np.isin(other.rows[1], self.classes)), "whole"
                yield mixed_in(other, rows, 0.3, "mixed")
            yield Batch(other.name, kind, [(other, rows)])
            for draw in range(3):
                name = f"{other.name}.skew{draw}"
                drawn = skewed_rows(other.rows[1][rows], f"{self.name}.{name}")
                yield Batch(name, f"{kind}, skewed", [(other, rows[drawn])])
        strangers = sources_of(_STRANGERS[self.source.group], self.data)[0]
        for share in UNKNOWN_SHARES:
            yield mixed_in(strangers, np.arange(len(strangers.rows[1])), share, "unknown")
        if self.modality == "images":
            yield from self._damaged_batches(clean[:_DAMAGED_ROWS])

    def _damaged_batches(self, clean: np.ndarray) -> Iterator[Batch]:
        """They teach the calibration what damage is. Each source has its own few kinds."""
        group, name = self.source.group, self.source.name
        images, labels = part(self.source.rows, clean)
        folder = self.cache / SUITES / "corrupted" / f"{group}.{name}"
        rng = np.random.default_rng(zlib.crc32(folder.name.encode()))
        for number, kind in enumerate(rng.choice(CORRUPTIONS, _DAMAGED_SETS, replace=False)):
            severity = SEVERITIES[number % len(SEVERITIES)]
            copies = corrupted(images, kind, severity, folder)
            damaged = Source(group, f"{kind}-{severity}", (copies, labels))
            yield Batch(damaged.name, "corrupted", [(damaged, np.arange(len(labels)))])
            skewed = skewed_rows(labels, f"{self.name}.{damaged.name}")
            yield Batch(f"{damaged.name}.skew", "skewed", [(damaged, skewed)])

    def _load(self, batch: Batch) -> Labelled:
        inputs, labels = zip(*(self._rows(*each) for each in batch.parts), strict=True)
        return np.concatenate(inputs), np.concatenate(labels)

    def _rows(self, source: Source, rows: np.ndarray) -> Labelled:
        """With labels as positions among the model's classes, since a source may lack some."""
        inputs, labels = part(source.rows, rows)
        if source.group != self.source.group:
            return inputs, np.full(len(labels), OTHER)
        return inputs, np.searchsorted(self.classes, labels)


def is_judged(name: str, kind: str) -> bool:
    """The other batches are for the calibration, and for rows of no known class."""
    return kind in ("whole", "clean") or name.endswith(".skew0")


def suite_models(data: Path, cache: Path) -> Iterator[SourceModel]:
    for group in (*IMAGE_GROUPS, *TEXT_GROUPS):
        kinds = [
            *(source_models.IMAGE_MODELS if group in IMAGE_GROUPS else source_models.TEXT_MODELS)
        ]
        sources = [source for source in sources_of(group, data) if source.can_train]
        for number, source in enumerate(sources):
            for kind in [kinds[number % len(kinds)]] if group in _ONE_KIND_EACH else kinds:
                yield SourceModel(source, kind, data, cache)
    yield SourceModel(sources_of("cifar", data)[0], "resnet20", data, cache)
    yield SourceModel(sources_of("sentiment", data)[0], "distilbert", data, cache)
