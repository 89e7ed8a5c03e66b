"""Log a reference, link it to a classifier, and find it again."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from time import time
from typing import Any

import mlflow
from mlflow.data.code_dataset_source import CodeDatasetSource
from mlflow.data.meta_dataset import MetaDataset
from mlflow.exceptions import MlflowException

from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.reference import Reference, prepare_reference
from mlflow_autoeval.regressor.stored_reference import (
    is_stored_reference,
    load_reference,
    save_reference,
)
from mlflow_autoeval.tracking.models import TrackedModel, resolve_model
from mlflow_autoeval.tracking.runs import all_experiment_ids, own_run, untouched_random_state

_LINK_TAG = "autoeval.reference"


@dataclass(frozen=True)
class FoundReference:
    """`load` may download it, which an estimate with a fitted regressor never needs."""

    digest: str
    load: Callable[[], Reference]
    uri: str | None = None

    def holding(self, reference: Reference) -> "FoundReference":
        return FoundReference(self.digest, lambda: reference, self.uri)


def log_reference(
    model: Any,
    data: Any,
    targets: Any = None,
    *,
    classes: Any = None,
    preprocess: Any = None,
    train_data: Any = None,
    predictions: Any = None,
) -> str:
    """Log labelled data that the model was not trained on, link it to the model, return its URI.

    Args:
        model: A model URI, loaded pyfunc, torch module or estimator. None for logged predictions.
        data: Images, a table or texts, in memory or on disk.
        targets: Labels, or their column. Class folders and labelled datasets need none.
        classes: The class names in the order of the model's outputs.
        preprocess: For raw images: resize, crop, mean and std, or a torchvision transform.
        train_data: Unlabelled training rows, the source distribution for dal-f, fid and kcfca.
        predictions: With no model, the column or columns of class scores.
    """
    options = Options(
        reference=data,
        targets=targets,
        classes=classes,
        preprocess=preprocess,
        train_data=train_data,
        predictions=predictions,
    )
    if data is None:
        raise AutoEvalError(
            "log_reference needs data: labelled rows that the model was not trained on."
        )
    with untouched_random_state():
        tracked = resolve_model(model)
        found = find_reference(tracked, options)
        with nullcontext() if mlflow.active_run() else own_run("autoeval reference"):
            return publish_reference(tracked, found)


def find_reference(tracked: TrackedModel, options: Options) -> FoundReference:
    data = options.reference
    if data is None:
        return _linked(tracked, options)
    if isinstance(data, tuple) and len(data) == 2 and options.targets is None:
        data, options = data[0], Options(**options.of_stage("reference") | {"targets": data[1]})
    is_location = isinstance(data, str | os.PathLike)
    with _on_disk(os.fspath(data)) if is_location else nullcontext(data) as local:
        if is_location and is_stored_reference(local):
            _refuse_keywords(options, f"The reference {data}")
            reference = load_reference(local, str(data))
            return FoundReference(
                reference.digest, lambda: reference, None if local == Path(data) else data
            )
        reference = prepare_reference(tracked.model, local, options)
    return FoundReference(reference.digest, lambda: reference)


def publish_reference(tracked: TrackedModel, found: FoundReference) -> str:
    """Upload to the active run if need be. The link comes last, so it never leads to a part."""
    uri = found.uri
    if uri is None:
        path = f"autoeval/reference-{found.digest[:12]}"
        with tempfile.TemporaryDirectory() as folder:
            save_reference(found.load(), Path(folder))
            mlflow.log_artifacts(folder, path)
        uri = f"runs:/{mlflow.active_run().info.run_id}/{path}"  # type: ignore[union-attr]
    dataset = MetaDataset(CodeDatasetSource({"uri": uri}), "reference", found.digest)  # type: ignore[abstract]
    mlflow.log_input(dataset, context="reference")
    link = json.dumps({"uri": uri, "digest": found.digest, "time": time()})
    if tracked.logged_id:
        mlflow.set_logged_model_tags(tracked.logged_id, {_LINK_TAG: link})
    elif tracked.identity and not tracked.model.is_absent:
        mlflow.set_tag(f"{_LINK_TAG}.{tracked.identity}", link)
    return uri


def _linked(tracked: TrackedModel, options: Options) -> FoundReference:
    if tracked.logged_id:
        tags = [mlflow.get_logged_model(tracked.logged_id).tags.get(_LINK_TAG)]
    else:  # there is no logged model to tag, so the link is on the reference's run
        key = f"{_LINK_TAG}.{tracked.identity}"
        runs = mlflow.search_runs(all_experiment_ids(), f"tags.`{key}` != ''", output_format="list")
        tags = [run.data.tags[key] for run in runs]
    if not any(tags):
        raise AutoEvalError(
            "No reference is linked to this model. Call mlflow_autoeval.log_reference(model, "
            "data, targets) with labelled data first, or pass the option reference, as in "
            "evaluator_config={'dal': {'reference': uri}}."
        )
    link = max((json.loads(tag) for tag in tags if tag), key=lambda link: link["time"])
    _refuse_keywords(options, "The linked reference")

    def load() -> Reference:
        with _on_disk(link["uri"]) as folder:
            return load_reference(folder, link["uri"])

    return FoundReference(link["digest"], load, link["uri"])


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
                f"The reference {location} cannot be downloaded: {error}"
            ) from error
        yield Path(path)
