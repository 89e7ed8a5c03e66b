"""The regressor on disk. docs/format.md describes it."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mlflow_autoeval.classifiers.classifier import Setup
from mlflow_autoeval.classifiers.decisions import DecisionRule
from mlflow_autoeval.classifiers.scores import ScoreReading
from mlflow_autoeval.data.files import read_npz
from mlflow_autoeval.data.formats import format_from_json, format_to_json
from mlflow_autoeval.methods.method import State, nested, within
from mlflow_autoeval.regressor.manifest import listed_file, opened_manifest, write_manifest
from mlflow_autoeval.regressor.regressor import Regressor


@dataclass(frozen=True)
class Origin:
    """What a regressor was fitted for. A classifier that was never logged has no URI."""

    classifier_id: str | None
    classifier_uri: str | None
    reference_digest: str


def save_regressor(regressor: Regressor, origin: Origin, folder: Path) -> None:
    setup = regressor.setup
    arrays: State = {f"channels/{i}": values for i, values in enumerate(setup.channel_statistics)}
    for name, state in regressor.states.items():
        arrays |= nested(name, state)
    np.savez(folder / "arrays.npz", allow_pickle=False, **arrays)
    content = {
        "algorithm_version": regressor.algorithm_version,
        "origin": asdict(origin),
        "evaluators": list(regressor.states),
        "input": format_to_json(regressor.format),
        "classes": list(regressor.classes),
        "scores": asdict(setup.reading),
        "threshold": regressor.threshold,
        "decision": {"positive": setup.rule.positive, "cut": setup.rule.cut},
        "behaviour": regressor.behaviour,
        "refused_shifts": list(regressor.refused_shifts),
        "precision": "bfloat16" if setup.reduced_precision else "float32",
        "precision_change": regressor.precision_change,
        "views": sorted(regressor.views),
        "options": dict(regressor.options),
        "reference_accuracy": regressor.reference_accuracy,
        "reference_rows": regressor.reference_rows,
        "set_shifts": [dict(shifts) for shifts in regressor.set_shifts],
    }
    write_manifest(folder, "regressor", content)


def load_regressor(folder: Path, name: str) -> tuple[Regressor, Origin]:
    with opened_manifest(folder, "regressor", name) as manifest:
        arrays = read_npz(listed_file(folder, manifest, "arrays.npz"))
        channels = within("channels", arrays)
        setup = Setup(
            ScoreReading(**manifest["scores"]),
            manifest["precision"] == "bfloat16",
            [channels[str(i)] for i in range(len(channels))],
            DecisionRule(manifest["classes"], **manifest.get("decision", {})),
        )
        regressor = Regressor(
            format=format_from_json(manifest["input"]),
            classes=manifest["classes"],
            setup=setup,
            views=frozenset(manifest["views"]),
            options=manifest["options"],
            reference_accuracy=manifest["reference_accuracy"],
            reference_rows=manifest["reference_rows"],
            set_shifts=manifest["set_shifts"],
            states={evaluator: within(evaluator, arrays) for evaluator in manifest["evaluators"]},
            precision_change=manifest["precision_change"],
            threshold=manifest.get("threshold"),
            behaviour=manifest.get("behaviour"),
            refused_shifts=manifest.get("refused_shifts", ()),
            algorithm_version=manifest["algorithm_version"],
        )
        return regressor, Origin(**manifest["origin"])
