"""What `dal` finds in each labelled batch, as a table to fit and judge its calibration on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.measured import Target
from mlflow_autoeval.estimators.dal.calibration import ENCODER_CASE, Calibration
from mlflow_autoeval.estimators.dal.inference import evidence_in
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.tasks.classification.labels import OTHER

_NEAR = "near: "


def facts_table(regressor: Regressor, targets: Sequence[Target]) -> pd.DataFrame:
    """A row for each batch, and where there is an encoder, a second row without it."""
    state = regressor.estimators["dal"].state
    records = []
    for target in targets:
        about = {
            "set": target.name,
            "kind": target.kind,
            "input": regressor.format.kind,
            "truth": target.correct.mean(),
            "true unknown share": np.mean(target.labels == OTHER),
        }
        cases = {regressor.format.kind: replace(target.observed, embeddings=None)}
        if state.encoder is not None:
            cases[ENCODER_CASE] = target.observed
        for case, batch in cases.items():
            evidence = evidence_in(state, batch)
            near = {_NEAR + name: value for name, value in (evidence.near_facts or {}).items()}
            records.append(about | {"case": case} | evidence.facts | near)
    return pd.DataFrame(records)


def judged(calibration: Calibration, table: pd.DataFrame) -> pd.DataFrame:
    """The table with each batch's estimate and 90% interval."""
    records = []
    for _, row in table.iterrows():
        facts = row.dropna().to_dict()
        near = {k.removeprefix(_NEAR): v for k, v in facts.items() if k.startswith(_NEAR)}
        found = calibration.judge(facts, near or None, 0.9)
        records.append((found.value, found.lower, found.upper, found.unknown_share))
    columns = ["estimate", "lower", "upper", "unknown share"]
    return table.join(pd.DataFrame(records, table.index, columns))
