"""One spelling for a label, however a program or a file wrote it."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd


def label_name(label: Any) -> str:
    """One spelling for 3, 3.0 and "3", and for True and "TRUE"."""
    text = unicodedata.normalize("NFC", str(label).strip())
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return re.sub(r"^(-?\d+)(\.0+|,00?)$", r"\1", text)


def spelt_names(labels: np.ndarray) -> np.ndarray:
    """One name for each row, which is empty where the row has no label."""
    codes, distinct = pd.factorize(labels)
    return np.array([*map(label_name, distinct), ""], object)[codes]
