"""Every metric of the two-class tables, at a threshold of one half and at the positive rate."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from benchmarks.cache import RESULTS, cached_table
from benchmarks.calibration_fit import Design, fit_calibration
from benchmarks.table_results import table_facts
from benchmarks.table_suites import Case, table_cases
from benchmarks.task_runs import LEVEL, Batch, run_batches
from mlflow_autoeval.estimators.dal.calibration import Calibration
from mlflow_autoeval.estimators.dal.inference import evidence_in
from mlflow_autoeval.estimators.dal.row_chances import distribution_of, doubt_in

RIVALS = ("cbpe", "pape")


def threshold_results(data: Path, cache: Path, designs: Mapping[str, Design]) -> pd.DataFrame:
    """Each table is judged by a calibration that was fitted without it."""

    def compute() -> pd.DataFrame:
        facts = table_facts(data, cache)
        records = []
        for batch in two_class_batches(data):
            group, case = batch.about["group"], batch.about["case"]
            if (group, case) not in fitted:
                others = facts[(facts.case == case) & (facts.group != group)]
                fitted[group, case] = fit_calibration(designs[case], others)
            records += records_of(batch, fitted[group, case])
        return pd.DataFrame(records)

    fitted: dict[tuple[str, str], Calibration] = {}
    return cached_table(cache / RESULTS / "thresholds.parquet", compute)


def two_class_batches(data: Path) -> Iterator[Batch]:
    for case in table_cases(data):
        if case.reference.label.nunique() == 2:
            rate = (case.reference.label == case.model.classes_[1]).mean()
            for name, threshold in {"one half": 0.5, "the positive rate": rate}.items():
                yield from _batches(case, name, float(threshold), logged=False)
                yield from _batches(case, name, float(threshold), logged=True)


def records_of(batch: Batch, calibration: Calibration) -> list[dict]:
    evidence = evidence_in(batch.regressor.estimators["dal"].state, batch.observed)
    judgement = calibration.judge(evidence.facts, None, LEVEL)
    doubt = doubt_in(evidence, judgement, calibration, LEVEL)
    outputs = batch.observed.outputs
    distribution = distribution_of(evidence, judgement, outputs, batch.regressor.task, doubt)
    rivals = (name for name in RIVALS if name in batch.regressor.estimators)
    return [
        *batch.for_each_tilt(distribution),
        *(record for name in rivals for record in batch.of_evaluator(name)),
    ]


def _batches(case: Case, name: str, threshold: float, *, logged: bool) -> Iterator[Batch]:
    def rows(frame: pd.DataFrame) -> pd.DataFrame:
        return frame[["label"]].assign(score=case.probabilities(frame)[:, 1]) if logged else frame

    about = {
        "group": case.name,
        "model": f"{case.name}, {case.model_name}, {name}",
        "case": "scores" if logged else "table",
        "threshold": name,
    }
    return run_batches(
        None if logged else case.model,
        rows(case.reference),
        ((about | {"set": key}, rows(frame)) for key, frame in case.batches.items()),
        ["dal"] if logged else ["dal", *RIVALS],
        threshold=threshold,
    )
