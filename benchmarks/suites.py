"""The image suites: models, references and natural shifts."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch import nn
from torchvision import transforms

from benchmarks.cache import cached_arrays
from benchmarks.digit_cnn import digit_cnn, train
from examples.cifar_resnet import PREPROCESS, pretrained_resnet

Labelled = tuple[np.ndarray, np.ndarray]
DEVELOPMENT_MODELS = ("resnet20", "digits-bn", "office")
CONFIRMATION_MODELS = ("resnet56", "digits")
CONFIRMATION_SETS = ("tinyimagenet_7class", "chars74k_fonts", "dslr", "webcam")


@dataclass(frozen=True)
class Suite:
    name: str
    model: nn.Module
    preprocess: dict[str, Any]
    train_images: np.ndarray
    reference: Labelled
    clean: Labelled
    natural: dict[str, Labelled]


def load_suite(model: str, data: Path, cache: Path) -> Suite:
    if model.startswith("resnet"):
        return _cifar(pretrained_resnet(data, int(model.removeprefix("resnet"))), data)
    return _office(data, cache) if model == "office" else _digits(model, data, cache)


def read_npz(path: Path) -> Labelled:
    with np.load(path) as stored:
        return stored["x"], stored["y"]


def read_photos(folder: Path, size: int) -> Labelled:
    files = sorted(folder.glob("*/*"))
    fit = transforms.Compose([transforms.Resize(size), transforms.CenterCrop(size)])
    images = np.stack([np.asarray(fit(Image.open(file).convert("RGB"))) for file in files])
    return images, np.unique([file.parent.name for file in files], return_inverse=True)[1]


def part(labelled: Labelled, rows: slice | np.ndarray) -> Labelled:
    return labelled[0][rows], labelled[1][rows]


def trained(model: nn.Module, path: Path, fit: Callable[[nn.Module], nn.Module]) -> nn.Module:
    def weights() -> dict[str, np.ndarray]:
        return {key: value.numpy() for key, value in fit(model).state_dict().items()}

    stored = cached_arrays(path, weights)
    model.load_state_dict({key: torch.from_numpy(value) for key, value in stored.items()})
    return model.eval()


def _cifar(model: nn.Module, data: Path) -> Suite:
    test = read_npz(data / "cifar10/test.npz")
    natural = {n: read_npz(data / f"cifar10/{n}.npz") for n in ("stl10", "tinyimagenet_7class")}
    train_images = read_npz(data / "cifar10/train5k.npz")[0]
    reference, clean = part(test, slice(5000)), part(test, slice(5000, 7000))
    return Suite("cifar", model, PREPROCESS, train_images, reference, clean, natural)


def _digits(name: str, data: Path, cache: Path) -> Suite:
    def as_rgb(image: np.ndarray) -> Image.Image:
        return Image.fromarray(image).convert("RGB").resize((32, 32), Image.Resampling.BILINEAR)

    def read(stem: str) -> Labelled:
        images, labels = read_npz(data / f"digits/{stem}.npz")
        return np.stack([as_rgb(image) for image in images]), labels

    training, test = read("mnist_train30k"), read("mnist_test")
    torch.manual_seed(0)
    model = trained(
        digit_cnn(batch_norm=name == "digits-bn"),
        cache / f"models/{name}.npz",
        lambda model: train(model, *training, epochs=2),
    )
    natural = {stem: read(stem) for stem in ("usps_test", "mnistm", "chars74k_fonts")}
    reference, clean = part(test, slice(5000)), part(test, slice(5000, 7000))
    train_images = training[0][np.random.default_rng(0).permutation(len(training[0]))[:5000]]
    return Suite("digits", model, {}, train_images, reference, clean, natural)


def _office(data: Path, cache: Path) -> Suite:
    import timm

    def read(domain: str) -> Labelled:
        return read_photos(data / "photos/office_caltech10" / domain, 128)

    amazon = read("amazon")
    order = np.random.default_rng(0).permutation(len(amazon[1]))
    cuts = [int(0.3 * len(order)), int(0.75 * len(order))]
    training, reference, clean = (part(amazon, rows) for rows in np.split(order, cuts))

    def fit_head(model: Any) -> nn.Module:
        pixels = torch.from_numpy(training[0]).permute(0, 3, 1, 2) / 255
        with torch.no_grad():
            maps = model.eval().forward_features(transforms.Normalize(**PREPROCESS)(pixels))
            head = LogisticRegression(max_iter=2000).fit(maps.mean((2, 3)).numpy(), training[1])
            model.fc.weight.copy_(torch.from_numpy(head.coef_))
            model.fc.bias.copy_(torch.from_numpy(head.intercept_))
        return model

    backbone = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10)
    model = trained(backbone, cache / "models/office.npz", fit_head)
    natural = {domain: read(domain) for domain in ("caltech", "dslr", "webcam")}
    return Suite("office", model, PREPROCESS, training[0], reference, clean, natural)
