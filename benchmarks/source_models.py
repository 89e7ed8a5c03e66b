"""The kinds of model that the suite of new sources trains, on 40% of a source."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import Tensor, nn
from torchvision.transforms import Normalize

from benchmarks.source_groups import SIDE
from benchmarks.suites import Labelled, trained
from examples.cifar_resnet import PREPROCESS

_WORD_VECTORS = "distilbert/distilbert-base-uncased"


def small_cnn(training: Labelled, path: Path) -> nn.Module:
    layers: list[nn.Module] = []
    for width_in, width, stride in ((3, 16, 2), (16, 32, 2), (32, 64, 2), (64, 64, 1)):
        layers += [nn.Conv2d(width_in, width, 3, stride, 1), nn.BatchNorm2d(width), nn.ReLU()]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, _classes(training))]
    fit = partial(_train, training=training, epochs=25, rate=5e-3)
    return trained(nn.Sequential(*layers, *head), path, fit)


def resnet_probe(training: Labelled, path: Path) -> nn.Module:
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    body = nn.Sequential(*_enlarging(training), resnet).eval()

    def fit_head(model: nn.Sequential) -> nn.Module:
        with torch.no_grad():
            features = torch.cat([body(batch) for batch in _inputs(training).split(64)])
            head = LogisticRegression(max_iter=2000).fit(features.numpy(), training[1])
            model[1].weight.copy_(torch.from_numpy(head.coef_))
            model[1].bias.copy_(torch.from_numpy(head.intercept_))
        return model

    return trained(nn.Sequential(body, nn.Linear(512, _classes(training))), path, fit_head)


def tuned_vit(training: Labelled, path: Path) -> nn.Module:
    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    vit = timm.create_model(name, pretrained=True, num_classes=_classes(training), img_size=SIDE)
    fit = partial(_train, training=training, epochs=5, rate=2e-4)
    return trained(nn.Sequential(*_enlarging(training), vit), path, fit)


def tf_idf(training: Labelled, path: Path) -> Any:
    steps = TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=10, max_iter=2000)
    return make_pipeline(*steps).fit(*training)


def word_vectors(training: Labelled, path: Path) -> Any:
    """Logistic regression on the mean of a text's pretrained word vectors."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(_WORD_VECTORS)
    table = transformers.AutoModel.from_pretrained(_WORD_VECTORS).get_input_embeddings().weight

    def averaged(texts: np.ndarray) -> np.ndarray:
        tokens = tokenizer(list(texts), truncation=True, max_length=128)["input_ids"]
        starts = torch.tensor([0, *map(len, tokens[:-1])]).cumsum(0)
        flat = torch.from_numpy(np.concatenate(tokens))
        return nn.functional.embedding_bag(flat, table.detach(), starts).numpy()

    head = LogisticRegression(C=0.01, max_iter=2000)
    return make_pipeline(FunctionTransformer(averaged), StandardScaler(), head).fit(*training)


def sentiment_transformer(training: Labelled, path: Path) -> Any:
    """Published with SST-2 as its training data, and far stronger than the encoder."""
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    pipeline = transformers.pipeline("text-classification", name, dtype=torch.bfloat16)
    pipeline.tokenizer.model_max_length = 128
    return pipeline


Trainer = Callable[[Labelled, Path], Any]
IMAGE_MODELS: dict[str, Trainer] = {"cnn": small_cnn, "resnet": resnet_probe, "vit": tuned_vit}
TEXT_MODELS: dict[str, Trainer] = {"tf-idf": tf_idf, "word-vectors": word_vectors}


def _classes(training: Labelled) -> int:
    return int(training[1].max()) + 1


def _enlarging(training: Labelled) -> list[nn.Module]:
    return [nn.Upsample(SIDE, mode="bilinear")] if training[0].shape[1] < SIDE else []


def _inputs(training: Labelled) -> Tensor:
    return Normalize(**PREPROCESS)(torch.from_numpy(training[0]).permute(0, 3, 1, 2) / 255)


def _train(model: nn.Module, training: Labelled, epochs: int, rate: float) -> nn.Module:
    inputs, targets = _inputs(training), torch.from_numpy(training[1])
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(inputs)).split(32)]
    optimizer = torch.optim.AdamW(model.parameters(), rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, len(batches))
    model.train()
    for rows in batches:
        moved = inputs[rows].roll(torch.randint(-2, 3, (2,)).tolist(), (2, 3))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(moved), targets[rows]).backward()
        optimizer.step()
        schedule.step()
    return model.eval()
