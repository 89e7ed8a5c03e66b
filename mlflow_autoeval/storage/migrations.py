"""Format 1, rearranged as the present format. The numbers that are kept mean what they meant."""

import re
from typing import Any

import numpy as np

from mlflow_autoeval.storage.typed import Arrays

Manifest = dict[str, Any]

# Applied in order to the name of each array.
_RENAMED_IN_DAL = {
    r"^half(\d)/": r"folds/\1/",
    r"(\d)/confidence/": r"\1/confidence_buckets/",
    r"(\d)/(centre|axes)$": r"\1/features/projection/\2",
    r"(\d)/bank$": r"\1/features/prototypes",
    r"(\d)/bank_labels$": r"\1/features/prototype_classes",
    r"(\d)/feature/": r"\1/features/buckets/",
    r"(\d)/head/": r"\1/features/head/",
    r"/witness/": "/auxiliary_classifier/",
    r"^correctness/": "ensemble/",
    r"/w1$": "/hidden_weights",
    r"/b1$": "/hidden_bias",
    r"/w2$": "/output_weights",
    r"/b2$": "/output_bias",
    r"^familiarity/": "novelty_detector/",
    r"^held_out$": "sets/held_out",
    r"^set_accuracies$": "sets/accuracies",
    r"^set_noise$": "sets/sampling_variances",
    r"^set_positions$": "sets/mean_confidences",
    r"^(confidence|feature)/": r"reference/\1_buckets/",
    r"^reference_": "reference/",
    r"^input_mean$": "reference/inputs/means",
    r"^": "state/",
}
_RENAMED_IN_PUBLISHED = {r"^sizes$": "sets/sizes", r"^set_": "sets/"}
_RENAMED_IN_BUCKET_METHODS = _RENAMED_IN_PUBLISHED | {r"^(edges|shares)$": r"buckets/\1"}
_RENAMED = {
    "dal": _RENAMED_IN_DAL,
    "dal-c": _RENAMED_IN_BUCKET_METHODS,
    "dal-f": _RENAMED_IN_BUCKET_METHODS,
}
_MEMBERS_WITHOUT_STACKER = 5
_STACKED_SIGNALS = 6
_FIRST_NEIGHBOURS = 10  # single rows, where later fits have a few prototypes


def migrated_reference(manifest: Manifest) -> Manifest:
    if manifest["format_version"] > 1:
        return manifest
    task = {"name": "classification", "classes": manifest["classes"]}
    return manifest | {"task": task, "threshold": None, "pos_label": None}


def migrated_regressor(manifest: Manifest, arrays: Arrays) -> tuple[Manifest, Arrays]:
    if manifest["format_version"] > 1:
        return manifest, arrays
    task = {
        "name": "classification",
        "classes": manifest["classes"],
        "reading": manifest["scores"],
        "top_score_only": True,
    }
    added = {
        "task": task,
        "behaviour": None,
        "refused_shifts": [],
        "encoder": None,
        "encoder_absence": None,
        "reference_metrics": {"accuracy": manifest["reference_accuracy"]},
        "set_values": arrays[f"{manifest['evaluators'][0]}/set_accuracies"].tolist(),
    }
    renamed = {_renamed(name): values for name, values in arrays.items()}
    if "dal" in manifest["evaluators"]:
        renamed["dal/held_out/estimates"] = arrays["dal/held_out"]
        renamed["dal/held_out/truths"] = arrays["dal/set_accuracies"]
        renamed["dal/state/reference/underconfidence"] = np.array(0.0)
        renamed["dal/state/reference/ensemble_shortfall"] = np.array(0.0)
        # It was not measured. Equal columns or scores are taken for chance, and others for copies.
        recur = manifest["input"]["kind"] in ("table", "scores")
        renamed["dal/state/reference/collision_rate"] = np.array(float(recur))
    if "dal/state/folds/0/stacker/hidden_weights" in renamed:
        renamed |= _without_stacker(renamed)
    for fold in (0, 1):
        if f"dal/half{fold}/bank" in arrays:
            renamed[f"dal/state/folds/{fold}/features/neighbours"] = np.array(_FIRST_NEIGHBOURS)
    return manifest | added, renamed


def _without_stacker(arrays: Arrays) -> Arrays:
    """The ensemble's members that never saw its signals, and so answer exactly as they did."""
    ensemble = "dal/state/ensemble/"
    detector = "dal/state/novelty_detector/"
    has_features = "dal/state/folds/0/features/prototypes" in arrays
    after, of_group, distances = (7, 5, 4) if has_features else (2, 4, 1)

    def stacked(end: int) -> np.ndarray:
        """Their places, among the rows' signals or their means, which stop at `end`."""
        return np.arange(end - after - _STACKED_SIGNALS, end - after)

    kept = {k: v[:_MEMBERS_WITHOUT_STACKER] for k, v in arrays.items() if k.startswith(ensemble)}
    weights = kept[f"{ensemble}hidden_weights"]
    width = weights.shape[1]
    inputs = [*stacked((width - of_group) // 2), *stacked(width)]
    kept[f"{ensemble}hidden_weights"] = np.delete(weights, inputs, axis=1)
    for name in (f"{detector}profiles", f"{detector}scale"):
        kept[name] = np.delete(arrays[name], stacked(arrays[name].shape[-1] - distances), axis=-1)
    return kept


def _renamed(name: str) -> str:
    owner, _, path = name.partition("/")
    for pattern, replacement in _RENAMED.get(owner, _RENAMED_IN_PUBLISHED).items():
        path = re.sub(pattern, replacement, path)
    return f"{owner}/{path}"
