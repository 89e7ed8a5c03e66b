"""Tables and text, beside NannyML's CBPE.

python -m benchmarks.tables --data DIR --nannyml PYTHON
"""

import json
import subprocess
import tempfile
import warnings
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.cache import DEFAULT_FOLDER, OUTPUTS
from benchmarks.measured import Bench
from benchmarks.scoring import estimates, print_table, rmse
from benchmarks.table_suites import Case, table_cases, text_case

_HEALTHY_WITHIN = 0.02


def run_cbpe(
    python: str, reference: np.ndarray, labels: np.ndarray, batches: dict[str, np.ndarray]
) -> dict[str, list[float]]:
    """Each batch's estimate, lower and upper bound, and seconds."""
    with tempfile.TemporaryDirectory() as folder:
        source, destination = Path(folder, "scores.npz"), Path(folder, "cbpe.json")
        np.savez(source, reference=reference, labels=labels, **batches)
        subprocess.run(
            [python, Path(__file__).with_name("cbpe.py"), source, destination], check=True
        )
        return json.loads(destination.read_text())


def judge(case: Case, cache: Path, nannyml: str) -> pd.DataFrame:
    labels, frames = case.reference.label.to_numpy(), []
    inputs = {
        "dal": (case.model, lambda frame: frame.drop(columns="label")),
        "dal, scores only": (None, case.probabilities),
    }
    for method, (model, rows_of) in inputs.items():
        bench = Bench(
            model,
            (rows_of(case.reference), labels),
            cache / OUTPUTS / case.name / case.model_name / method,
            ["dal"],
        )
        targets = bench.targets(
            (
                name,
                "batch",
                lambda frame=frame, rows_of=rows_of: (rows_of(frame), frame.label.to_numpy()),
            )
            for name, frame in case.batches.items()
        )
        regressor = bench.learn(bench.measure(["dal"]), ["dal"])
        frames.append(estimates(regressor, targets).assign(method=method))
    scores = {name: case.probabilities(frame) for name, frame in case.batches.items()}
    cbpe = np.array(
        list(run_cbpe(nannyml, case.probabilities(case.reference), labels, scores).values())
    )
    frames.append(
        frames[0].assign(method="CBPE", estimate=cbpe[:, 0], lower=cbpe[:, 1], upper=cbpe[:, 2])
    )
    confidence = [each.max(axis=1).mean() for each in scores.values()]
    frames.append(
        frames[0].assign(method="confidence", estimate=confidence, lower=np.nan, upper=np.nan)
    )
    return pd.concat(frames).assign(
        case=f"{case.name}, {case.model_name}", reference=regressor.reference_value
    )


def summary(results: pd.DataFrame) -> pd.Series:
    healthy = results[results.truth > results.reference - _HEALTHY_WITHIN]
    stable = results[results.case.str.startswith("acs")]
    return pd.Series(
        {
            "mean RMSE": results.groupby("case").apply(rmse).mean(),
            "coverage %": 100 * results.truth.between(results.lower, results.upper).mean(),
            "half-width": 50 * (results.upper - results.lower).mean(),
            "half-width on acs": 50 * (stable.upper - stable.lower).mean(),
            "healthy batches": len(healthy),
            "read as a drop": (healthy.estimate < healthy.reference - 0.05).sum(),
        }
    )


@click.command()
@click.option("--data", type=Path, required=True)
@click.option(
    "--nannyml", required=True, help="The Python of an environment with nannyml and statsmodels."
)
@click.option("--cache", type=Path, default=DEFAULT_FOLDER)
def main(data: Path, nannyml: str, cache: Path) -> None:
    warnings.simplefilter("ignore")
    results = pd.concat(
        [judge(case, cache, nannyml) for case in (*table_cases(data), text_case(data))],
        ignore_index=True,
    )
    results.to_csv(cache / "tables.csv", index=False)
    print_table("RMSE", results.groupby(["case", "method"], sort=False).apply(rmse).unstack())
    for title, rows in (
        ("Tables", results.case != "text, tf-idf"),
        ("Text", results.case == "text, tf-idf"),
    ):
        print_table(title, results[rows].groupby("method").apply(summary))


if __name__ == "__main__":
    main()
