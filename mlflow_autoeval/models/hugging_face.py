"""Transformers pipelines and their models."""

import copy
from typing import Any

from mlflow_autoeval.data.datasets import is_instance
from mlflow_autoeval.errors import AutoEvalError
from mlflow_autoeval.models.model import ModelInput, Predict
from mlflow_autoeval.models.pytorch.adapter import TorchModel
from mlflow_autoeval.models.text_network import TextNetwork
from mlflow_autoeval.options import Options

_TASKS = {"multi_label_classification": "multilabel", "regression": "regression"}


class TransformersModel(TorchModel):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        config = self.module.config
        self.task = _TASKS.get(config.problem_type)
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
            return _text_scorer(self.raw, options)
        return super().on_texts(options)


def _text_scorer(pipeline: Any, options: Options) -> Predict:
    from mlflow_autoeval.models.pytorch.devices import best_device

    model = pipeline.model
    if (device := best_device(options.device)).type != model.device.type:
        model = copy.deepcopy(model).to(device)
    can_pad = None not in (pipeline.tokenizer.pad_token, model.config.pad_token_id)
    batch_rows = (options.batch_size or 32) if can_pad else 1
    return TextNetwork(model, pipeline.tokenizer, _logits, batch_rows)


def _logits(output: Any, tokens: Any) -> Any:
    return output.logits


def _is_pipeline(raw: Any) -> bool:
    return is_instance(raw, "transformers", "Pipeline")
