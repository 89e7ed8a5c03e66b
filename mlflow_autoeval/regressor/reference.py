"""A labelled reference: checked against the model, decoded once, and put in content order."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.classifiers.behaviour import Behaviour, observe_behaviour
from mlflow_autoeval.classifiers.classifier import Classifier, Setup
from mlflow_autoeval.classifiers.decisions import DecisionRule, positive_class
from mlflow_autoeval.classifiers.model import Model
from mlflow_autoeval.classifiers.scores import Answer, ScoreReading
from mlflow_autoeval.data import labels as labelling
from mlflow_autoeval.data.collection import find_name, short_digest
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.formats import format_to_json, infer_format
from mlflow_autoeval.data.rows import Batch, InputFormat, Rows, content_order
from mlflow_autoeval.data.score_format import ScoreFormat
from mlflow_autoeval.data.spool import Spool
from mlflow_autoeval.data.table_format import TableFormat
from mlflow_autoeval.data.targets import split_labels
from mlflow_autoeval.errors import AutoEvalError, is_outage
from mlflow_autoeval.options import Options

FEWEST_ROWS = 20
_MOST_TRAINING_ROWS = 50_000


@dataclass(frozen=True)
class Reference:
    """`digest` covers all but `threshold` and `pos_label`, which a later call may change."""

    rows: Rows
    labels: np.ndarray
    classes: Sequence[str]
    training_rows: Rows | None
    digest: str
    threshold: float | None = None
    pos_label: str | None = None

    def for_regressor(self, id_column: str | None) -> "Reference":
        """The same rows, under the format that the regressor will store."""
        shared = self.rows.format.for_regressor(self.rows, id_column)
        training_rows = self.training_rows and replace(self.training_rows, format=shared)
        return replace(self, rows=replace(self.rows, format=shared), training_rows=training_rows)


def prepare_reference(model: Model, data: Any, options: Options) -> Reference:
    collection = collect(data)
    if find_name(options.id_column, collection.column_names):  # only new data must have it
        collection = collection.with_ids(options.id_column)
    collection, targets = split_labels(collection, options.targets)
    names = labelling.label_names(targets)
    if options.decisions is not None and not model.is_absent:
        raise AutoEvalError("decisions applies to logged predictions. A model makes its own.")
    scored = collection if options.decisions is None else collection.set_aside(options.decisions)
    if model.is_absent:
        input_format: Any = ScoreFormat.infer(scored, options.predictions)
    else:
        input_format = infer_format(collection, model.input, options.preprocess)
    tie_breaks = pd.util.hash_array(names)
    rows, order = _decoded(input_format.read(scored), tie_breaks)
    reading, answer = _sample_answer(model.classifier(rows, options), rows)
    top = reading.log_probabilities(answer.scores).argmax(axis=1)
    classes = _classes(model, names[order], reading, top, options)
    labels = labelling.class_indices(names, classes)
    _check_usable(labels[order], top, len(classes))
    if options.decisions is not None:
        input_format = replace(input_format, decisions=options.decisions, classes=classes)
        rows, order = _decoded(input_format.read(collection), tie_breaks)
    training_rows = None
    if options.train_data is not None:
        training_rows = _decoded(input_format.read(collect(options.train_data)), np.uint64(0))[0]
        training_rows = training_rows.subset(slice(_MOST_TRAINING_ROWS))
    header = json.dumps([format_to_json(input_format), classes])
    digest = short_digest(_content(header, labels[order], rows, training_rows))
    reference = Reference(
        rows, labels[order], classes, training_rows, digest, options.threshold, options.pos_label
    )
    Setup(reading, rule=_decision_rule(reference, model, reading)).read(answer)  # to fail early
    return reference


def match_reference(
    reference: Reference, model: Model, classifier: Classifier
) -> tuple[Reference, ScoreReading, DecisionRule]:
    """Check a reference against a model, which need not be the one that it was logged for."""
    reading, answer = _sample_answer(classifier, reference.rows)
    classes = labelling.checked_classes(reference.classes, reading.class_count)
    own = [] if model.classes is None else [labelling.label_name(name) for name in model.classes]
    if sorted(own) == sorted(classes):
        places = pd.Index(own).get_indexer(classes)
        labels = np.where(
            reference.labels == labelling.OTHER, labelling.OTHER, places[reference.labels]
        )
        reference = replace(reference, labels=labels, classes=own)
    log_probs = reading.log_probabilities(answer.scores)
    _check_usable(reference.labels, log_probs.argmax(axis=1), len(classes))
    rule = _decision_rule(reference, model, reading)
    if model.is_absent and answer.decided is not None:
        rule = rule.imitating(log_probs, answer.decided)
    return reference, reading, rule


def behaviour_on(reference: Reference, model: Model) -> Behaviour | None:
    """What the model makes of a few reference rows. None if it is not for such rows."""
    rows = reference.rows.subset(slice(FEWEST_ROWS))
    try:
        classifier = model.classifier(rows, Options())
        columns = classifier.answer(rows.batch()).scores.shape[1]
    except Exception as error:  # the model's own code runs here, and may raise anything
        if is_outage(error):
            raise
        return None
    setup = Setup(ScoreReading("logits", columns), rule=DecisionRule(reference.classes))
    return observe_behaviour(classifier, setup, rows.batch())


def as_frame(input_format: InputFormat, batch: Batch) -> pd.DataFrame:
    """Table rows or texts, in types that can be hashed and stored."""
    return (
        input_format.storable(batch)
        if isinstance(input_format, TableFormat)
        else pd.DataFrame(batch)
    )


def _classes(
    model: Model, names: np.ndarray, reading: ScoreReading, top: np.ndarray, options: Options
) -> list[str]:
    given = model.classes if options.classes is None else options.classes
    if given is not None:
        return labelling.checked_classes(given, reading.class_count)
    classes = labelling.infer_classes(names, reading.class_count, top)
    if reading.columns == 1 and options.pos_label is not None:
        # A single score is the positive class's, which is the second output.
        return classes if positive_class(options.pos_label, classes) == 1 else classes[::-1]
    return classes


def _decision_rule(reference: Reference, model: Model, reading: ScoreReading) -> DecisionRule:
    if reference.threshold is not None and getattr(reference.rows.format, "decisions", None):
        raise AutoEvalError("The reference has a column of decisions, so threshold cannot apply.")
    return DecisionRule.of(
        reference.classes,
        reading,
        reference.threshold,
        reference.pos_label,
        gives_margins=model.gives_margins,
    )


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


def _sample_answer(classifier: Classifier, rows: Rows) -> tuple[ScoreReading, Answer]:
    sample = rows.subset(slice(256 if rows.format.kind in ("images", "text") else 20_000))
    answer = Answer.join([classifier.answer(chunk.batch()) for chunk in sample.chunks()])
    return ScoreReading.infer(answer.scores), answer


def _check_usable(labels: np.ndarray, top: np.ndarray, class_count: int) -> None:
    """By the top score, since a threshold may rightly trade accuracy away."""
    known = labels != labelling.OTHER
    if known.sum() < FEWEST_ROWS:
        raise AutoEvalError(
            f"The reference has {known.sum()} rows of the model's classes. It needs at least "
            f"{FEWEST_ROWS}, and works well from 300."
        )
    accuracy = np.mean((top == labels[: len(top)])[known[: len(top)]])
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
                batch = pd.util.hash_pandas_object(
                    as_frame(chunk.format, batch), index=False
                ).to_numpy()
            yield np.ascontiguousarray(batch)
