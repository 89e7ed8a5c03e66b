"""Log a reference, link it to a classifier, and find it again."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from time import time
from typing import Any

import mlflow
from mlflow.data.code_dataset_source import CodeDatasetSource
from mlflow.data.meta_dataset import MetaDataset
from mlflow.exceptions import MlflowException

from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.options import Options, Threshold
from mlflow_autoeval.pipeline.behaviour import behaves_alike
from mlflow_autoeval.pipeline.reference import Reference, behaviour_on, prepare_reference
from mlflow_autoeval.storage.reference import (
    is_stored_reference,
    load_reference,
    save_reference,
)
from mlflow_autoeval.tracking.caller_state import untouched_random_state
from mlflow_autoeval.tracking.models import TrackedModel, resolve_model
from mlflow_autoeval.tracking.reference_links import Link, find_links, write_link
from mlflow_autoeval.tracking.runs import active_or_own_run


@dataclass(frozen=True)
class FoundReference:
    """`load` may download it, which an estimate with a fitted regressor never needs."""

    digest: str
    read: Callable[[], Reference]
    uri: str | None = None
    threshold: Threshold | None = None
    pos_label: str | None = None

    @classmethod
    def of(cls, reference: Reference, uri: str | None = None) -> "FoundReference":
        return cls(
            reference.digest, lambda: reference, uri, reference.threshold, reference.pos_label
        )

    def load(self) -> Reference:
        return replace(self.read(), threshold=self.threshold, pos_label=self.pos_label)

    def deciding_by(self, options: Options) -> "FoundReference":
        """The same rows serve for any threshold."""
        given = {name: getattr(options, name) for name in ("threshold", "pos_label")}
        return replace(self, **{name: each for name, each in given.items() if each is not None})


def log_reference(
    model: Any,
    data: Any,
    targets: Any = None,
    *,
    task: str | None = None,
    classes: Any = None,
    preprocess: Any = None,
    train_data: Any = None,
    predictions: Any = None,
    decisions: str | None = None,
    threshold: Threshold | None = None,
    pos_label: Any = None,
    id_column: str | None = None,
) -> str:
    """Log labelled data that the model was not trained on, link it to the model, return its URI.

    Args:
        model: A model URI, loaded pyfunc, torch module or estimator. None for logged predictions.
        data: Images, a table or texts, in memory or on disk.
        targets: Labels or numbers, or their columns. Class folders and labelled datasets need none.
        task: "classification", "multilabel" or "regression". By default it is inferred.
        classes: The class or label names in the order of the model's outputs.
        preprocess: For raw images: resize, crop, mean and std, or a torchvision transform.
        train_data: Unlabelled training rows, the source distribution for dal-f, fid and kcfca.
        predictions: With no model, the column or columns of scores or predictions.
        decisions: With no model, the column of what was decided.
        threshold: Of two classes, the score from which the positive one is predicted, and of a
            multilabel model one for all labels or for each. By default the model's own `predict`
            decides, or else the top score.
        pos_label: The positive class. By default the second.
        id_column: A column that names rows, and so is no feature.

    Example:
        >>> import mlflow_autoeval as autoeval
        >>> from sklearn.datasets import make_classification
        >>> from sklearn.linear_model import LogisticRegression
        >>> x, y = make_classification(3000, random_state=0)
        >>> model = LogisticRegression().fit(x[:1000], y[:1000])
        >>> autoeval.log_reference(model, x[1000:2000], y[1000:2000])
        'runs:/.../autoeval/reference-...'
    """
    options = Options(
        reference=data,
        targets=targets,
        task=task,
        classes=classes,
        preprocess=preprocess,
        train_data=train_data,
        predictions=predictions,
        decisions=decisions,
        threshold=threshold,
        pos_label=pos_label,
        id_column=id_column,
    )
    if data is None:
        raise AutoEvalError(
            "log_reference needs data: labelled rows that the model was not trained on."
        )
    with untouched_random_state():
        tracked = resolve_model(model)
        found = find_reference(tracked, options)
        with active_or_own_run("autoeval reference"):
            return publish_reference(tracked, found)


def find_reference(tracked: TrackedModel, options: Options) -> FoundReference:
    data = options.reference
    if data is None:
        return _linked(tracked, options).deciding_by(options)
    if isinstance(data, tuple) and len(data) == 2 and options.targets is None:
        data, targets = data
        options = replace(options, targets=targets)
    is_location = isinstance(data, str | os.PathLike)
    with _on_disk(os.fspath(data)) if is_location else nullcontext(data) as local:
        if is_location and is_stored_reference(local):
            _refuse_keywords(options, f"The reference {data}")
            reference = load_reference(local, str(data))
            _check_task(reference, options)
            uri = None if local == Path(data) else data
            return FoundReference.of(reference, uri).deciding_by(options)
        reference = prepare_reference(tracked.model, local, options)
    return FoundReference.of(reference)


def publish_reference(tracked: TrackedModel, found: FoundReference) -> str:
    """Upload to the active run if need be. The link comes last, so it never leads to a part."""
    uri = found.uri
    if uri is None:
        name = short_digest([f"{found.digest} {found.threshold} {found.pos_label}"])
        path = f"autoeval/reference-{name[:12]}"
        with tempfile.TemporaryDirectory() as folder:
            save_reference(found.load(), Path(folder))
            mlflow.log_artifacts(folder, path)
        uri = f"runs:/{mlflow.active_run().info.run_id}/{path}"  # type: ignore[union-attr]
    dataset = MetaDataset(CodeDatasetSource({"uri": uri}), "reference", found.digest)  # type: ignore[abstract]
    mlflow.log_input(dataset, context="reference")
    behaviour = None if tracked.identity else behaviour_on(found.load(), tracked.model)
    write_link(
        tracked, Link(uri, found.digest, time(), found.threshold, found.pos_label, behaviour)
    )
    return uri


def _linked(tracked: TrackedModel, options: Options) -> FoundReference:
    for link in find_links(tracked):
        read = cache(partial(_download, link.uri))
        if link.behaviour is None or behaves_alike(
            link.behaviour, behaviour_on(read(), tracked.model)
        ):
            _refuse_keywords(options, "The linked reference")
            if options.task is not None:
                _check_task(read(), options)
            return FoundReference(link.digest, read, link.uri, link.threshold, link.pos_label)
    raise AutoEvalError(
        "No reference is linked to this model. Call mlflow_autoeval.log_reference(model, "
        "data, targets) with labelled data first, or pass the option reference, as in "
        "evaluator_config={'dal': {'reference': uri}}."
    )


def _download(uri: str) -> Reference:
    with _on_disk(uri) as folder:
        return load_reference(folder, uri)


def _check_task(reference: Reference, options: Options) -> None:
    if options.task not in (None, reference.task.name):
        raise AutoEvalError(
            f"The reference was logged for {reference.task.name}, so task={options.task!r} cannot "
            "apply. Leave it out, or log a new reference with it."
        )


def _refuse_keywords(options: Options, subject: str) -> None:
    for name in ("targets", "classes", "preprocess", "train_data"):
        if getattr(options, name) is not None:
            raise AutoEvalError(
                f"{subject} is logged already, so {name} cannot apply. Leave it out, or log a "
                "new reference with it."
            )


@contextmanager
def _on_disk(location: str) -> Iterator[Path]:
    if not re.match(r"[\w-]{2,}:/", location):
        yield Path(location)
        return
    # Arrays stay mapped after the folder goes, which Windows does not allow for.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            path = mlflow.artifacts.download_artifacts(location, dst_path=folder)
        except (MlflowException, OSError) as error:
            raise AutoEvalError(
                f"The reference {location} cannot be downloaded. If its run was deleted, log "
                f"it again. MLflow said: {error}"
            ) from error
        yield Path(path)
