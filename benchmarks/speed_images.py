"""Whole estimates and fits on two ResNets, against the plain loop that only runs the model."""

from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

import mlflow_autoeval as autoeval
from benchmarks.scoring import print_table
from benchmarks.suites import read_npz, read_photos
from benchmarks.timing import evaluate, seconds
from examples.cifar_resnet import PREPROCESS, pretrained_resnet
from mlflow_autoeval.evaluator_names import EVALUATORS

PUBLISHED_RECIPE_IMAGES = 10_000_000


class PlainImages(Dataset):
    def __init__(self, items: Any) -> None:
        self.items = items
        self.transform = transforms.Compose(
            [transforms.ToTensor(), transforms.Normalize(**PREPROCESS)]
        )

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> torch.Tensor:
        item = self.items[row]
        return self.transform(Image.open(item).convert("RGB") if isinstance(item, Path) else item)


def plain_rate(model: torch.nn.Module, items: Any, batch_size: int) -> float:
    """Images a second, over six batches after one to warm up. The loop's rate is steady."""

    def loop(count: int) -> None:
        with torch.no_grad():
            for batch in DataLoader(PlainImages(items[:count]), batch_size):
                model(batch)

    loop(batch_size)
    return 6 * batch_size / seconds(loop, 6 * batch_size)


def report(name: str, data: Path, count: int) -> None:
    model, reference, pool, batch_size = _resnet56(data) if name == "resnet56" else _resnet18(data)
    images = pool[np.arange(count) % len(pool)]
    Path(name).mkdir()
    files = [Path(name, f"{row:06}.jpg") for row in range(count)]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(file, quality=90)
    rates = {
        "arrays": plain_rate(model, images, batch_size),
        "JPEG folder": plain_rate(model, files, batch_size),
    }
    published = PUBLISHED_RECIPE_IMAGES / rates["arrays"]
    example, figures = np.zeros((2, 3, *images.shape[1:3]), np.float32), {}
    for form in ("pt2", "pickle"):
        uri = mlflow.pytorch.log_model(
            model,
            name=name,
            input_example=example,
            serialization_format=form,
            pip_requirements=["torch"],
        ).model_uri
        autoeval.log_reference(uri, *reference, preprocess=PREPROCESS)
        # Both formats are traced to the same graph, so the slow fit is timed only once.
        options = {"meta_sets": 8} if (name, form) == ("resnet18", "pickle") else {}
        fit, in_model = _timed_fit(uri, **options)
        own = figures[form] = {}
        if not options:
            own["fit, s"] = fit
            own["fit, times cheaper than published"] = published / fit
            own["fit, % outside the model"] = 100 * (1 - in_model / fit)
        for source, batch in (("arrays", images), ("JPEG folder", name)):
            taken = seconds(evaluate, uri, batch, **options)
            own[f"{source}: plain loop, images/s"] = rates[source]
            own[f"{source}: times faster"] = count / rates[source] / taken
        own["100 images, s"] = min(
            seconds(evaluate, uri, images[:100], **options) for _ in range(3)
        )
        own["100 images in the plain loop, s"] = 100 / rates["arrays"]
        if name == "resnet56" and form == "pt2":
            cheap = tuple(each for each in EVALUATORS if each not in ("rotation", "dle"))
            alone = seconds(evaluate, uri, images)
            own["all but rotation: fit, times dal's"] = (
                seconds(autoeval.fit_regressor, uri, evaluators=cheap) / fit
            )
            own["all but rotation: estimate, times dal's"] = (
                seconds(evaluate, uri, images, cheap) / alone
            )
    print_table(f"{name}, {count:,} images", pd.DataFrame(figures), 2)


def _timed_fit(uri: str, **options: Any) -> tuple[float, float]:
    """Seconds in all, and within the network."""
    from mlflow_autoeval.models.pytorch.network import TorchNetwork

    original, inside = TorchNetwork.__call__, []

    def timed(*args: Any, **kwargs: Any) -> Any:
        found = []
        inside.append(seconds(lambda: found.append(original(*args, **kwargs))))
        return found[0]

    TorchNetwork.__call__ = timed
    try:
        return seconds(autoeval.fit_regressor, uri, **options), sum(inside)
    finally:
        TorchNetwork.__call__ = original


def _resnet56(data: Path) -> tuple[Any, ...]:
    images, labels = read_npz(data / "cifar10/test.npz")
    return pretrained_resnet(data, 56), (images[:5000], labels[:5000]), images, 500


def _resnet18(data: Path) -> tuple[Any, ...]:
    import timm

    reference = read_photos(data / "photos/imagenet_samples/sample", 224)
    pool = read_photos(data / "photos/office_caltech10/caltech", 224)[0]
    return timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), reference, pool, 64
