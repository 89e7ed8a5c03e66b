"""Fit and log a regressor as an MLflow model, and find it again."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow
from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModel, LoggedModelStatus
from mlflow.exceptions import MlflowException
from mlflow.models.model import ModelInfo

from mlflow_autoeval.data.collection import loosely, short_digest
from mlflow_autoeval.data.rows import InputFormat
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.estimators.fitting import fit
from mlflow_autoeval.estimators.registry import use_an_encoder
from mlflow_autoeval.estimators.regressor import ALGORITHM_VERSION, Regressor
from mlflow_autoeval.evaluator_names import checked_evaluators
from mlflow_autoeval.modalities.registry import shift_assets
from mlflow_autoeval.models.encoder import EncoderUnavailableError
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.encoding import wanted_encoder
from mlflow_autoeval.report.pages import regressor_page
from mlflow_autoeval.storage.regressor import Origin, load_regressor, save_regressor
from mlflow_autoeval.tracking.caller_state import unnoticed_fit, untouched_random_state
from mlflow_autoeval.tracking.models import TrackedModel, resolve_model
from mlflow_autoeval.tracking.references import FoundReference, find_reference, publish_reference
from mlflow_autoeval.tracking.runs import (
    experiment_groups,
    is_denied,
    is_missing,
    log_metrics,
    own_run,
)
from mlflow_autoeval.tracking.signature import regressor_signature

_LOADER = "mlflow_autoeval.tracking.flavor"
# This package is on no index, so naming it here would let pip fetch a stranger's.
_REQUIREMENTS = ("mlflow", "numpy", "pandas", "scikit-learn", "scipy")


def fit_regressor(
    model: Any, reference: Any = None, *, evaluators: Iterable[str] = ("dal",), **options: Any
) -> ModelInfo:
    """Build the meta-sets, fit the evaluators, and log the regressor as an MLflow model.

    Args:
        model: A model URI, loaded pyfunc, torch module or estimator. None for logged predictions.
        reference: By default the one last linked to the model. Other data, or its URI or path,
            is logged and linked first, and takes `log_reference`'s keywords.
        evaluators: The evaluators to fit. They share one pass over the meta-sets.
        options: Such as `meta_sets`, `recipe` and `seed`. docs/reference.md lists them.

    Example:
        >>> import mlflow_autoeval as autoeval
        >>> from sklearn.datasets import make_classification
        >>> from sklearn.linear_model import LogisticRegression
        >>> x, y = make_classification(3000, random_state=0)
        >>> model = LogisticRegression().fit(x[:1000], y[:1000])
        >>> info = autoeval.fit_regressor(model, (x[1000:2000], y[1000:2000]), meta_sets=40)
        Logged the regressor models:/...
    """
    names = checked_evaluators(evaluators)
    parsed = Options.parse({"reference": reference, **options})
    with untouched_random_state():
        tracked = resolve_model(model)
        found = find_reference(tracked, parsed)
        info = fit_and_log(tracked, found, names, parsed, link=reference is not None)
    arguments = "".join(
        f", {key}={value!r}" for key, value in _config(tracked, names, parsed, info).items()
    )
    subject = repr(tracked.uri) if tracked.uri else "None" if tracked.model.is_absent else "model"
    print(
        f"Logged the regressor {info.model_uri}. To estimate:\n"
        "    import mlflow\n"
        "    import mlflow_autoeval  # noqa: F401\n"
        f"    mlflow.evaluate({subject}, data, evaluators={list(names)}{arguments})"
    )
    return info


def fit_and_log(
    tracked: TrackedModel,
    reference: FoundReference,
    evaluators: Sequence[str],
    options: Options,
    *,
    link: bool = False,
) -> ModelInfo:
    from mlflow_autoeval.report.plots import score_plot

    with (
        own_run("autoeval fit") as run_id,
        unnoticed_fit(),
        tempfile.TemporaryDirectory() as scratch,
    ):
        loaded = reference.load()
        regressor = fit(tracked.model, loaded, evaluators, options)
        ignored = _ignored_column(loaded.rows.format, options)
        if link:
            with own_run("autoeval reference"):  # its own, so that it outlives the fit's
                publish_reference(tracked, reference)
        folder = Path(scratch, "regressor")
        folder.mkdir()
        save_regressor(regressor, Origin(tracked.identity, tracked.uri, reference.digest), folder)
        validations = {name: each.validation() for name, each in regressor.estimators.items()}
        for name, validation in validations.items():
            plot = score_plot(name, validation, regressor.task.metric)
            mlflow.log_figure(plot, f"plots/{name}.png")
        mlflow.log_text(regressor_page(regressor), "regressor.html")
        # MLflow marks the model READY only once it is whole, and only such models are reused.
        info = mlflow.pyfunc.log_model(
            name="autoeval-regressor",
            loader_module=_LOADER,
            data_path=str(folder),
            pip_requirements=[f"{name}=={version(name)}" for name in _REQUIREMENTS],
            signature=regressor_signature(regressor),
            model_type="autoeval-regressor",
            params={
                f"autoeval.{key}": str(value)
                for key, value in regressor.options.items()
                if value is not None
            },
            tags={
                "autoeval.key": _reuse_key(tracked, reference, options, ignored),
                "autoeval.evaluators": ",".join(evaluators),
                "autoeval.classifier_id": str(tracked.identity),
                "autoeval.encoder": str(regressor.encoder or "none"),
                "autoeval.precision": regressor.setup.precision,
            },
        )
        quality = {
            f"{name}/{key}": value
            for name, validation in validations.items()
            for key, value in validation.quality().items()
        }
        log_metrics(run_id, quality, model_id=info.model_id)
    return info


def find_regressors(
    tracked: TrackedModel, reference: FoundReference, evaluators: Sequence[str], options: Options
) -> Iterator[str]:
    """The URIs of whole regressors for this reference and these options, newest first."""
    for ignored in dict.fromkeys([options.id_column and loosely(options.id_column), None]):
        query = f"tags.`autoeval.key` = '{_reuse_key(tracked, reference, options, ignored)}'"
        candidates = [
            model
            for group in experiment_groups()
            for model in mlflow.search_logged_models(group, query, output_format="list")
        ]
        for found in sorted(candidates, key=lambda each: -each.creation_timestamp):
            covers = set(evaluators) <= set(found.tags["autoeval.evaluators"].split(","))
            if not (covers and _is_in_use(found)):
                continue
            regressor = open_regressor(found.model_uri)[0]
            if _ignored_column(regressor.format, options):
                continue
            if not (
                use_an_encoder(evaluators, regressor.task)
                and _lacks_the_encoder(regressor, options)
            ):
                yield found.model_uri


def _lacks_the_encoder(regressor: Regressor, options: Options) -> bool:
    """Whether one can be had now that it was not fitted with, as when the hub is back."""
    wanted = wanted_encoder(regressor.format.kind, options)
    if wanted is None or wanted == regressor.encoder:
        return False
    try:
        return wanted.located()[0] != regressor.encoder
    except EncoderUnavailableError:
        return False


def _ignored_column(input_format: InputFormat, options: Options) -> str | None:
    """The column of ids, if this format would take it for a feature."""
    name = options.id_column
    return loosely(name) if name is not None and input_format.is_feature(name) else None


def _is_in_use(model: LoggedModel) -> bool:
    # Older MLflow servers match nothing when the filter names a status.
    if model.status != LoggedModelStatus.READY:
        return False
    try:
        return bool(mlflow.get_run(str(model.source_run_id)).info.lifecycle_stage == "active")
    except MlflowException as error:
        if not (is_missing(error) or is_denied(error)):
            raise
        return False


def open_regressor(uri: str) -> tuple[Regressor, Origin]:
    """Read as data: no code from the artifact runs."""
    unchanging = re.fullmatch("models:/m-[0-9a-f]{32}", uri)
    return (_download if unchanging else _download.__wrapped__)(mlflow.get_tracking_uri(), uri)


@lru_cache(maxsize=4)
def _download(store: str, uri: str) -> tuple[Regressor, Origin]:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            folder = Path(uri if Path(uri).is_dir() else download_artifacts(uri, dst_path=scratch))
        except (MlflowException, OSError) as error:
            raise AutoEvalError(f"The regressor {uri} cannot be downloaded: {error}") from error
        if not (folder / "data/regressor").is_dir():
            raise AutoEvalError(f"{uri} is no regressor of mlflow-autoeval, or it is damaged.")
        return load_regressor(folder / "data/regressor", uri)


def _reuse_key(
    tracked: TrackedModel, reference: FoundReference, options: Options, ignored: str | None
) -> str:
    settings = options.of_stage("fit")
    if (assets := shift_assets(options)) is not None:
        settings["backgrounds"] = short_digest([assets.tobytes()])
    model = [tracked.identity, tracked.revision]
    data = [reference.digest, reference.threshold, reference.pos_label, ignored]
    return short_digest([json.dumps([model, data, settings, ALGORITHM_VERSION])])


def _config(
    tracked: TrackedModel, evaluators: Sequence[str], options: Options, info: ModelInfo
) -> dict[str, Any]:
    """What a later call must add to find this regressor."""
    sets_decisions = options.threshold is not None or options.pos_label is not None
    overridden = sets_decisions and options.reference is None
    findable = not (tracked.model.is_absent or overridden or options.id_column)
    if findable and options.of_stage("fit") == Options().of_stage("fit"):
        return {}
    return {"evaluator_config": {name: {"regressor": info.model_uri} for name in evaluators}}
