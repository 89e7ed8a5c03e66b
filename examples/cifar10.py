"""A pretrained ResNet-56 on clean, naturally shifted and noisy images.

python examples/cifar10.py --data DIR

DIR holds cifar10/test.npz, stl10.npz and train5k.npz (arrays x and y), and
cifar10/weights/resnet56.safetensors.
"""

from pathlib import Path

import click
import mlflow
import numpy as np
import pandas as pd
from cifar_resnet import PREPROCESS, pretrained_resnet

import mlflow_autoeval as autoeval

EVALUATORS = ["dal", "dal-c", "dal-f", "fid", "atc", "rotation"]


@click.command()
@click.option("--data", type=Path, required=True)
def main(data: Path) -> None:
    test, stl10, train = (
        np.load(data / f"cifar10/{name}.npz") for name in ("test", "stl10", "train5k")
    )
    images, labels = test["x"], test["y"]

    mlflow.set_experiment("cifar10")
    example = np.zeros((2, 3, 32, 32), np.float32)
    model_uri = mlflow.pytorch.log_model(
        pretrained_resnet(data, 56), name="resnet56", input_example=example
    ).model_uri
    autoeval.log_reference(
        model_uri, images[:5000], labels[:5000], preprocess=PREPROCESS, train_data=train["x"]
    )
    autoeval.fit_regressor(model_uri, evaluators=EVALUATORS)

    clean, clean_labels = images[5000:7000], labels[5000:7000]
    noisy = (
        (clean + np.random.default_rng(0).normal(0, 15, clean.shape)).clip(0, 255).astype(np.uint8)
    )
    batches = {
        "clean": (clean, clean_labels),
        "stl10": (stl10["x"], stl10["y"]),
        "noisy": (noisy, clean_labels),
    }
    table = {}
    for name, (batch, truth) in batches.items():
        with mlflow.start_run(run_name=name):
            result = mlflow.evaluate(model_uri, batch, evaluators=["dal"])
            others = mlflow.evaluate(model_uri, batch, targets=truth, evaluators=EVALUATORS[1:])
        metrics = result.metrics | others.metrics
        table[name] = {"truth": metrics["atc/actual_accuracy"]}
        table[name] |= {each: metrics[f"{each}/estimated_accuracy"] for each in EVALUATORS}
    print((100 * pd.DataFrame(table).T).round(1))


if __name__ == "__main__":
    main()
