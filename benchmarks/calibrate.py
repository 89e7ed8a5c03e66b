"""Fit the numbers that `dal` ships with: python -m benchmarks.calibrate --data DIR"""

import json
import warnings
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

import click
import pandas as pd

from benchmarks.cache import DEFAULT_FOLDER
from benchmarks.calibration_fit import Design, fit_calibration, leaving_groups_out
from benchmarks.image_results import ModelRun
from benchmarks.source_pairs import suite_models
from benchmarks.suites import DEVELOPMENT_MODELS
from benchmarks.table_results import table_facts
from mlflow_autoeval.estimators.dal.calibration import ENCODER_CASE

_ALONE = Design({}, ["member spread", "meta-set error", "drift"])
DESIGNS = {
    ENCODER_CASE: Design(
        {"probe": ["constant", "log ensemble resolution", "probe resolution"]},
        ["member spread", "disagreement", "room on a new source"],
        ["far agreement", "far spread", "others moved"],
    ),
    "images": _ALONE,
    "text": _ALONE,
    "table": Design(
        {"probe": ["constant", "log novelty"]}, ["drift squared", "disagreement", "change"]
    ),
    "scores": Design(
        {"confidence": ["constant", "log mix change"]}, ["drift", "change", "disagreement"]
    ),
}


def image_and_text_facts(data: Path, cache: Path) -> pd.DataFrame:
    """New sources, and damage to the development models."""
    tables = [model.facts() for model in suite_models(data, cache)]
    tables += [ModelRun(name, data, cache, confirm=True).facts(0) for name in DEVELOPMENT_MODELS]
    return pd.concat(tables, ignore_index=True)


def held_out(training: pd.DataFrame, tested: pd.DataFrame) -> pd.DataFrame:
    """Every batch of `tested`, judged by a calibration that has seen nothing of its group."""
    return pd.concat(
        leaving_groups_out(DESIGNS[case], training[training.case == case], own)
        for case, own in tested.groupby("case")
    )


@click.command()
@click.option("--data", type=Path, required=True)
@click.option("--cache", type=Path, default=DEFAULT_FOLDER)
def main(data: Path, cache: Path) -> None:
    warnings.simplefilter("ignore")
    tables = [image_and_text_facts(data, cache), table_facts(data, cache)]
    facts = pd.concat(tables, ignore_index=True)
    fitted = {
        case: asdict(fit_calibration(design, facts[facts.case == case]))
        for case, design in DESIGNS.items()
    }
    rounded = json.loads(json.dumps(fitted), parse_float=lambda text: round(float(text), 3))
    destination = Path(str(files("mlflow_autoeval.estimators.dal")), "calibration.json")
    destination.write_text(json.dumps(rounded, indent=2) + "\n")
    print(f"Wrote {destination}.")


if __name__ == "__main__":
    main()
