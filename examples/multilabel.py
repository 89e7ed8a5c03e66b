"""A model that tags rows with any number of labels, at a threshold for each."""

import mlflow
import numpy as np
from sklearn.datasets import make_multilabel_classification
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier

import mlflow_autoeval as autoeval

thresholds = {"art": 0.5, "food": 0.4, "sport": 0.5, "travel": 0.3}
word_counts, tags = make_multilabel_classification(6000, n_classes=4, random_state=0)
model = MultiOutputClassifier(LogisticRegression()).fit(word_counts[:2000], tags[:2000])
autoeval.log_reference(
    model, word_counts[2000:4000], tags[2000:4000], classes=list(thresholds), threshold=thresholds
)

new = word_counts[4000:]
garbled = np.where(np.random.default_rng(0).random(new.shape) < 0.3, 0, new)
for name, batch in {"as before": new, "a third of the counts lost": garbled}.items():
    # The targets only give the truth to compare with.
    result = mlflow.evaluate(model, batch, targets=tags[4000:], evaluators=["dal"])
    estimate, truth = (result.metrics[f"dal/{kind}_micro_f1"] for kind in ("estimated", "actual"))
    print(f"{name}: estimate {estimate:.1%}, truth {truth:.1%} of micro F1")
print(result.artifacts["dal_per_label"].content[["label", "precision", "recall"]])
