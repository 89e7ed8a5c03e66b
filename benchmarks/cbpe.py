"""NannyML's CBPE. Run by NannyML's own interpreter, so it imports nothing of this project.

Usage: python cbpe.py INPUT.npz OUTPUT.json
"""

import json
import os
import sys
import time
import warnings

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import numpy as np
import pandas as pd


def as_frame(probabilities: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(probabilities).add_prefix("p").assign(prediction=probabilities.argmax(1))


def main(source: str, destination: str) -> None:
    arrays = dict(np.load(source))
    reference = as_frame(arrays.pop("reference")).assign(label=arrays.pop("labels"))
    classes = reference.shape[1] - 2
    estimator = nannyml.CBPE(
        metrics=["accuracy"],
        y_pred="prediction",
        y_true="label",
        y_pred_proba="p1" if classes == 2 else {k: f"p{k}" for k in range(classes)},
        problem_type="classification_binary" if classes == 2 else "classification_multiclass",
        chunk_number=1,
    ).fit(reference)
    results = {}
    for name, probabilities in arrays.items():
        frame, start = as_frame(probabilities), time.perf_counter()
        found = estimator.estimate(frame).filter(period="analysis").to_df()["accuracy"].iloc[-1]
        keys = ("value", "lower_confidence_boundary", "upper_confidence_boundary")
        results[name] = [*(float(found[key]) for key in keys), time.perf_counter() - start]
    with open(destination, "w") as file:
        json.dump(results, file)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
