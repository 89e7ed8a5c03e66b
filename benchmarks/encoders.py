"""Candidates for the default encoders: python -m benchmarks.encoders --data DIR"""

from itertools import permutations
from pathlib import Path
from time import process_time

import click
import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import normalize

from benchmarks.scoring import print_table
from benchmarks.source_groups import IMAGE_GROUPS, TEXT_GROUPS, Source, sources_of
from benchmarks.suites import Labelled, part
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.modalities.registry import infer_format
from mlflow_autoeval.models.encoder import Encoder
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.encoding import open_encoder

CANDIDATES = {
    "facebook/dinov2-small": IMAGE_GROUPS,
    "facebook/dinov2-base": IMAGE_GROUPS,
    "intfloat/e5-small-v2": TEXT_GROUPS,
    "sentence-transformers/all-MiniLM-L6-v2": TEXT_GROUPS,
}
_ROWS = 256


def embedded(name: str, source: Source) -> tuple[Labelled, float]:
    """Its first rows' centred directions with their labels, and the processor's seconds."""
    inputs, labels = part(source.rows, slice(_ROWS))
    collection = collect(inputs)
    rows = infer_format(collection, Model(predict=len), Options()).read(collection)
    encoding = open_encoder(Encoder(name), rows, Options())
    if encoding.absence:
        raise SystemExit(encoding.absence)
    start = process_time()
    embeddings = encoding.embed(rows)
    seconds = process_time() - start
    return (normalize(embeddings - embeddings.mean(axis=0)), labels), seconds


def figures(name: str, data: Path) -> dict[str, float]:
    """A ridge classifier learns from each source, and is tested on its group's others."""
    accuracies, rates = [], []
    for group in CANDIDATES[name]:
        found = [embedded(name, source) for source in sources_of(group, data)]
        rates += [len(labels) / seconds for (_, labels), seconds in found]
        pairs = permutations([labelled for labelled, _ in found], 2)
        accuracies.append(np.mean([RidgeClassifier().fit(*a).score(*b) for a, b in pairs]))
    return {"accuracy, %": 100 * np.mean(accuracies), "rows a second": np.median(rates)}


@click.command()
@click.option("--data", type=Path, required=True)
def main(data: Path) -> None:
    table = pd.DataFrame({name: figures(name, data) for name in CANDIDATES})
    print_table("Encoders, on one core", table.T, 0)


if __name__ == "__main__":
    main()
