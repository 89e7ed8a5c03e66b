"""What libraries cost in place of our own code: python -m benchmarks.libraries --data DIR"""

import timeit
import warnings
from pathlib import Path
from time import process_time
from unittest.mock import patch

import click
import numpy as np
import ot
import pandas as pd
import torch
from sklearn.neural_network import MLPClassifier
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as v2

from benchmarks import timing
from benchmarks.cache import DEFAULT_FOLDER
from benchmarks.image_results import ModelRun
from benchmarks.scoring import estimates, print_table, rmse
from mlflow_autoeval.estimators.dal import class_mix, network, signals
from mlflow_autoeval.modalities.images import ops
from mlflow_autoeval.modalities.images.runner import standardised

_STAGES = (1, 0.7, 0.4, 0.1)  # its Adam has no schedule, so each is a warm start at a lower rate
_PENALTY = 0.3  # its L2 penalty, for each unit of our decoupled decay


def sklearn_train(
    inputs, targets, outputs, architecture, rng, row_weights=None, input_scales=None, input_noise=0
):
    """`network.train`, with one MLPClassifier for each member."""
    weights = np.ones((1, len(inputs))) if row_weights is None else row_weights
    scales = np.ones((1, inputs.shape[1])) if input_scales is None else input_scales
    mean = inputs.mean(axis=0)
    spread = inputs.std(axis=0) + 0.05 * inputs.std(axis=0).mean() + 1e-6
    standard = ((inputs - mean) / spread).astype(np.float32)
    count = architecture.steps * network.BATCH_ROWS // len(_STAGES)
    members = []
    for chances, scale in zip(weights, scales.astype(np.float32), strict=True):
        mlp = MLPClassifier(
            architecture.hidden,
            alpha=_PENALTY * architecture.decay,
            batch_size=network.BATCH_ROWS,
            max_iter=1,
            shuffle=False,
            warm_start=True,
            random_state=int(rng.integers(2**32)),
        )
        for share in _STAGES:
            rows = rng.choice(len(inputs), count, p=chances / chances.sum())
            batch = standard[rows]
            if np.any(input_noise):
                batch += input_noise * rng.standard_normal(batch.shape, np.float32)
            labels = targets[rows] if outputs > 1 else rng.binomial(1, targets[rows])
            labels[: max(outputs, 2)] = np.arange(max(outputs, 2))  # so that it knows every class
            mlp.set_params(learning_rate_init=share * network.LEARNING_RATE)
            mlp.fit(batch * scale, labels)
        first = mlp.coefs_[0] * (scale / spread)[:, None]
        sides = np.array([-0.5, 0.5]) if outputs == 2 else 1  # two classes get a single logit
        first_bias = mlp.intercepts_[0] - mean @ first
        members.append([first, [first_bias], mlp.coefs_[1] * sides, [mlp.intercepts_[1] * sides]])
    return network.Network(*(np.array(part, np.float32) for part in zip(*members, strict=True)))


def pot_balanced(probabilities, prior):
    rows = np.full(len(probabilities), 1 / len(probabilities))
    costs = -np.log(probabilities.astype(float))
    plan = ot.sinkhorn(rows, prior.astype(float), costs, 1, numItermax=class_mix.SINKHORN_STEPS)
    return (plan / plan.sum(axis=1, keepdims=True)).astype(np.float32)


VARIANTS = {
    "ours": (network, "train", network.train),
    "scikit-learn's MLP": (network, "train", sklearn_train),
    "POT's Sinkhorn": (signals, "balanced", pot_balanced),
}


def estimator_costs(runs: list[ModelRun], seeds: int) -> pd.DataFrame:
    records = []
    for run in runs:
        for seed in range(seeds):
            measured = run.measured_for_dal(seed)
            for name, replacement in VARIANTS.items():
                with patch.object(*replacement):
                    start = process_time()
                    regressor = run.bench.learn(measured, ["dal"], seed=seed)
                    seconds = process_time() - start
                    error = rmse(estimates(regressor, run.pooled_targets))
                records.append({"": name, "model": run.model, "RMSE": error, "seconds": seconds})
    return pd.DataFrame(records).groupby(["", "model"], sort=False).mean()


def image_costs(rows: int, side: int) -> dict[str, float]:
    """How many times longer torchvision takes."""
    pixels = torch.rand(rows, side, side, 3).permute(0, 3, 1, 2)
    angles = np.linspace(-30, 30, rows)
    half = [0.5] * 3
    pairs = {
        "an affine map for each image": (
            lambda: ops.warped(pixels, degrees=angles),
            lambda: [
                v2.affine(image, angle, [0, 0], 1, [0, 0], InterpolationMode.BILINEAR)
                for image, angle in zip(pixels, angles, strict=True)
            ],
        ),
        "normalising": (
            lambda: standardised(pixels, half, half),
            lambda: v2.normalize(pixels, half, half),
        ),
    }
    return {name: _seconds(theirs) / _seconds(ours) for name, (ours, theirs) in pairs.items()}


def pot_import_seconds() -> float:
    """On top of what a table's estimate needs. POT imports every backend that it finds."""
    program = (
        "import os, time, mlflow_autoeval.estimators.dal.estimator\n"
        "os.environ['POT_BACKEND_DISABLE_TENSORFLOW'] = '1'\n"  # not one of our requirements
        "start = time.process_time()\n"
        "import ot\n"
        "print(time.process_time() - start)"
    )
    return float(timing.run("python", "-c", program).splitlines()[-1])


def _seconds(function) -> float:
    return min(timeit.repeat(function, number=3, repeat=7))


@click.command()
@click.option("--data", type=Path, required=True)
@click.option("--cache", type=Path, default=DEFAULT_FOLDER)
@click.option("--model", "models", multiple=True, default=("resnet20", "digits-bn"))
@click.option("--seeds", default=3)
def main(data: Path, cache: Path, models: tuple[str, ...], seeds: int) -> None:
    warnings.simplefilter("ignore")
    runs = [ModelRun(model, data, cache, confirm=False) for model in models]
    print_table("Pooled RMSE, and seconds of learning", estimator_costs(runs, seeds), 2)
    costs = {f"{side} px": image_costs(rows, side) for rows, side in ((96, 32), (32, 224))}
    print_table("torchvision's time over ours", pd.DataFrame(costs))
    print(f"\nImporting POT takes {pot_import_seconds():.1f} s.")


if __name__ == "__main__":
    main()
