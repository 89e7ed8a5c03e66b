"""A user's model of any framework, and the classifier that runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlflow_autoeval.classifiers import boosters, sklearn_models
from mlflow_autoeval.classifiers.classifier import (
    Classifier,
    LoggedScores,
    TableClassifier,
    TextClassifier,
)
from mlflow_autoeval.data.datasets import is_instance
from mlflow_autoeval.data.formats import ModelInput
from mlflow_autoeval.data.image_format import ImageFormat
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.data.score_format import ScoreFormat
from mlflow_autoeval.data.table_format import TableFormat
from mlflow_autoeval.errors import MULTILABEL, AutoEvalError
from mlflow_autoeval.options import Options


@dataclass(frozen=True)
class Model:
    """`raw` is the framework's own object, and `predict` a fallback such as a pyfunc's.

    With neither, the data holds logged scores.
    """

    raw: Any = None
    predict: Callable[[Any], Any] | None = None
    input: ModelInput = field(default_factory=ModelInput)
    classes: Sequence[Any] | None = None
    _latest: dict[str, Classifier] = field(default_factory=dict, repr=False, init=False)

    @classmethod
    def of(
        cls, raw: Any, predict: Callable[[Any], Any] | None = None, wanted: ModelInput | None = None
    ) -> "Model":
        """Add what the raw model knows of itself to what its signature says."""
        wanted, classes = wanted or ModelInput(), getattr(raw, "classes_", None)
        if isinstance(classes, list) and classes and np.ndim(classes[0]):
            raise AutoEvalError(MULTILABEL.format(sign="The model has several outputs"))
        if is_instance(raw, "transformers", "Pipeline"):
            wanted = _pipeline_input(raw)
            classes = _named_labels(raw.model)
            raw = raw if wanted.takes_text else raw.model
        elif is_instance(raw, "transformers", "PreTrainedModel"):
            classes = _named_labels(raw)
        elif is_instance(raw, "onnxruntime", "InferenceSession") and wanted.shape is None:
            shape = [size if isinstance(size, int) else -1 for size in raw.get_inputs()[0].shape]
            wanted = replace(wanted, shape=tuple(shape[1:]), batch_size=max(shape[0], 0))
        elif is_keras(raw):
            sizes = (-1 if size is None else size for size in raw.inputs[0].shape[1:])
            wanted = replace(wanted, shape=wanted.shape or tuple(sizes))
            raw, predict = None, partial(_on_keras, raw)
        elif (booster := boosters.booster_of(raw)) is not None and boosters.feature_names(booster):
            known = {**wanted.known_values, **boosters.category_columns(booster)}
            wanted = replace(wanted, columns=boosters.feature_names(booster), known_values=known)
        elif hasattr(raw, "feature_names_in_"):
            known = {**wanted.known_values, **sklearn_models.encoded_values(raw)}
            wanted = replace(wanted, columns=list(raw.feature_names_in_), known_values=known)
        elif sklearn_models.starts_with_vectoriser(raw):
            wanted = replace(wanted, takes_text=True)
        elif hasattr(raw, "n_features_in_") and wanted.shape is None:
            wanted = replace(wanted, shape=(raw.n_features_in_,))
        if is_instance(raw, "torch", "Module") and wanted.shape is None:
            first: Any = next(iter(raw.parameters()), np.empty(0))
            if first.ndim == 4 and first.shape[1] in (1, 3):
                wanted = replace(wanted, shape=(first.shape[1], -1, -1))
        return cls(raw, predict, wanted, classes)

    @property
    def is_absent(self) -> bool:
        return self.raw is None and self.predict is None

    @property
    def gives_margins(self) -> bool:
        """Whether its scores are a decision function's, on which a threshold acts directly."""
        return sklearn_models.gives_margins(self.raw)

    def classifier(self, rows: Rows, options: Options) -> Classifier:
        """The classifier for rows like these. The last one is kept, since tracing takes time."""
        key = repr((rows.format, options.device, options.batch_size, options.feature_layer))
        found = self._latest.get(key) or self._build(rows, options)
        self._latest.clear()
        self._latest[key] = found
        return found

    def _build(self, rows: Rows, options: Options) -> Classifier:
        form, is_torch = rows.format, is_instance(self.raw, "torch", "Module")
        if options.feature_layer and not (is_torch and isinstance(form, ImageFormat)):
            raise AutoEvalError("feature_layer applies to torch image models only. Leave it out.")
        if isinstance(form, ScoreFormat):
            return LoggedScores(form)
        if isinstance(form, ImageFormat):
            from mlflow_autoeval.classifiers import image_classifier as images

            if is_torch:
                example = rows.subset(slice(4)).batch()
                return images.TorchImageClassifier(form, self.raw, options, example)
            options = replace(options, batch_size=self.input.batch_size or options.batch_size)
            return images.ImageClassifier(
                form, partial(_on_array, self._scorer(), self.input), options
            )
        if is_instance(self.raw, "transformers", "Pipeline"):
            from mlflow_autoeval.classifiers.transformer_pipelines import TextScorer

            return TextClassifier(form, TextScorer(self.raw, options))
        if not isinstance(form, TableFormat):
            columns = None if self.input.takes_text else self.input.columns
            return TextClassifier(form, partial(_on_texts, self._scorer(), columns))
        if is_torch:
            from mlflow_autoeval.classifiers.torch_network import TableScorer

            return TableClassifier(
                form, TableScorer(self.raw, rows.subset(slice(4)).batch(), options)
            )
        if form.named and (
            self.input.columns or self.input.shape is None or sklearn_models.is_pipeline(self.raw)
        ):
            return TableClassifier(form, self._scorer())
        return TableClassifier(form, partial(_on_array, self._scorer(), self.input))

    def _scorer(self) -> Callable[[Any], Any]:
        booster = boosters.booster_of(self.raw)
        if sklearn_models.gives_scores(self.raw):
            scorer = sklearn_models.EstimatorScorer(self.raw)
            return scorer if booster is None else boosters.BoosterScorer(booster, scorer)
        if booster is not None and booster is self.raw:
            return boosters.BoosterScorer(booster)
        if self.predict is None or hasattr(self.raw, "fit"):
            raise AutoEvalError(
                f"The model ({type(self.raw).__name__}) returns only labels, or is no classifier: "
                "it has neither predict_proba nor decision_function."
            )
        return self.predict


def _on_array(score: Callable[[Any], Any], wanted: ModelInput, batch: Any) -> Any:
    whole = wanted.dtype == np.uint8
    return score(np.asarray(np.rint(batch) if whole else batch, wanted.dtype))


def _on_texts(score: Callable[[Any], Any], columns: Sequence[Any] | None, texts: Any) -> Any:
    return score(pd.DataFrame({columns[0]: texts}) if columns else list(texts))


def is_keras(raw: Any) -> bool:
    return is_instance(raw, "keras", "Model") or is_instance(raw, "tf_keras", "Model")


def _on_keras(model: Any, inputs: Any) -> Any:
    return model.predict_on_batch(np.asarray(inputs, np.float32))


def _named_labels(transformer: Any) -> list[str] | None:
    if transformer.config.problem_type == "multi_label_classification":
        raise AutoEvalError(MULTILABEL.format(sign="The model scores each label on its own"))
    names = [name for _, name in sorted(transformer.config.id2label.items())]
    return None if names[0] == "LABEL_0" or len(set(names)) < len(names) else names


def _pipeline_input(pipeline: Any) -> ModelInput:
    if pipeline.task == "image-classification":
        return ModelInput(preprocess=pipeline.image_processor)
    if pipeline.task in ("text-classification", "sentiment-analysis"):
        return ModelInput(takes_text=True)
    raise AutoEvalError(f"A {pipeline.task!r} pipeline is no image or text classifier.")
