"""The regressor on disk."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mlflow_autoeval.data.files import read_npz
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.estimators.registry import estimator_named
from mlflow_autoeval.estimators.regressor import ALGORITHM_VERSION, Regressor
from mlflow_autoeval.modalities.runner import Setup
from mlflow_autoeval.models.encoder import Encoder
from mlflow_autoeval.storage.descriptions import described, format_and_task
from mlflow_autoeval.storage.manifest import listed_file, opened_manifest, write_manifest
from mlflow_autoeval.storage.migrations import migrated_regressor
from mlflow_autoeval.storage.typed import from_arrays, from_json, to_arrays

# The algorithms whose fitted state the present estimators still run as it was meant.
RUNNABLE_ALGORITHMS = (1, ALGORITHM_VERSION)


@dataclass(frozen=True)
class Origin:
    """What a regressor was fitted for. A classifier that was never logged has no URI."""

    classifier_id: str | None
    classifier_uri: str | None
    reference_digest: str


def save_regressor(regressor: Regressor, origin: Origin, folder: Path) -> None:
    arrays = to_arrays(tuple(regressor.setup.channel_statistics), "channels")
    for name, estimator in regressor.estimators.items():
        arrays |= to_arrays(estimator, name)
    np.savez(folder / "arrays.npz", allow_pickle=False, **arrays)
    content = {
        "algorithm_version": regressor.algorithm_version,
        "origin": asdict(origin),
        "evaluators": list(regressor.estimators),
        **described(regressor.format, regressor.task),
        "behaviour": regressor.behaviour,
        "refused_shifts": list(regressor.refused_shifts),
        "encoder": regressor.encoder and asdict(regressor.encoder),
        "encoder_absence": regressor.encoder_absence,
        "precision": regressor.setup.precision,
        "precision_change": regressor.precision_change,
        "views": sorted(regressor.views),
        "options": dict(regressor.options),
        "reference_metrics": dict(regressor.reference_metrics),
        "reference_rows": regressor.reference_rows,
        "set_shifts": [dict(shifts) for shifts in regressor.set_shifts],
        "set_values": list(regressor.set_values),
    }
    write_manifest(folder, "regressor", content)


def load_regressor(folder: Path, name: str) -> tuple[Regressor, Origin]:
    with opened_manifest(folder, "regressor", name) as stored:
        _check_algorithm(stored["algorithm_version"], name)
        arrays = read_npz(listed_file(folder, stored, "arrays.npz"))
        manifest, arrays = migrated_regressor(stored, arrays)
        input_format, task = format_and_task(manifest)
        channels = from_arrays(tuple[np.ndarray, ...], arrays, "channels")
        estimators = {
            evaluator: from_arrays(estimator_named(evaluator, task), arrays, evaluator)
            for evaluator in manifest["evaluators"]
        }
        regressor = Regressor(
            format=input_format,
            setup=Setup(task, manifest["precision"] == "bfloat16", channels),
            views=frozenset(manifest["views"]),
            options=manifest["options"],
            reference_metrics=manifest["reference_metrics"],
            reference_rows=manifest["reference_rows"],
            set_shifts=manifest["set_shifts"],
            set_values=manifest["set_values"],
            estimators=estimators,
            precision_change=manifest["precision_change"],
            behaviour=manifest["behaviour"],
            refused_shifts=manifest["refused_shifts"],
            encoder=from_json(Encoder, manifest["encoder"]),
            encoder_absence=manifest["encoder_absence"],
            algorithm_version=manifest["algorithm_version"],
        )
        return regressor, Origin(**manifest["origin"])


def _check_algorithm(version: int, name: str) -> None:
    if version not in RUNNABLE_ALGORITHMS:
        raise AutoEvalError(
            f"The regressor {name} was fitted by algorithm version {version}, and this release has "
            f"version {ALGORITHM_VERSION}. Upgrade mlflow-autoeval, or fit a new regressor."
        )
