"""What a scikit-learn estimator knows of its inputs, and how it scores and decides."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.classifiers.scores import Answer, score_matrix
from mlflow_autoeval.data.datasets import is_instance
from mlflow_autoeval.errors import MULTILABEL, AutoEvalError

# Classes whose `predict` is the top score by definition, so that calling it would only cost time.
TOP_SCORE_PREDICTORS = (
    "LogisticRegression", "LinearSVC", "DecisionTreeClassifier", "RandomForestClassifier",
    "ExtraTreesClassifier", "GradientBoostingClassifier", "HistGradientBoostingClassifier",
    "MLPClassifier", "MultinomialNB", "GaussianNB", "LGBMClassifier", "XGBClassifier",
)  # fmt: skip


def gives_scores(raw: Any) -> bool:
    return hasattr(raw, "predict_proba") or hasattr(raw, "decision_function")


def gives_margins(raw: Any) -> bool:
    return gives_scores(raw) and not hasattr(raw, "predict_proba")


def makes_own_decisions(raw: Any) -> bool:
    if not (gives_scores(raw) and hasattr(raw, "predict")):
        return False
    kind = type(final_estimator(raw))
    is_stock = kind.__module__.partition(".")[0] in ("sklearn", "lightgbm", "xgboost")
    return not (is_stock and kind.__name__ in TOP_SCORE_PREDICTORS)


class EstimatorScorer:
    """An estimator's scores, with the decisions of its own `predict`."""

    def __init__(self, estimator: Any) -> None:
        self._decides = makes_own_decisions(estimator)
        if getattr(final_estimator(estimator), "decision_function_shape", None) == "ovo":
            estimator = copy.deepcopy(estimator)  # it would score pairs of classes
            final_estimator(estimator).decision_function_shape = "ovr"
        self._steps, self._estimator = None, estimator
        if self._decides and _is_plain_pipeline(estimator) and len(estimator) > 1:
            self._steps, self._estimator = estimator, estimator[-1]  # to transform only once

    def __call__(self, inputs: Any) -> Answer:
        rows, estimator = len(inputs), self._estimator
        for _, step in self._steps.steps[:-1] if self._steps else ():
            inputs = inputs if step in (None, "passthrough") else step.transform(inputs)
        score = estimator.decision_function if gives_margins(estimator) else estimator.predict_proba
        scores = score(inputs)
        if isinstance(scores, list) and np.ndim(scores[0]) == 2 and len(scores) > 1:
            raise AutoEvalError(MULTILABEL.format(sign="The model has several outputs"))
        scores = score_matrix(scores, rows)
        if not self._decides:
            return Answer(scores)
        decided = np.asarray(estimator.predict(inputs))
        if decided.size != rows:
            raise AutoEvalError(MULTILABEL.format(sign="The model decides several labels a row"))
        classes = pd.Index(getattr(estimator, "classes_", ()))
        positions = classes.get_indexer(decided.ravel())
        return (
            Answer(scores, positions) if (positions >= 0).all() else Answer(scores, None, decided)
        )


def final_estimator(raw: Any) -> Any:
    """What does the predicting, inside pipelines and searches."""
    if _is_plain_pipeline(raw):
        return final_estimator(raw[-1])
    if is_instance(raw, "sklearn", "BaseSearchCV") and hasattr(raw, "best_estimator_"):
        return final_estimator(raw.best_estimator_)
    return raw


def is_pipeline(raw: Any) -> bool:
    return is_instance(unwrapped(raw), "sklearn", "Pipeline")


def starts_with_vectoriser(raw: Any) -> bool:
    return is_pipeline(raw) and hasattr(unwrapped(raw)[0], "build_analyzer")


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


def _is_plain_pipeline(raw: Any) -> bool:
    """A subclass may predict in a way of its own."""
    return is_instance(raw, "sklearn", "Pipeline") and type(raw).__module__.startswith("sklearn")
