"""Fit the numbers that `dal` ships with: python -m benchmarks.calibrate --data DIR"""

import json
import warnings
from dataclasses import asdict, replace
from importlib.resources import files
from pathlib import Path

import click
import pandas as pd

from benchmarks import regression_results
from benchmarks.cache import DEFAULT_FOLDER
from benchmarks.calibration_fit import Design, fit_calibration, leaving_groups_out
from benchmarks.image_results import ModelRun
from benchmarks.source_pairs import suite_models
from benchmarks.suites import DEVELOPMENT_MODELS
from benchmarks.table_results import table_facts
from benchmarks.task_runs import best_tilt
from benchmarks.threshold_results import threshold_results
from mlflow_autoeval.estimators.dal.calibration import ENCODER_CASE, Calibration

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
        {"probe": ["constant", "log novelty"]},
        ["drift squared", "unheeded", "disagreement"],
        trusts_near_rows=True,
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


def table_calibrations(data: Path, cache: Path) -> dict[str, Calibration]:
    facts = table_facts(data, cache)
    thresholds = threshold_results(data, cache, DESIGNS).query("method == 'dal'")
    return {
        case: replace(
            fit_calibration(DESIGNS[case], facts[facts.case == case]), tilt=best_tilt(own)
        )
        for case, own in thresholds.groupby("case")
    }


def image_and_text_calibrations(data: Path, cache: Path) -> dict[str, Calibration]:
    """They take the tables' tilt, since no suite of theirs is scored at a threshold."""
    tilt = table_calibrations(data, cache)["table"].tilt
    return {
        case: replace(fit_calibration(DESIGNS[case], own), tilt=tilt)
        for case, own in image_and_text_facts(data, cache).groupby("case")
    }


def regression_calibrations(data: Path, cache: Path) -> dict[str, Calibration]:
    results = regression_results.regression_results(data, cache).query("method == 'dal'")
    return {
        case: replace(
            regression_results.fit_error_calibration(
                regression_results.DESIGNS[case], own.drop_duplicates(["model", "set"])
            ),
            tilt=best_tilt(own),
        )
        for case, own in results.groupby("case")
    }


PARTS = {
    "images-and-text": image_and_text_calibrations,
    "tables": table_calibrations,
    "regression": regression_calibrations,
}


@click.command()
@click.option("--data", type=Path, required=True)
@click.option("--cache", type=Path, default=DEFAULT_FOLDER)
@click.option(
    "--part", "parts", type=click.Choice(list(PARTS)), multiple=True, help="Default: all."
)
def main(data: Path, cache: Path, parts: tuple[str, ...]) -> None:
    warnings.simplefilter("ignore")
    destination = Path(str(files("mlflow_autoeval.estimators.dal")), "calibration.json")
    cases = json.loads(destination.read_text())
    for part in parts or PARTS:
        cases |= {case: asdict(each) for case, each in PARTS[part](data, cache).items()}
    rounded = json.loads(json.dumps(cases), parse_float=lambda text: round(float(text), 3))
    destination.write_text(json.dumps(rounded, indent=2) + "\n")
    print(f"Wrote {destination}.")


if __name__ == "__main__":
    main()
