"""The kinds of input. A reference is of the first that recognises it."""

import numpy as np

from mlflow_autoeval.data.collection import Collection
from mlflow_autoeval.data.rows import InputFormat, Rows
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.modalities.images.modality import Images
from mlflow_autoeval.modalities.modality import Modality
from mlflow_autoeval.modalities.runner import Runner
from mlflow_autoeval.modalities.scores.modality import LoggedScores
from mlflow_autoeval.modalities.table.modality import Table
from mlflow_autoeval.modalities.text.modality import Text
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options

MODALITIES: list[Modality] = [
    LoggedScores(),
    Images(),
    Text(),
    Table(),
]


def modality_named(kind: str) -> Modality:
    return {modality.format.kind: modality for modality in MODALITIES}[kind]


def modality_of(rows: Rows) -> Modality:
    return modality_named(rows.format.kind)


def infer_format(collection: Collection, model: Model, options: Options) -> InputFormat:
    formats = (modality.infer(collection, model, options) for modality in MODALITIES)
    return next(each for each in formats if each is not None)


def runner_for(model: Model, rows: Rows, options: Options) -> Runner:
    key = repr((rows.format, options.device, options.batch_size, options.feature_layer))
    if key not in model.runners:
        model.runners = {key: modality_of(rows).runner(rows, model, options)}
    if options.feature_layer and not model.runners[key].has_layers:
        raise AutoEvalError("feature_layer applies to torch image models only. Leave it out.")
    return model.runners[key]


def shift_assets(options: Options) -> np.ndarray | None:
    """They depend on the options alone, so they are known before any reference is opened."""
    assets = (modality.shift_assets(options) for modality in MODALITIES)
    return next((each for each in assets if each is not None), None)
