"""Passes of a model over a batch or over meta-sets. One pass serves every method."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from tqdm.auto import tqdm

from mlflow_autoeval.data.outputs import (
    EMBEDDING,
    KEYS,
    PREDICTIONS,
    SAMPLED_VIEWS,
    Labelled,
    Outputs,
)
from mlflow_autoeval.data.rows import Rows, content_order
from mlflow_autoeval.pipeline.encoding import Encoding
from mlflow_autoeval.pipeline.engines import ENGINES, TARGETS, Job, Worker
from mlflow_autoeval.pipeline.meta_set import MetaSet
from mlflow_autoeval.pipeline.reference import Reference
from mlflow_autoeval.tasks.metric import Metric

VIEW_SAMPLE_ROWS = 1000
ENCODER_SAMPLE_ROWS = 512
_CLOSE_CALL = 0.5  # a margin that reduced precision cannot close


@dataclass(frozen=True)
class Observed:
    """A batch in content order. `sampled` and `embeddings` are each of its first rows."""

    rows: Rows
    outputs: Outputs
    sampled: Outputs | None = None
    embeddings: np.ndarray | None = None

    def sample_with(self, views: frozenset[str], most: int) -> Outputs:
        """As many of the first rows as have these views, where they exist at all."""
        if self.sampled is None or views.isdisjoint(self.sampled.arrays):
            return self.outputs.take(slice(most))
        return Outputs(self.outputs.take(slice(len(self.sampled))).arrays | self.sampled.arrays)


@dataclass(frozen=True)
class Passes:
    worker: Worker
    engine: str = "local"
    encoding: Encoding = Encoding()

    @property
    def views(self) -> frozenset[str]:
        """Those on offer, beside the task's own."""
        views = self.worker.runner.views
        return views | {EMBEDDING} if self.encoding.embed else views

    def embeddings(self, rows: Rows, views: frozenset[str]) -> np.ndarray | None:
        """On this machine, whatever the engine."""
        return self.encoding.embed(rows) if self.encoding.embed and EMBEDDING in views else None

    def at_full_precision(self) -> "Passes":
        setup = replace(self.worker.setup, reduced_precision=False)
        return replace(self, worker=replace(self.worker, setup=setup))

    def over_rows(self, rows: Rows, views: frozenset[str], label: str) -> Outputs:
        jobs = (Job(chunk, views) for chunk in rows.chunks())
        return Outputs.join(self._run(jobs, len(rows), label))

    def over_batch(self, rows: Rows, views: frozenset[str]) -> Observed:
        found = self.over_rows(
            rows, views - SAMPLED_VIEWS | {PREDICTIONS, KEYS}, "Running the model"
        )
        order = content_order(np.asarray(found.arrays[KEYS]))
        return self.narrowed(Observed(rows, found), order, views)

    def narrowed(self, observed: Observed, kept: np.ndarray, views: frozenset[str]) -> Observed:
        """Some rows of a batch as a batch of their own, without running the model on them again."""
        rows = observed.rows.subset(kept)
        parts = (observed.outputs.take(kept[i : i + 8192]) for i in range(0, len(kept), 8192))
        sampled = None
        if views & SAMPLED_VIEWS:
            sample = rows.subset(slice(VIEW_SAMPLE_ROWS))
            sampled = self.over_rows(sample, views & SAMPLED_VIEWS, "Taking a second look")
        embeddings = self.embeddings(rows.subset(slice(ENCODER_SAMPLE_ROWS)), views)
        return Observed(rows, Outputs.join(parts), sampled, embeddings)

    def over_meta_sets(
        self, reference: Reference, meta_sets: Sequence[MetaSet], views: frozenset[str], label: str
    ) -> list[Labelled]:
        size = reference.rows.format.chunk_rows
        chunks = [np.split(each.rows, range(size, len(each.rows), size)) for each in meta_sets]
        views |= {PREDICTIONS}
        jobs = (
            Job(reference.rows.subset(rows), views, meta_set, number, reference.targets[rows])
            for meta_set, parts in zip(meta_sets, chunks, strict=True)
            for number, rows in enumerate(parts)
        )
        results = self._run(jobs, sum(len(each.rows) for each in meta_sets), label)
        joined = [Outputs.join(islice(results, len(parts))) for parts in chunks]
        next(results, None)  # lets the progress bar close
        return [Labelled(outputs, outputs.arrays.pop(TARGETS)) for outputs in joined]

    def exact_outputs(self, rows: Rows, outputs: Outputs, metrics: Iterable[Metric]) -> Outputs:
        """The task's views, at full precision as far as it matters to these metrics."""
        task = self.worker.setup.task
        outputs = outputs.only(task.views)
        if not self.worker.setup.reduced_precision:
            return outputs
        if any(metric.uses_scores for metric in metrics):
            return self.at_full_precision().over_rows(rows, task.views, "At full precision")
        close = np.flatnonzero(outputs.map_chunks(task.margins) < _CLOSE_CALL)
        if not len(close):
            return outputs
        again = self.at_full_precision().over_rows(rows.subset(close), task.views, "Close calls")
        predictions = np.array(outputs.predictions)
        predictions[close] = again.predictions
        return Outputs(outputs.arrays | {PREDICTIONS: predictions})

    def _run(self, jobs: Iterable[Job], rows: int, label: str) -> Iterator[Outputs]:
        with tqdm(total=rows, desc=label, unit=" rows", delay=1, mininterval=1) as progress:
            for outputs in ENGINES[self.engine](self.worker, jobs):
                progress.update(len(outputs))
                yield outputs
