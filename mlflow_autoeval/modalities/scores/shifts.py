"""With no model to run, shifts act on the logged scores, as damaged inputs would."""

from dataclasses import replace

import numpy as np

from mlflow_autoeval.modalities.scores.runner import LoggedRows
from mlflow_autoeval.modalities.shift import Draw, keeping_targets


def fading(rows: LoggedRows, severity: float, draw: Draw) -> LoggedRows:
    """The evidence weakens, and noise takes some or all of its place."""
    evidence = rows.evidence
    kept = 1 - severity
    noise = draw.per_row.normal(0, evidence.std(), evidence.shape)
    faded = kept * evidence + np.sqrt(1 - kept**2) * draw.per_set.uniform(0.2, 0.8) * noise
    return replace(rows, changed=faded)


def class_bias(rows: LoggedRows, severity: float, draw: Draw) -> LoggedRows:
    evidence = rows.evidence
    bias = draw.per_set.normal(0, 2 * severity * evidence.std(), evidence.shape[1])
    return replace(rows, changed=evidence + bias)


SHIFTS = {change.__name__: keeping_targets(change) for change in (fading, class_bias)}
