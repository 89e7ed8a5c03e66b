"""A labelled reference: checked against the model, decoded once, and put in content order."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.classifiers.classifier import Classifier
from mlflow_autoeval.classifiers.model import Model
from mlflow_autoeval.classifiers.scores import ScoreReading
from mlflow_autoeval.data import labels as labelling
from mlflow_autoeval.data.collection import collect, short_digest
from mlflow_autoeval.data.formats import format_to_json, infer_format
from mlflow_autoeval.data.rows import Rows, content_order
from mlflow_autoeval.data.score_format import ScoreFormat
from mlflow_autoeval.data.spool import Spool
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.options import Options

FEWEST_ROWS = 20
_MOST_TRAINING_ROWS = 50_000


@dataclass(frozen=True)
class Reference:
    rows: Rows
    labels: np.ndarray
    classes: Sequence[str]
    training_rows: Rows | None
    digest: str


def prepare_reference(model: Model, data: Any, options: Options) -> Reference:
    collection, targets = collect(data).split_labels(options.targets)
    names = labelling.label_names(targets)
    if model.is_absent:
        input_format: Any = ScoreFormat.infer(collection, options.predictions)
    else:
        input_format = infer_format(collection, model.input, options.preprocess)
    rows, order = _decoded(input_format.read(collection), pd.util.hash_array(names))
    names = names[order]
    reading, predicted = _sample_predictions(model.classifier(rows, options), rows)
    given = model.classes if options.classes is None else options.classes
    if given is None:
        given = labelling.infer_classes(names, reading.class_count, predicted)
    classes = labelling.checked_classes(given, reading.class_count)
    labels = labelling.class_indices(names, classes)
    _check_usable(labels, predicted, len(classes))
    training_rows = None
    if options.train_data is not None:
        training_rows = _decoded(input_format.read(collect(options.train_data)), np.uint64(0))[0]
        training_rows = training_rows.subset(slice(_MOST_TRAINING_ROWS))
    header = json.dumps([format_to_json(input_format), classes])
    digest = short_digest(_content(header, labels, rows, training_rows))
    return Reference(rows, labels, classes, training_rows, digest)


def match_reference(
    reference: Reference, model: Model, classifier: Classifier
) -> tuple[Reference, ScoreReading]:
    """Check a reference against a model, which need not be the one that it was logged for."""
    reading, predicted = _sample_predictions(classifier, reference.rows)
    classes = labelling.checked_classes(reference.classes, reading.class_count)
    own = [] if model.classes is None else [labelling.label_name(name) for name in model.classes]
    if sorted(own) == sorted(classes):
        labels = pd.Index(own).get_indexer(classes)[reference.labels]
        reference = replace(reference, labels=labels, classes=own)
    _check_usable(reference.labels, predicted, len(classes))
    return reference, reading


def _decoded(rows: Rows, tie_breaks: Any) -> tuple[Rows, np.ndarray]:
    if rows.format.kind == "images":
        spool, keys = Spool(), []
        for chunk in rows.chunks():
            spool.append(batch := chunk.batch())
            keys.append(rows.format.keys(batch))
        batch, all_keys = spool.finish(), np.concatenate(keys)
    else:
        batch = rows.batch()
        all_keys = rows.format.keys(batch)
    # Identical rows with different labels need an order too.
    order = content_order(all_keys ^ tie_breaks * pd.Series(all_keys).duplicated(False).to_numpy())
    return Rows.of_batch(rows.format, batch).subset(order), order


def _sample_predictions(classifier: Classifier, rows: Rows) -> tuple[ScoreReading, np.ndarray]:
    sample = rows.subset(slice(256 if rows.format.kind in ("images", "text") else 20_000))
    scores = np.concatenate([classifier.scores(chunk.batch()) for chunk in sample.chunks()])
    reading = ScoreReading.infer(scores)
    return reading, reading.log_probabilities(scores).argmax(axis=1)


def _check_usable(labels: np.ndarray, predicted: np.ndarray, class_count: int) -> None:
    if len(labels) < FEWEST_ROWS:
        raise AutoEvalError(
            f"The reference has {len(labels)} rows. It needs at least {FEWEST_ROWS}, and works "
            "well from 300."
        )
    labels = labels[: len(predicted)]
    accuracy = np.mean(predicted == labels)
    # Guessing the commonest class is a fair model of a rare event, so chance is 1 in K.
    chance = 1 / class_count
    if accuracy < chance + min(0.1, 0.1 * (1 - chance) + 0.005):
        raise AutoEvalError(
            f"The model gets {accuracy:.1%} of the reference right, which is near chance "
            f"({chance:.1%}). Check preprocess (size, scale, mean and std) and the class order "
            "(classes=)."
        )


def _content(header: str, labels: np.ndarray, *parts: Rows | None) -> Iterator[Any]:
    yield from (header, labels.astype("<i8"))
    for rows in parts:
        yield f"{0 if rows is None else len(rows)} rows"
        for chunk in () if rows is None else rows.chunks():
            batch = chunk.batch()
            if isinstance(batch, pd.DataFrame) or batch.dtype == object:
                batch = pd.util.hash_pandas_object(pd.DataFrame(batch), index=False).to_numpy()
            yield np.ascontiguousarray(batch)
