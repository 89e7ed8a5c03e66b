"""Transformers pipelines and their models."""

import copy
from typing import Any

import numpy as np

from mlflow_autoeval.data.datasets import as_array, is_instance
from mlflow_autoeval.errors import MULTILABEL, AutoEvalError
from mlflow_autoeval.models.model import ModelInput, Predict
from mlflow_autoeval.models.pytorch.adapter import TorchModel
from mlflow_autoeval.options import Options

_MOST_TOKENS = 4096  # for a model with no limit of its own, such as XLNet


class TransformersModel(TorchModel):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        config = self.module.config
        if config.problem_type == "multi_label_classification":
            raise AutoEvalError(MULTILABEL.format(sign="The model scores each label on its own"))
        names = [name for _, name in sorted(config.id2label.items())]
        if names[0] != "LABEL_0" and len(set(names)) == len(names):
            self.classes = names

    @staticmethod
    def accepts(raw: Any) -> bool:
        return _is_pipeline(raw) or is_instance(raw, "transformers", "PreTrainedModel")

    @property
    def module(self) -> Any:
        return self.raw.model if _is_pipeline(self.raw) else self.raw

    def described_input(self, signature: ModelInput) -> ModelInput:
        if not _is_pipeline(self.raw):
            return super().described_input(signature)
        if self.raw.task == "image-classification":
            return super().described_input(ModelInput(preprocess=self.raw.image_processor))
        if self.raw.task in ("text-classification", "sentiment-analysis"):
            return ModelInput(takes_text=True)
        raise AutoEvalError(f"A {self.raw.task!r} pipeline is no image or text classifier.")

    def on_texts(self, options: Options) -> Predict:
        if _is_pipeline(self.raw):
            return TextScorer(self.raw, options)
        return super().on_texts(options)


class TextScorer:
    """Logits for texts, batched by length so that little time goes on padding."""

    def __init__(self, pipeline: Any, options: Options) -> None:
        from mlflow_autoeval.models.pytorch.devices import best_device

        self._tokenizer = pipeline.tokenizer
        self._model = pipeline.model
        can_pad = None not in (self._tokenizer.pad_token, self._model.config.pad_token_id)
        self._batch_size = (options.batch_size or 32) if can_pad else 1
        self._longest = min(self._tokenizer.model_max_length, _most_positions(self._model))
        if (device := best_device(options.device)).type != self._model.device.type:
            self._model = copy.deepcopy(self._model).to(device)

    def __call__(self, texts: np.ndarray) -> np.ndarray:
        from mlflow_autoeval.models.pytorch.tracing import evaluating

        order = np.argsort([len(text) for text in texts], kind="stable")
        parts = []
        for start in range(0, len(order), self._batch_size):
            tokens = self._tokenizer(
                list(texts[order[start : start + self._batch_size]]),
                padding=self._batch_size > 1,
                truncation=True,
                max_length=self._longest,
                return_tensors="pt",
            )
            with evaluating(self._model):
                parts.append(as_array(self._model(**tokens.to(self._model.device)).logits))
        return np.concatenate(parts)[np.argsort(order)]


def _is_pipeline(raw: Any) -> bool:
    return is_instance(raw, "transformers", "Pipeline")


def _most_positions(model: Any) -> int:
    positions = getattr(model.config, "max_position_embeddings", None) or -1
    if positions < 0:
        return _MOST_TOKENS
    # RoBERTa and its kin number their positions from just after the padding token's.
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return positions if padding is None else positions - padding - 1
