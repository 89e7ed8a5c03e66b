"""Passes of a classifier over a batch or over meta-sets. One pass serves every method."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from tqdm.auto import tqdm

from mlflow_autoeval.classifiers.outputs import LOG_PROBS, SAMPLED_VIEWS, Outputs
from mlflow_autoeval.data.rows import Rows, content_order
from mlflow_autoeval.metasets.meta_set import MetaSet
from mlflow_autoeval.regressor.engines import ENGINES, KEYS, Task, Worker

VIEW_SAMPLE_ROWS = 1000
_CLOSE_CALL = 0.5  # a gap between log-probabilities that reduced precision cannot close


@dataclass(frozen=True)
class Observed:
    """A batch in content order. `sampled` holds the extra views of its first rows."""

    rows: Rows
    outputs: Outputs
    sampled: Outputs | None = None

    @property
    def sample(self) -> Outputs | None:
        if self.sampled is None:
            return None
        return Outputs(self.outputs.take(slice(len(self.sampled))).arrays | self.sampled.arrays)


@dataclass(frozen=True)
class Passes:
    worker: Worker
    engine: str = "local"

    def at_full_precision(self) -> "Passes":
        setup = replace(self.worker.setup, reduced_precision=False)
        return replace(self, worker=replace(self.worker, setup=setup))

    def over_rows(self, rows: Rows, views: frozenset[str], label: str) -> Outputs:
        tasks = (Task(chunk, views) for chunk in rows.chunks())
        return Outputs.join(self._run(tasks, len(rows), label))

    def over_batch(self, rows: Rows, views: frozenset[str]) -> Observed:
        found = self.over_rows(rows, views - SAMPLED_VIEWS | {LOG_PROBS, KEYS}, "Running the model")
        order = content_order(np.asarray(found.arrays.pop(KEYS)))
        return self.narrowed(Observed(rows, found), order, views)

    def narrowed(self, observed: Observed, kept: np.ndarray, views: frozenset[str]) -> Observed:
        """Some rows of a batch as a batch of their own, without running the model on them again."""
        rows = observed.rows.subset(kept)
        parts = (observed.outputs.take(kept[i : i + 8192]) for i in range(0, len(kept), 8192))
        sampled = None
        if views & SAMPLED_VIEWS:
            sample = rows.subset(slice(VIEW_SAMPLE_ROWS))
            sampled = self.over_rows(sample, views & SAMPLED_VIEWS, "Taking a second look")
        return Observed(rows, Outputs.join(parts), sampled)

    def over_meta_sets(
        self, reference: Rows, meta_sets: Sequence[MetaSet], views: frozenset[str], label: str
    ) -> list[Outputs]:
        chunks = [list(reference.subset(each.rows).chunks()) for each in meta_sets]
        tasks = (
            Task(chunk, views | {LOG_PROBS}, meta_set, number)
            for meta_set, parts in zip(meta_sets, chunks, strict=True)
            for number, chunk in enumerate(parts)
        )
        results = self._run(tasks, sum(len(each.rows) for each in meta_sets), label)
        joined = [Outputs.join(islice(results, len(parts))) for parts in chunks]
        next(results, None)  # lets the progress bar close
        return joined

    def exact_predictions(self, rows: Rows, outputs: Outputs) -> np.ndarray:
        """The model's predictions at full precision, for a measured accuracy."""
        predicted = np.array(outputs.predicted)
        if self.worker.setup.reduced_precision:
            gaps = [np.abs(self.worker.setup.rule.margins(c.log_probs)) for c in outputs.chunks()]
            if len(close := np.flatnonzero(np.concatenate(gaps) < _CLOSE_CALL)):
                exact = self.at_full_precision()
                again = exact.over_rows(rows.subset(close), frozenset({LOG_PROBS}), "Close calls")
                predicted[close] = again.predicted
        return predicted

    def _run(self, tasks: Iterable[Task], rows: int, label: str) -> Iterator[Outputs]:
        with tqdm(total=rows, desc=label, unit=" rows", delay=1, mininterval=1) as progress:
            for outputs in ENGINES[self.engine](self.worker, tasks):
                progress.update(len(outputs))
                yield outputs
