"""Tables, beside NannyML's CBPE.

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

from benchmarks.cache import DEFAULT_FOLDER
from benchmarks.calibrate import held_out
from benchmarks.scoring import interval_figures, print_table, rmse
from benchmarks.table_results import table_facts
from benchmarks.table_suites import NEWER_TABLES, Case, table_cases

_HEALTHY_WITHIN = 0.02
_METHODS = {"table": "dal", "scores": "dal, scores only"}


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


def rivals(case: Case, nannyml: str, batches: pd.DataFrame) -> pd.DataFrame:
    """`batches` has a row for each of the case's, in order."""
    labels = case.reference.label.to_numpy()
    scores = {name: case.probabilities(frame) for name, frame in case.batches.items()}
    found = run_cbpe(nannyml, case.probabilities(case.reference), labels, scores)
    estimate, lower, upper, _ = np.array(list(found.values())).T
    confidence = [each.max(axis=1).mean() for each in scores.values()]
    return pd.concat(
        [
            batches.assign(method="CBPE", estimate=estimate, lower=lower, upper=upper),
            batches.assign(method="confidence", estimate=confidence, lower=np.nan, upper=np.nan),
        ]
    )


def summary(results: pd.DataFrame) -> pd.Series:
    healthy = results[results.truth > results.reference - _HEALTHY_WITHIN]
    older = results[~results.group.isin(NEWER_TABLES)]
    stable = results[results.group.str.startswith("acs")]
    return pd.Series(
        {
            "mean RMSE": results.groupby("model").apply(rmse).mean(),
            "on the four older tables": older.groupby("model").apply(rmse).mean(),
            **interval_figures(results),
            "half-width on acs": interval_figures(stable)["half-width"],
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
    facts = table_facts(data, cache)
    dal = held_out(facts, facts[facts.kind == "batch"])
    parts = [dal.assign(method=dal.case.map(_METHODS))]
    for case in table_cases(data):
        own = (dal.case == "table") & (dal.model == f"{case.name}, {case.model_name}")
        parts.append(rivals(case, nannyml, dal[own]))
    results = pd.concat(parts, ignore_index=True)
    print_table("RMSE", results.groupby(["model", "method"]).apply(rmse).unstack())
    print_table("Summary", results.groupby("method").apply(summary).T)
    coverage = results.groupby(["group", "method"]).apply(interval_figures)["holds, %"]
    print_table("The 90% interval holds, %", coverage.unstack(), 0)


if __name__ == "__main__":
    main()
