"""The multilabel suite: texts with a column for each label, cut in time order."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from benchmarks.table_suites import Case, cut_in_time

SETS = ("reuters", "goemotions")


def multilabel_cases(data: Path) -> Iterator[Case]:
    for name in SETS:
        frame = pd.read_parquet(data / f"multilabel/{name}.parquet")
        training, reference, batches = cut_in_time(frame)
        model = make_pipeline(
            TfidfVectorizer(sublinear_tf=True, min_df=2),
            OneVsRestClassifier(LogisticRegression(C=10, max_iter=2000)),
        )
        model.fit(training.text, training.filter(like="label_"))
        yield Case(name, "tf-idf", model, reference, batches)
