"""Every option, declared once for Python, `evaluator_config` and the command line."""

import difflib
import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from mlflow_autoeval.errors import AutoEvalError

Threshold = float | list[float] | dict[str, float]


def _option(
    default: Any,
    kind: type,
    summary: str,
    *,
    stage: str,
    choices: tuple[str, ...] = (),
    within: tuple[float, float] | None = None,
) -> Any:
    about = {"kind": kind, "help": summary, "stage": stage, "choices": choices, "within": within}
    return field(default=default, metadata=about)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Options by stage. Those of the stage "fit" decide which regressor is reused."""

    reference: Any = _option(
        None, object, "Labelled data, or its URI. Default: the one last linked.", stage="reference"
    )
    targets: Any = _option(None, object, "The reference's label column.", stage="reference")
    task: str | None = _option(
        None, str, "classification, multilabel or regression. Default: inferred.", stage="reference"
    )
    classes: Any = _option(
        None, list, "Class or label names in the order of the model's outputs.", stage="reference"
    )
    preprocess: Any = _option(
        None, dict, "How raw images become model input: resize, crop, mean, std.", stage="reference"
    )
    train_data: Any = _option(
        None, object, "Unlabelled training rows, for dal-f, fid and kcfca.", stage="reference"
    )
    predictions: Any = _option(
        None,
        object,
        "The column of logged scores or predictions, with no model.",
        stage="reference",
    )
    decisions: str | None = _option(
        None, str, "With logged scores, the column of what was decided.", stage="reference"
    )
    threshold: Threshold | None = _option(
        None,
        object,
        "The score from which the positive class is predicted, or one for each label. Default: as "
        "the model decides.",
        stage="reference",
    )
    pos_label: str | None = _option(
        None, str, "The positive class of two. Default: the second.", stage="reference"
    )

    meta_sets: int | None = _option(
        None, int, "How many meta-sets to build.", stage="fit", within=(4, 100_000)
    )
    meta_set_size: int | None = _option(
        None, int, "Rows in each meta-set.", stage="fit", within=(8, 100_000)
    )
    recipe: str = _option(
        "wide", str, "How meta-sets are drawn.", stage="fit", choices=("wide", "paper")
    )
    backgrounds: Any = _option(
        None, object, "A folder of photos, or 'textures', to put behind digits.", stage="fit"
    )
    buckets: int = _option(10, int, "Buckets for each signal.", stage="fit", within=(2, 1000))
    binning: str = _option(
        "equal-frequency",
        str,
        "How bucket edges are placed.",
        stage="fit",
        choices=("equal-frequency", "equal-width"),
    )
    feature_layer: str | None = _option(
        None, str, "The layer whose input is the features. Default: the last.", stage="fit"
    )
    encoder: str = _option(
        "auto",
        str,
        "The pretrained second opinion on images or text: a Hugging Face name, a folder or 'none'.",
        stage="fit",
    )
    precision: str = _option(
        "auto",
        str,
        "'auto' uses bfloat16 where the reference shows that it is harmless.",
        stage="fit",
        choices=("auto", "float32"),
    )
    seed: int = _option(0, int, "Seeds the meta-sets.", stage="fit", within=(0, 2**32 - 1))

    device: str | None = _option(None, str, "A torch device. Default: the best.", stage="run")
    batch_size: int | None = _option(
        None, int, "Rows in each forward pass.", stage="run", within=(1, 1_000_000)
    )
    engine: str = _option(
        "local", str, "Where forward passes run.", stage="run", choices=("local", "ray")
    )

    regressor: str | None = _option(None, str, "Use the regressor at this URI.", stage="estimate")
    confidence_level: float = _option(
        0.9, float, "The interval's level.", stage="estimate", within=(0.01, 0.999)
    )
    metrics: Any = _option(
        None, list, "More metrics, by the names of scikit-learn's scorers.", stage="estimate"
    )
    costs: Any = _option(
        None, dict, "Costs by true and predicted class. It adds the metric cost.", stage="estimate"
    )
    limits: Any = _option(
        None, dict, "Gate: a metric's worst acceptable value, as in recall=0.6.", stage="estimate"
    )
    min_accuracy: float | None = _option(
        None, float, "Gate: the lowest acceptable accuracy.", stage="estimate", within=(0, 1)
    )
    max_drop: float | None = _option(
        None,
        float,
        "Gate: by how much the leading metric may be worse than the reference's.",
        stage="estimate",
        within=(0, 100),
    )
    id_column: str | None = _option(
        None,
        str,
        "The column that names rows. Its ids are logged with the results.",
        stage="estimate",
    )
    segment_by: str | None = _option(
        None, str, "Also estimate by this column, or by 'folder'.", stage="estimate"
    )
    log_samples: bool = _option(
        False, bool, "Copy the most doubtful rows into the report.", stage="estimate"
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is not None:
                object.__setattr__(self, option.name, _checked(option.name, value, option.metadata))

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Options":
        known = [option.name for option in fields(cls)]
        for key in given:
            if key not in known:
                nearest = difflib.get_close_matches(str(key), known, n=1, cutoff=0)[0]
                raise AutoEvalError(
                    f"Unknown option {key!r}. Did you mean {nearest!r}? "
                    f"The options are: {', '.join(known)}."
                )
        return cls(**{key: value for key, value in given.items() if value is not None})

    @property
    def named_limits(self) -> dict[str, float]:
        """Those of `limits` and `min_accuracy`."""
        limits = dict(self.limits or {})
        if self.min_accuracy is not None:
            limits["accuracy"] = max(self.min_accuracy, limits.get("accuracy", 0))
        return limits

    @property
    def sets_a_gate(self) -> bool:
        return bool(self.named_limits) or self.max_drop is not None

    def of_stage(self, stage: str) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata["stage"] == stage}


def _checked(name: str, value: Any, about: Mapping[str, Any]) -> Any:
    if name in _READERS:
        return _READERS[name](value)
    if about["choices"] and value not in about["choices"]:
        raise AutoEvalError(f"{name} must be one of {about['choices']}, not {value!r}.")
    if about["kind"] is bool and not isinstance(value, bool):
        raise AutoEvalError(f"{name} must be True or False, not {value!r}.")
    if about["within"]:
        low, high = about["within"]
        whole = about["kind"] is int
        number = numbers.Integral if whole else numbers.Real
        if isinstance(value, bool) or not isinstance(value, number) or not low <= value <= high:
            noun = "a whole number" if whole else "a fraction"
            raise AutoEvalError(f"{name} must be {noun} from {low} to {high}, not {value!r}.")
    return about["kind"](value) if about["kind"] in (int, float, str) else value


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _threshold(value: Any) -> Threshold:
    if _is_finite_number(value):
        return float(value)
    if hasattr(value, "items") and all(_is_finite_number(each) for _, each in value.items()):
        return {str(label): float(each) for label, each in value.items()}
    if isinstance(value, Iterable) and len(list(value)) and all(map(_is_finite_number, value)):
        return [float(each) for each in value]
    raise AutoEvalError(
        f"threshold must be one number, or one for each label of a multilabel model, not {value!r}."
    )


def _limits(value: Any) -> dict[str, float]:
    if not (isinstance(value, Mapping) and all(map(_is_finite_number, value.values()))):
        raise AutoEvalError(
            f"limits must give a number for each metric, as in {{'recall': 0.6}}, not {value!r}."
        )
    return {str(name): float(limit) for name, limit in value.items()}


def _metrics(value: Any) -> list[Any] | dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, list | tuple | set) else [value]


_READERS = {"threshold": _threshold, "limits": _limits, "metrics": _metrics}
