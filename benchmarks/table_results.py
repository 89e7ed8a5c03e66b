"""What `dal` finds in each batch of the tables, from the model and from its logged scores."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cache import OUTPUTS, RESULTS, cached_table
from benchmarks.facts import facts_table
from benchmarks.measured import Bench
from benchmarks.table_suites import Case, table_cases
from benchmarks.target_sets import skewed_rows


def table_facts(data: Path, cache: Path) -> pd.DataFrame:
    def compute() -> pd.DataFrame:
        tables = [
            _facts(case, cache, logged=logged)
            for case in table_cases(data)
            for logged in (False, True)
        ]
        return pd.concat(tables, ignore_index=True)

    return cached_table(cache / RESULTS / "tables.parquet", compute)


def _facts(case: Case, cache: Path, *, logged: bool) -> pd.DataFrame:
    def labelled(frame: pd.DataFrame) -> tuple[object, np.ndarray]:
        rows = case.probabilities(frame) if logged else frame.drop(columns="label")
        return rows, frame.label.to_numpy()

    folder = cache / OUTPUTS / case.name / case.model_name / ("scores" if logged else "table")
    bench = Bench(None if logged else case.model, labelled(case.reference), folder, ["dal"])
    batches = [(name, "batch", frame) for name, frame in case.batches.items()]
    # Without these, the calibration would learn that a new class mix is always damage.
    for name, _, frame in batches[::2]:
        rows = skewed_rows(pd.factorize(frame.label, sort=True)[0], f"{case.name}.{name}")
        batches.append((f"{name}.skew", "skewed", frame.iloc[rows]))
    # And without these, that rows which are only easier or harder are.
    for name, _, frame in batches[: len(case.batches) : 4]:
        by_confidence = np.argsort(case.probabilities(frame).max(axis=1), kind="stable")
        for half, rows in enumerate(np.array_split(by_confidence, 2)):
            batches.append((f"{name}.half{half}", "by confidence", frame.iloc[rows]))
    targets = bench.targets((name, kind, partial(labelled, frame)) for name, kind, frame in batches)
    facts = facts_table(bench.learn(bench.measure(["dal"]), ["dal"]), targets)
    return facts.assign(group=case.name, model=f"{case.name}, {case.model_name}")
