"""The table and text suites: a fitted model, its reference, and batches in time order."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

TABLES = ("elec2", "acs_employment_ma", "gas_drift", "bank_marketing")
NEWER_TABLES = ("hotel_bookings", "rain_australia")


@dataclass(frozen=True)
class Case:
    """Each frame holds the inputs and a column `label`."""

    name: str
    model_name: str
    model: Any
    reference: pd.DataFrame
    batches: dict[str, pd.DataFrame]

    def probabilities(self, frame: pd.DataFrame) -> np.ndarray:
        inputs = frame.text if self.name == "text" else frame.drop(columns="label")
        return self.model.predict_proba(inputs)


def table_cases(data: Path) -> Iterator[Case]:
    for name in (*TABLES, *NEWER_TABLES):
        frame = pd.read_parquet(data / f"tabular/{name}.parquet")
        linear = {"logistic": LogisticRegression(max_iter=2000)}
        yield from cases_of(name, frame, HistGradientBoostingClassifier, linear)


def cases_of(
    name: str, frame: pd.DataFrame, boosting: type, linear: dict[str, Any]
) -> Iterator[Case]:
    training, reference, batches = cut_in_time(frame)
    inputs = training.drop(columns="label")
    numeric = list(inputs.select_dtypes("number"))
    categorical = [column for column in inputs if column not in numeric]
    encoder = make_column_transformer(
        (StandardScaler(), numeric), (OneHotEncoder(handle_unknown="ignore"), categorical)
    )
    models = {"boosting": boosting(categorical_features=categorical or None, random_state=0)}
    models |= {key: make_pipeline(encoder, model) for key, model in linear.items()}
    for model_name, model in models.items():
        yield Case(name, model_name, model.fit(inputs, training.label), reference, batches)


def cut_in_time(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, pd.DataFrame]]:
    """Training rows and a reference from the first 40%, and batches from the rest."""
    frame = frame.drop(columns=["year", "batch", "group"], errors="ignore")
    cut = int(0.4 * len(frame))
    early = frame.iloc[np.random.default_rng(0).permutation(cut)]
    pieces = np.array_split(np.arange(cut, len(frame)), 10 if len(frame) < 10_000 else 20)
    batches = {str(number): frame.iloc[rows] for number, rows in enumerate(pieces)}
    return early.iloc[: cut // 2][:20_000], early.iloc[cut // 2 :][:20_000], batches


def text_case(data: Path) -> Case:
    files = {path.stem: pd.read_parquet(path) for path in sorted((data / "text").glob("*.parquet"))}
    training, reference = files.pop("sst2_train"), files.pop("sst2_test")
    vectoriser = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    model = make_pipeline(vectoriser, LogisticRegression(C=10, max_iter=2000))
    return Case("text", "tf-idf", model.fit(training.text, training.label), reference, files)
