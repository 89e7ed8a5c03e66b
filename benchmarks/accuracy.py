"""Every evaluator on real shift: python -m benchmarks.accuracy --data DIR

Model outputs and finished results are cached by the code that made them. So a stopped run resumes,
and after work on an estimator only the results are computed again.
"""

import warnings
from pathlib import Path

import click

from benchmarks import image_results, image_tables, paper_protocol
from benchmarks.cache import DEFAULT_FOLDER
from benchmarks.suites import CONFIRMATION_MODELS, DEVELOPMENT_MODELS

PARTS = (
    "dal",
    "published",
    "seeds",
    "signals",
    "small-reference",
    "spot-check",
    "buckets",
    "budget",
    "paper",
)


@click.command()
@click.option("--data", type=Path, required=True)
@click.option("--cache", type=Path, default=DEFAULT_FOLDER)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, help="Default: all.")
@click.option("--model", "models", multiple=True, help="Default: all.")
@click.option("--develop", is_flag=True, help="Leave out the confirmation models and sets.")
def main(
    data: Path,
    cache: Path,
    parts: tuple[str, ...],
    models: tuple[str, ...],
    develop: bool,
) -> None:
    warnings.simplefilter("ignore")
    every = DEVELOPMENT_MODELS + (() if develop else CONFIRMATION_MODELS)
    runs = [
        image_results.ModelRun(m, data, cache, confirm=not develop)
        for m in every
        if not models or m in models
    ]
    for part in parts or PARTS:
        if part == "paper":
            paper_protocol.report(data, cache, models)
        else:
            getattr(image_tables, part.replace("-", "_"))(runs)


if __name__ == "__main__":
    main()
