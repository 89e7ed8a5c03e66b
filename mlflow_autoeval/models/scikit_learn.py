"""What a scikit-learn estimator knows of its inputs, and how it scores and decides."""

import copy
import pickle
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.data.datasets import is_instance
from mlflow_autoeval.data.outputs import RawOutputs
from mlflow_autoeval.models.model import Model, ModelInput, Predict
from mlflow_autoeval.options import Options

# Classes whose `predict` is the top score by definition, so that calling it would only cost time.
TOP_SCORE_PREDICTORS = (
    "LogisticRegression", "LinearSVC", "DecisionTreeClassifier", "RandomForestClassifier",
    "ExtraTreesClassifier", "GradientBoostingClassifier", "HistGradientBoostingClassifier",
    "MLPClassifier", "MultinomialNB", "GaussianNB", "LGBMClassifier", "XGBClassifier",
)  # fmt: skip


class SklearnModel(Model):
    """Anything with scikit-learn's methods."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.classes = getattr(self.raw, "classes_", None)
        if isinstance(self.classes, list) and self.classes and np.ndim(self.classes[0]):
            self.classes = None  # those of each output
            self.task = "multilabel"
        elif _is_regressor(self.raw):
            self.task = "regression"
        self.gives_margins = _gives_margins(self.raw)
        self.makes_own_decisions = _makes_own_decisions(self.raw)

    @staticmethod
    def accepts(raw: Any) -> bool:
        return hasattr(raw, "fit") or _gives_scores(raw)

    def described_input(self, signature: ModelInput) -> ModelInput:
        if hasattr(self.raw, "feature_names_in_"):
            known = {**signature.known_values, **encoded_values(self.raw)}
            return replace(signature, columns=list(self.raw.feature_names_in_), known_values=known)
        if _is_pipeline(self.raw) and hasattr(unwrapped(self.raw)[0], "build_analyzer"):
            return replace(signature, takes_text=True)
        if hasattr(self.raw, "n_features_in_") and signature.shape is None:
            return replace(signature, shape=(self.raw.n_features_in_,))
        return signature

    def fingerprint(self) -> str:
        import cloudpickle
        import joblib

        try:
            return f"estimator-{joblib.hash(self.raw)}"
        except (ValueError, pickle.PicklingError):  # on a search's masked arrays, and on lambdas
            return f"estimator-{short_digest([cloudpickle.dumps(self.raw)])}"

    def scorer(self) -> Predict:
        if _is_regressor(self.raw):
            return self.raw.predict
        if not _gives_scores(self.raw):
            raise self.gives_no_scores()
        return EstimatorScorer(self.raw)

    def on_frames(self, example: pd.DataFrame, options: Options) -> Predict:
        return self.scorer() if _is_pipeline(self.raw) else super().on_frames(example, options)


class EstimatorScorer:
    """An estimator's scores, with the decisions of its own `predict`."""

    def __init__(self, estimator: Any) -> None:
        self._decides = _makes_own_decisions(estimator)
        if getattr(final_estimator(estimator), "decision_function_shape", None) == "ovo":
            estimator = copy.deepcopy(estimator)  # it would score pairs of classes
            final_estimator(estimator).decision_function_shape = "ovr"
        self._estimator = estimator
        self._transformers = []
        if self._decides and _is_plain_pipeline(estimator):  # to transform only once
            *earlier, self._estimator = (step for _, step in estimator.steps)
            self._transformers = [step for step in earlier if step not in (None, "passthrough")]

    def __call__(self, inputs: Any) -> RawOutputs:
        rows = len(inputs)
        estimator = self._estimator
        for transformer in self._transformers:
            inputs = transformer.transform(inputs)
        method = "decision_function" if _gives_margins(estimator) else "predict_proba"
        scores = getattr(estimator, method)(inputs)
        if not self._decides:
            return RawOutputs(scores, rows)
        decided = estimator.predict(inputs)
        decided = decided.toarray() if issparse(decided) else np.asarray(decided)
        if decided.size != rows:
            return RawOutputs(scores, rows, decided=decided == 1)
        positions = pd.Index(getattr(estimator, "classes_", ())).get_indexer(decided.ravel())
        if (positions >= 0).all():
            return RawOutputs(scores, rows, decided=positions)
        return RawOutputs(scores, rows, decided_names=decided)


def final_estimator(raw: Any) -> Any:
    """What does the predicting, inside pipelines and searches."""
    if _is_plain_pipeline(raw):
        return final_estimator(raw[-1])
    if is_instance(raw, "sklearn", "BaseSearchCV") and hasattr(raw, "best_estimator_"):
        return final_estimator(raw.best_estimator_)
    return raw


def unwrapped(raw: Any) -> Any:
    """The estimator that a search, a calibration or a threshold hands its inputs to."""
    if is_instance(raw, "sklearn", "CalibratedClassifierCV"):
        return unwrapped(raw.calibrated_classifiers_[0].estimator)
    if is_instance(raw, "sklearn", "FrozenEstimator"):
        return unwrapped(raw.estimator)
    if is_instance(raw, "sklearn", "BaseThresholdClassifier"):
        return unwrapped(getattr(raw, "estimator_", raw.estimator))
    if is_instance(raw, "sklearn", "BaseSearchCV"):
        return unwrapped(raw.best_estimator_)
    return raw


def encoded_values(raw: Any) -> dict[Any, pd.Series]:
    """For each raw column that goes to an encoder as text, the values that it was fitted on."""
    estimator = unwrapped(raw)
    # Histogram boosting keeps its encoder in a private attribute.
    first = getattr(estimator, "_preprocessor", None) or estimator
    found = _encoders(first, list(getattr(estimator, "feature_names_in_", ())))
    columns = {name: pd.Series(values, dtype=object).dropna() for name, values in found}
    return {
        name: values
        for name, values in columns.items()
        if pd.api.types.infer_dtype(values) in ("string", "boolean")
    }


def _encoders(step: Any, names: list[Any]) -> Iterator[tuple[Any, np.ndarray]]:
    if is_instance(step, "sklearn", "Pipeline"):
        # Only an imputer leaves the values as they were.
        rest = (part for _, part in step.steps if not is_instance(part, "sklearn", "SimpleImputer"))
        yield from _encoders(next(rest, None), names)
    elif is_instance(step, "sklearn", "ColumnTransformer"):
        for _, part, _ in step.transformers_:
            yield from _encoders(part, list(getattr(part, "feature_names_in_", ())))
    elif hasattr(step, "categories_") and len(step.categories_) == len(names):
        yield from zip(names, step.categories_, strict=True)


def _gives_scores(raw: Any) -> bool:
    return hasattr(raw, "predict_proba") or hasattr(raw, "decision_function")


def _is_regressor(raw: Any) -> bool:
    return is_instance(final_estimator(raw), "sklearn", "RegressorMixin") and not _gives_scores(raw)


def _gives_margins(raw: Any) -> bool:
    return _gives_scores(raw) and not hasattr(raw, "predict_proba")


def _makes_own_decisions(raw: Any) -> bool:
    if not (_gives_scores(raw) and hasattr(raw, "predict")):
        return False
    kind = type(final_estimator(raw))
    is_stock = kind.__module__.partition(".")[0] in ("sklearn", "lightgbm", "xgboost")
    return not (is_stock and kind.__name__ in TOP_SCORE_PREDICTORS)


def _is_pipeline(raw: Any) -> bool:
    return is_instance(unwrapped(raw), "sklearn", "Pipeline")


def _is_plain_pipeline(raw: Any) -> bool:
    """A subclass may predict in a way of its own."""
    return is_instance(raw, "sklearn", "Pipeline") and type(raw).__module__.startswith("sklearn")
