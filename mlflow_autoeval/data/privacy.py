"""What a regressor may keep of the reference: nothing that a single row would give away."""

import hashlib

import pandas as pd

FEWEST_SHARING_ROWS = 5
WITHHELD = "withheld:"
_LEAST_COMMON_SHARE = 0.01


def frequent(texts: pd.Series, rows: int) -> list[str]:
    """The values that enough rows share to say nothing of any one, commonest first."""
    counts = texts.value_counts()
    counts = counts[counts >= max(FEWEST_SHARING_ROWS, _LEAST_COMMON_SHARE * rows)]
    return list(counts.sort_index().sort_values(ascending=False, kind="stable").index)


def alias(category: str) -> str:
    return WITHHELD + hashlib.sha256(category.encode(errors="replace")).hexdigest()[:16]
