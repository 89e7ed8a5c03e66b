"""What `dal` finds in each batch of the tables, from the model and from its logged scores."""

from collections.abc import Iterator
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
    targets = bench.targets(
        (name, kind, partial(labelled, frame)) for name, kind, frame in _batches(case)
    )
    facts = facts_table(bench.learn(bench.measure(["dal"]), ["dal"]), targets)
    return facts.assign(group=case.name, model=f"{case.name}, {case.model_name}")


def _batches(case: Case) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Those in time order, and copies that teach the calibration what else may come."""
    for number, (name, frame) in enumerate(case.batches.items()):
        yield name, "batch", frame
        if number % 2 == 0:
            rows = skewed_rows(pd.factorize(frame.label, sort=True)[0], f"{case.name}.{name}")
            yield f"{name}.skew", "skewed", frame.iloc[rows]
        else:
            yield f"{name}.segment", "segment", segment_of(frame, number)
        if number % 3 == 1:
            yield f"{name}.broken", "corrupted", with_broken_columns(frame, number // 3)
        if number % 4 == 0:
            by_confidence = np.argsort(case.probabilities(frame).max(axis=1), kind="stable")
            for half, rows in enumerate(np.array_split(by_confidence, 2)):
                yield f"{name}.half{half}", "by confidence", frame.iloc[rows]


def segment_of(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The quarter of the rows that comes first by one column, from either end."""
    rng = np.random.default_rng(seed)
    column = rng.choice(frame.columns.drop("label"))
    ordered = frame.sort_values(column, ascending=rng.random() < 0.5, kind="stable")
    return ordered.iloc[: len(frame) // 4]


def with_broken_columns(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A third of them are joined to the wrong rows, stuck, or in another unit."""
    rng = np.random.default_rng(seed)
    broken = frame.copy()
    columns = frame.columns.drop("label")
    for name in rng.choice(columns, max(len(columns) // 3, 1), replace=False):
        values = frame[name]
        if seed % 3 == 0:
            broken[name] = values.sample(frac=1, random_state=rng).set_axis(frame.index)
        elif seed % 3 == 1 and values.dtype.kind in "if":
            broken[name] = values * 3
        else:
            broken[name] = values.iloc[np.zeros(len(frame), int)].set_axis(frame.index)
    return broken
