"""Speed, as ratios to baselines timed in the same run: python -m benchmarks.speed --data DIR

Run it on an idle machine. It works in a temporary MLflow store.
"""

import logging
import os
import tempfile
import warnings
from pathlib import Path

import click
import mlflow

from benchmarks import speed_images, speed_interfaces, speed_metrics, speed_scale

PARTS = ("resnet56", "resnet18", "interfaces", "metrics", "scale")


@click.command()
@click.option("--data", type=Path, required=True)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, help="Default: all.")
@click.option("--images", default=10_000, show_default=True, help="Images in each estimate.")
@click.option("--nannyml", help="The Python of an environment with nannyml, to time CBPE too.")
def main(data: Path, parts: tuple[str, ...], images: int, nannyml: str | None) -> None:
    warnings.simplefilter("ignore")
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    data = data.absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        for part in parts or PARTS:
            if part == "interfaces":
                speed_interfaces.report(data, nannyml)
            elif part == "metrics":
                speed_metrics.report()
            elif part == "scale":
                speed_scale.report()
            else:
                speed_images.report(part, data, images)


if __name__ == "__main__":
    main()
