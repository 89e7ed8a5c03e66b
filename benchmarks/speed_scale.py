"""Time and peak memory at scale, with tiny models. Each case has a process of its own."""

import json
import resource
import sys

import numpy as np
import pandas as pd
import torch
from torch import nn

import mlflow_autoeval as autoeval
from benchmarks.scoring import print_table
from benchmarks.timing import evaluate, run, seconds


class Patterns(torch.utils.data.Dataset):
    """Noisy copies of one random image for each class, made when asked for."""

    def __init__(self, rows: int, classes: int, side: int) -> None:
        rng = np.random.default_rng(0)
        self.rows = rows
        self.patterns = rng.integers(0, 50, (classes, side, side, 3), np.uint8)
        self.noise = rng.integers(0, 200, (9973, side, side, 3), np.uint8)

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, row: int) -> tuple[np.ndarray, int]:
        label = row % len(self.patterns)
        return self.patterns[label] + self.noise[row % len(self.noise)], label

    def matcher(self, features: int) -> nn.Module:
        """Projects an image at random, and scores it against each class's pattern."""
        torch.manual_seed(0)
        patterns = torch.tensor(self.patterns).permute(0, 3, 1, 2).flatten(1) / 255
        project, head = nn.Linear(patterns.shape[1], features), nn.Linear(features, len(patterns))
        with torch.no_grad():
            project.bias.copy_(-project.weight @ (patterns.mean(0) + 100 / 255))
            head.weight.copy_(20 * nn.functional.normalize(project(patterns + 100 / 255)))
            head.bias.zero_()
        return nn.Sequential(nn.Flatten(), project, head).eval()


def report() -> None:
    cases = [("stream", 250_000), ("stream", 1_000_000), ("fit", 12_500), ("fit", 50_000)]
    titles = {
        "stream": "estimate on {:,} images",
        "fit": "fit on {:,} rows, 1,000 classes, 2,048 features",
    }
    figures = {
        titles[case].format(rows): json.loads(
            run("python", "-m", __name__, case, rows).splitlines()[-1]
        )
        for case, rows in cases
    }
    print_table("Scale", pd.DataFrame(figures).T)


def _measure(case: str, rows: int) -> dict[str, float]:
    if case == "stream":
        model = Patterns(0, 10, 16).matcher(64)
        autoeval.log_reference(model, Patterns(2000, 10, 16))
        evaluate(model, Patterns(100, 10, 16))
        taken = seconds(evaluate, model, Patterns(rows, 10, 16))
    else:
        reference = Patterns(rows, 1000, 8)
        taken = seconds(autoeval.fit_regressor, reference.matcher(2048), reference)
    return {
        "seconds": taken,
        "peak memory, GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], int(sys.argv[2]))))
