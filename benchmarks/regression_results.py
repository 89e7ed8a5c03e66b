"""`dal` and DLE on the regression tables, and the fit of the factors that `dal` ships with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from benchmarks.cache import RESULTS, cached_table
from benchmarks.calibration_fit import fit_bound, kind_weights
from benchmarks.regression_suites import regression_cases
from benchmarks.table_results import segment_of, with_broken_columns
from benchmarks.table_suites import Case
from benchmarks.task_runs import Batch, run_batches
from mlflow_autoeval.estimators.dal.calibration import Calibration
from mlflow_autoeval.estimators.dal.regression import error_doubts, expected_error

_TILT_SCALE = 0.25
_OUTLIER = 0.3


@dataclass(frozen=True)
class ErrorDesign:
    signs: Sequence[str]
    doubts: Sequence[str]


_DOUBTS = ("constant", "remote", "prediction drift")
DESIGNS = {
    "regression, table": ErrorDesign(("realigned gap", "disagreement", "distance"), _DOUBTS),
    "regression, scores": ErrorDesign(("moved predictions", "distance"), _DOUBTS),
}


def regression_results(data: Path, cache: Path) -> pd.DataFrame:
    """Each table is judged by factors that were fitted without it. The facts come along."""

    def compute() -> pd.DataFrame:
        return judged(list(regression_batches(data)))

    return cached_table(cache / RESULTS / "regression.parquet", compute)


def regression_batches(data: Path) -> Iterator[Batch]:
    for case in regression_cases(data):
        yield from _batches(case, logged=False)
        yield from _batches(case, logged=True)


def judged(batches: Sequence[Batch]) -> pd.DataFrame:
    evidence = [each.regressor.estimators["dal"].evidence(each.observed) for each in batches]
    facts = pd.DataFrame(map(_facts, batches, evidence))
    records = []
    for (group, case), own in facts.groupby(["group", "case"]):
        others = facts[(facts.case == case) & (facts.group != group)]
        calibration = fit_error_calibration(DESIGNS[case], others)
        for number, about in own.to_dict("index").items():
            batch = replace(batches[number], about=about)
            dal = batch.regressor.estimators["dal"]
            found = dal.distribution(evidence[number], batch.observed.outputs, calibration)
            records += batch.for_each_tilt(found, _TILT_SCALE)
            if "dle" in batch.regressor.estimators:
                records += batch.of_evaluator("dle")
    return pd.DataFrame(records)


def fit_error_calibration(design: ErrorDesign, table: pd.DataFrame) -> Calibration:
    """The bounds are fitted to errors on groups that the factors had not seen."""
    held_out = []
    for group, own in table.groupby("group"):
        factors = _fit_factors(design, table[table.group != group])
        found = error_doubts(own)
        found["error"] = np.log(expected_error(own, factors) / own["true error"])
        held_out.append(pd.DataFrame(found | {"variance": 1 / own.rows}, own.index))
    # Made-up damage and segments are easier than real drift, and would narrow the bounds.
    real = table[table.kind.isin(["batch", "clean"])]
    errors = pd.concat(held_out).loc[real.index].assign(weight=kind_weights(real))
    below, above = (fit_bound(design.doubts, errors, side) for side in (-1, 1))
    return Calibration({}, below, above, added=_fit_factors(design, table))


def _fit_factors(design: ErrorDesign, table: pd.DataFrame) -> dict[str, float]:
    roots = np.sqrt(kind_weights(table).to_numpy())
    facts = {name: table[name].to_numpy() for name in ("usual", "true error", *design.signs)}

    def residuals(factors: np.ndarray) -> np.ndarray:
        estimates = expected_error(facts, dict(zip(design.signs, factors, strict=True)))
        errors = np.log(estimates / facts["true error"])
        return roots * errors / (1 + (errors / _OUTLIER) ** 2) ** 0.25

    found = least_squares(residuals, np.full(len(design.signs), 0.5), bounds=(0, np.inf))
    return dict(zip(design.signs, found.x, strict=True))


def _facts(batch: Batch, evidence: object) -> dict:
    error = batch.regressor.task.metric(batch.targets, batch.observed.outputs)
    return batch.about | evidence.facts | {"true error": error, "rows": len(batch.targets)}


def _batches(case: Case, *, logged: bool) -> Iterator[Batch]:
    def rows(frame: pd.DataFrame) -> pd.DataFrame:
        if not logged:
            return frame
        return frame[["label"]].assign(prediction=case.model.predict(frame.drop(columns="label")))

    kept = len(case.reference) * 4 // 5  # the rest gives batches with no shift in time
    frames = [(name, "batch", frame) for name, frame in case.batches.items()]
    healthy = case.reference.iloc[kept:]
    frames += [(f"segment {seed}", "segment", segment_of(healthy, seed)) for seed in range(6)]
    frames += [
        (f"broken {seed}", "corrupted", with_broken_columns(healthy, seed)) for seed in range(3)
    ]
    frames += [("clean", "clean", healthy)]
    about = {
        "group": case.name,
        "model": f"{case.name}, {case.model_name}",
        "case": f"regression, {'scores' if logged else 'table'}",
    }
    return run_batches(
        None if logged else case.model,
        rows(case.reference.iloc[:kept]),
        ((about | {"set": name, "kind": kind}, rows(frame)) for name, kind, frame in frames),
        ["dal"] if logged else ["dal", "dle"],
        task="regression",
        meta_sets=40,  # on tables they only measure the fit
    )
