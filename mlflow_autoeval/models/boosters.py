"""LightGBM and XGBoost, which take categories only as the pandas categoricals that they know."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from mlflow_autoeval.data.datasets import is_instance
from mlflow_autoeval.data.privacy import WITHHELD
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.models.model import ModelInput, Predict
from mlflow_autoeval.models.scikit_learn import SklearnModel

# reg:logistic is left out, since it serves for two classes too.
_REGRESSION_OBJECTIVES = (
    "regression", "huber", "fair", "poisson", "quantile", "mape", "gamma", "tweedie", "count:",
    "reg:squared", "reg:absolute", "reg:pseudohuber", "reg:quantile", "reg:gamma", "reg:tweedie",
)  # fmt: skip


class BoosterModel(SklearnModel):
    """A bare Booster, or its scikit-learn wrapper."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if objective_of(booster_of(self.raw)).startswith(_REGRESSION_OBJECTIVES):
            self.task = "regression"

    @staticmethod
    def accepts(raw: Any) -> bool:
        return booster_of(raw) is not None

    def described_input(self, signature: ModelInput) -> ModelInput:
        booster = booster_of(self.raw)
        if not (names := feature_names(booster)):
            return super().described_input(signature)
        known = {**signature.known_values, **category_columns(booster)}
        return replace(signature, columns=names, known_values=known)

    def scorer(self) -> Predict:
        booster = booster_of(self.raw)
        return BoosterScorer(booster, None if booster is self.raw else super().scorer())


def booster_of(raw: Any) -> Any:
    """The Booster that this is, or that this estimator wraps, or else None."""
    if is_instance(raw, "lightgbm", "LGBMModel"):
        return raw.booster_
    if is_instance(raw, "xgboost", "XGBModel"):
        return raw.get_booster()
    return raw if _is_lightgbm(raw) or is_instance(raw, "xgboost", "Booster") else None


def objective_of(booster: Any) -> str:
    if _is_lightgbm(booster):
        return booster.dump_model(num_iteration=1).get("objective", "")
    return json.loads(booster.save_config())["learner"]["objective"]["name"]


def feature_names(booster: Any) -> list[str] | None:
    """None for one that was trained on an array."""
    names = booster.feature_name() if _is_lightgbm(booster) else booster.feature_names
    return None if not names or names[0] == "Column_0" else names


def category_columns(booster: Any) -> dict[str, pd.Series]:
    """Each categorical column's categories, as far as the booster remembers them."""
    names = feature_names(booster) or []
    if _is_lightgbm(booster):
        lists = booster.pandas_categorical or []
        marked = booster.params.get("categorical_column") or booster.params.get(
            "categorical_feature"
        )
        marked = [each if each in names else names[each] for each in marked or ()] if names else []
        known = dict(zip(marked, lists, strict=True)) if len(marked) == len(lists) else {}
    else:
        known = _xgboost_categories(booster)
    return {name: pd.Series(pd.Categorical(each, each)) for name, each in known.items()}


class BoosterScorer:
    """Makes categoricals of a table's text, and has `score` or else the booster score it."""

    def __init__(self, booster: Any, score: Callable[[Any], Any] | None = None) -> None:
        self._booster = booster
        self._score = score
        self._matches_by_name = _is_lightgbm(booster) or bool(_xgboost_categories(booster))

    def __call__(self, inputs: Any) -> Any:
        if isinstance(inputs, pd.DataFrame):
            inputs = pd.DataFrame({name: self._column(values) for name, values in inputs.items()})
        if self._score is not None:
            return self._score(inputs)
        if _is_lightgbm(self._booster):
            return self._booster.predict(inputs)
        import xgboost

        matrix = xgboost.DMatrix(inputs, enable_categorical=True)
        gives_labels = objective_of(self._booster) == "multi:softmax"
        return self._booster.predict(matrix, output_margin=gives_labels)

    def _column(self, values: pd.Series) -> pd.Series:
        is_text = pd.api.types.infer_dtype(values) == "string"
        if is_text and not self._matches_by_name:
            raise AutoEvalError(
                f"Column {values.name!r} holds text, and this XGBoost model does not remember its "
                "categories. Log the reference as a DataFrame with the categoricals of training."
            )
        values = values.astype("category") if is_text else values
        if values.dtype == "category" and self._matches_by_name:
            withheld = [each for each in values.cat.categories if str(each).startswith(WITHHELD)]
            return values.cat.remove_categories(withheld) if withheld else values
        return values


def _is_lightgbm(raw: Any) -> bool:
    return is_instance(raw, "lightgbm", "Booster")


def _xgboost_categories(booster: Any) -> dict[str, list[Any]]:
    """XGBoost has kept them since its version 3.1."""
    if "c" not in (booster.feature_types or ()) or not hasattr(booster, "get_categories"):
        return {}
    kept = booster.get_categories(export_to_arrow=True)
    pairs = [] if kept.empty() else kept.to_arrow()
    return {name: values.to_pylist() for name, values in pairs if values is not None}
