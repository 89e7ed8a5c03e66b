"""NannyML's own estimates on the seeded data of plugin_tests/test_rivals.py, which quotes them.

Run it with NannyML's interpreter: python benchmarks/nannyml_check.py
"""

import os
import warnings

import numpy as np
import pandas as pd


def scored_rows(seed: int, mean: float) -> pd.DataFrame:
    """An overconfident classifier of two classes, and a regression whose noise grows with x."""
    rng = np.random.RandomState(seed)
    x = rng.normal(mean, 1, 6000)
    score = 1 / (1 + np.exp(-3 * x))
    return pd.DataFrame(
        {
            "x": x,
            "score": score,
            "decision": (score >= 0.3).astype(int),
            "label": (rng.rand(len(x)) < 1 / (1 + np.exp(0.5 - 1.5 * x))).astype(int),
            "forecast": 10 * x,
            "amount": 10 * x + rng.randn(len(x)) * (1 + np.abs(x + 1)),
        }
    )


REFERENCE = scored_rows(0, 0)
BATCH = scored_rows(1, 0.5)


def main() -> None:
    os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"
    import nannyml

    classification = ["accuracy", "precision", "recall", "f1", "roc_auc", "average_precision"]
    cbpe = nannyml.CBPE(
        classification,
        y_pred_proba="score",
        y_true="label",
        y_pred="decision",
        problem_type="classification_binary",
        chunk_number=1,
    )
    dle = nannyml.DLE(["x"], "forecast", "amount", metrics=["mae", "rmse"], chunk_number=1)
    for estimator, names in ((cbpe, classification), (dle, ["mae", "rmse"])):
        found = estimator.fit(REFERENCE.copy()).estimate(BATCH.copy()).to_df()
        print({name: round(float(found[name]["value"].iloc[-1]), 4) for name in names})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
