"""The demo: a small CNN on scikit-learn's handwritten digits, and images that go bad."""

import logging
from collections.abc import Callable

import mlflow
import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageFilter
from sklearn.datasets import load_digits
from torch import nn

import mlflow_autoeval as autoeval
from mlflow_autoeval.tracking.links import run_link, ui_command

Labelled = tuple[np.ndarray, np.ndarray]
_ENCODER = "none"  # so that the demo downloads nothing
_DAILY_BLUR = (0, 0, 0.3, 0, 0.4, 0.9, 1.7, 2.1, 2.4, 2.4)


def run_demo() -> None:
    mlflow.set_experiment("autoeval-demo")
    print("Training a small CNN on handwritten digits.")
    model_uri, reference, (images, labels) = demo_classifier()
    autoeval.log_reference(model_uri, *reference)

    print("Estimating its accuracy without labels. The first call fits the regressor.")
    grain = np.random.default_rng(0).normal(0, 90, images.shape)
    batches = {
        "clean": images,
        "dim": images // 4,
        "noisy": (images + grain).clip(0, 255).astype(np.uint8),
        "tilted": _edited(images, lambda image: image.rotate(25, Image.Resampling.BILINEAR)),
        "blurred": blurred(images, 2.2),
    }
    lines = [f"\n{'batch':<9}{'estimate':>9}{'90% interval':>18}{'truth':>8}"]
    for name, batch in batches.items():
        with mlflow.start_run(run_name=name) as run:
            # The labels give the truth to compare with. They never influence the estimate.
            found = mlflow.models.evaluate(
                model_uri,
                mlflow.data.from_images(batch, labels, name=name),  # type: ignore[attr-defined]
                evaluators=["dal"],
                evaluator_config={"dal": {"log_samples": True, "encoder": _ENCODER}},
            ).metrics
        bounds = f"{found['dal/accuracy_lower']:.1%} to {found['dal/accuracy_upper']:.1%}"
        estimate = found["dal/estimated_accuracy"]
        truth = found["dal/actual_accuracy"]
        lines.append(f"{name:<9}{estimate:>9.1%}{bounds:>18}{truth:>8.1%}")
    print("\n".join(lines))

    print("\nMonitoring ten days in which the camera drifts out of focus.\n")
    timeline = autoeval.monitor(
        model_uri,
        _days(images, labels),
        series=f"camera {model_uri[-6:]}",
        time_column="day",
        period="day",
        labels="label",
        encoder=_ENCODER,
    )
    for day in timeline.itertuples():
        figures = f"estimate {day.estimated_accuracy:.1%}  truth {day.actual_accuracy:.1%}"
        print(f"{day.batch}  {figures}{'  ALERT' if day.alert else ''}")
    if command := ui_command():
        print(f"\nTo see it all, start the MLflow UI:\n  {command}")
    print(f"The blurred batch: {run_link(run.info.run_id)}")
    print(f"The timeline:      {run_link(timeline.attrs['run_id'])}")


def digit_splits() -> list[Labelled]:
    """Images of 16x16 with their labels: to train on, as the reference, and unseen.

    Example:
        >>> from mlflow_autoeval.demo import digit_splits
        >>> [images.shape for images, labels in digit_splits()]
        [(700, 16, 16), (600, 16, 16), (497, 16, 16)]
    """
    digits = load_digits()
    small = (digits.images * 255 / 16).astype(np.uint8)
    images = _edited(small, lambda image: image.resize((16, 16), Image.Resampling.BICUBIC))
    order = np.random.default_rng(0).permutation(len(images))
    return [(images[rows], digits.target[rows]) for rows in np.split(order, [700, 1300])]


def demo_classifier() -> tuple[str, Labelled, Labelled]:
    """Train and log it. Returns its URI, its reference, and other rows that it has not seen.

    Example:
        >>> from mlflow_autoeval.demo import demo_classifier
        >>> model_uri, reference, unseen = demo_classifier()
        >>> model_uri
        'models:/m-...'
    """
    training, reference, unseen = digit_splits()
    inputs = (training[0][:, None] / 255).astype(np.float32)
    model = _trained(torch.from_numpy(inputs), torch.from_numpy(training[1]))
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    info = mlflow.pytorch.log_model(
        model, name="digit-classifier", input_example=inputs[:2], pip_requirements=["torch"]
    )
    return info.model_uri, reference, unseen


def _trained(inputs: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(512, 64), nn.ReLU(), nn.Linear(64, 10),
    )  # fmt: skip
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(20):
        for rows in torch.randperm(len(inputs)).split(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs[rows]), labels[rows]).backward()
            optimizer.step()
    return model.eval()


def _days(images: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    today = pd.Timestamp.today().normalize()
    days = []
    for age, radius in enumerate(reversed(_DAILY_BLUR), 1):
        rows = rng.choice(len(images), 300, replace=False)
        day = {"image": list(blurred(images[rows], radius)), "label": labels[rows]}
        days.append(pd.DataFrame(day).assign(day=today - pd.Timedelta(days=age)))
    return pd.concat(days, ignore_index=True)


def blurred(images: np.ndarray, radius: float) -> np.ndarray:
    """Out of focus, by a Gaussian of this radius in pixels.

    Example:
        >>> from mlflow_autoeval.demo import blurred, digit_splits
        >>> images, labels = digit_splits()[2]
        >>> print(blurred(images, 2).std() < images.std())
        True
    """
    return _edited(images, lambda image: image.filter(ImageFilter.GaussianBlur(radius)))


def _edited(images: np.ndarray, edit: Callable[[Image.Image], Image.Image]) -> np.ndarray:
    return np.stack([np.asarray(edit(Image.fromarray(image))) for image in images])
