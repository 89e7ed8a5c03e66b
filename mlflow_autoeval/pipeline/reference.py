"""A labelled reference: checked against the model, decoded once, and put in content order."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.data.collection import find_name, short_digest, spread
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.rows import InputFormat, Rows, content_order
from mlflow_autoeval.data.spool import Spool
from mlflow_autoeval.data.targets import split_labels
from mlflow_autoeval.errors import is_outage
from mlflow_autoeval.modalities.registry import infer_format, modality_of, runner_for
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options, Threshold
from mlflow_autoeval.pipeline.behaviour import Behaviour, observe_behaviour
from mlflow_autoeval.tasks.registry import task_for
from mlflow_autoeval.tasks.task import ModelSample, Task

_MOST_TRAINING_ROWS = 50_000
_BEHAVIOUR_ROWS = 20
_GLIMPSED_ROWS = 32  # on which the model shows its task


@dataclass(frozen=True)
class Reference:
    """`digest` covers all but `threshold` and `pos_label`, which a later call may change."""

    rows: Rows
    targets: np.ndarray
    task: Task
    training_rows: Rows | None
    digest: str
    threshold: Threshold | None = None
    pos_label: str | None = None

    def for_regressor(self, id_column: str | None) -> "Reference":
        """The same rows, under the format that the regressor will store."""
        return self.in_format(self.rows.format.for_regressor(self.rows, id_column))

    def in_format(self, shared: InputFormat) -> "Reference":
        training_rows = self.training_rows and replace(self.training_rows, format=shared)
        return replace(self, rows=replace(self.rows, format=shared), training_rows=training_rows)

    def matched(self, sample: ModelSample) -> "Reference":
        """Checked against a model, which need not be the one that it was logged for."""
        deciding = Options(threshold=self.threshold, pos_label=self.pos_label)
        task, targets = self.task.matched(self.targets, sample, deciding)
        return replace(self, task=task, targets=targets)


def prepare_reference(model: Model, data: Any, options: Options) -> Reference:
    collection = collect(data)
    if find_name(options.id_column, collection.column_names):  # only new data must have it
        collection = collection.with_ids(options.id_column)
    collection, raw_targets = split_labels(collection, options.targets)
    inputs = collection
    if model.is_absent and options.decisions is not None:
        inputs = collection.set_aside(options.decisions)
    input_format = infer_format(inputs, model, options)
    read = input_format.read(inputs)
    glimpse = sample_model(model, read.subset(spread(len(read), _GLIMPSED_ROWS)), options)
    kind_of_task = task_for(raw_targets, glimpse, options.task)
    target_keys = kind_of_task.target_keys(raw_targets)
    rows, order = _decoded(read, target_keys)
    sample = sample_model(model, rows, options)
    task = kind_of_task.infer(raw_targets[order], sample, options)
    if (final_format := input_format.for_task(task, options)) is not input_format:
        rows, order = _decoded(final_format.read(collection), target_keys)
        sample = sample_model(model, rows, options)
    targets = task.read_targets(raw_targets)[order]
    training_rows = None
    if options.train_data is not None:
        training_rows, _ = _decoded(input_format.read(collect(options.train_data)), np.uint64(0))
        training_rows = training_rows.subset(slice(_MOST_TRAINING_ROWS))
    digest = short_digest(_content(task, targets, rows, training_rows))
    reference = Reference(
        rows, targets, task, training_rows, digest, options.threshold, options.pos_label
    )
    reference.matched(sample)  # to fail before anything is logged
    return reference


def sample_model(model: Model, rows: Rows, options: Options) -> ModelSample:
    runner = runner_for(model, rows, options)
    sample = rows.subset(slice(20_000 if modality_of(rows).rows_are_cheap else 256))
    outputs = [part for chunk in sample.chunks() for part in runner.raw_outputs(chunk.batch())]
    return ModelSample(outputs, model.classes, model.gives_margins, model.is_absent, model.task)


def behaviour_on(reference: Reference, model: Model) -> Behaviour | None:
    """What the model makes of a few reference rows. None if it is not for such rows."""
    rows = reference.rows.subset(slice(_BEHAVIOUR_ROWS))
    try:
        runner = runner_for(model, rows, Options())
    except Exception as error:  # the model's own code runs here, and may raise anything
        if is_outage(error):
            raise
        return None
    return observe_behaviour(runner, reference.task, rows.batch())


def _decoded(rows: Rows, target_keys: Any) -> tuple[Rows, np.ndarray]:
    """The rows, decoded and in content order, and that order."""
    spool = Spool()
    frames: list[pd.DataFrame] = []
    hashes = []
    for chunk in rows.chunks():
        batch = chunk.batch()
        (frames if isinstance(batch, pd.DataFrame) else spool).append(batch)
        hashes.append(rows.format.keys(batch))
    keys = np.concatenate(hashes)
    # Identical rows with different targets need an order too.
    repeated = pd.Series(keys).duplicated(keep=False)
    order = content_order(np.where(repeated, keys ^ target_keys, keys))
    decoded = pd.concat(frames) if frames else spool.finish()
    return Rows.of_batch(rows.format, decoded).subset(order), order


def _content(task: Any, targets: np.ndarray, rows: Rows, training: Rows | None) -> Iterator[Any]:
    input_format: Any = rows.format
    yield json.dumps([input_format.kind, asdict(input_format), task.name, asdict(task)])
    yield task.target_keys(targets)
    for part in filter(None, (rows, training)):
        yield f"{len(part)} rows"
        for chunk in part.chunks():
            stored = input_format.storable(chunk.batch())
            if isinstance(stored, pd.DataFrame):
                stored = pd.util.hash_pandas_object(stored, index=False)
            yield np.ascontiguousarray(stored)
