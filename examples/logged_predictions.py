"""An inference log and no model: all that is needed is each row's class scores."""

import mlflow
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import mlflow_autoeval as autoeval

# Somewhere else, a model wrote these logs.
digits = load_digits(as_frame=True).frame.sample(frac=1, random_state=0)
pixels, labels = digits.drop(columns="target"), digits.target
model = LogisticRegression(max_iter=2000).fit(pixels[:600], labels[:600])
labelled_log = pd.DataFrame(
    {"scores": list(model.predict_proba(pixels[600:1300])), "label": labels[600:1300]}
)
smudged = pixels[1300:].assign(**dict.fromkeys(pixels.columns[:20], 0))
todays_log = pd.DataFrame({"scores": list(model.predict_proba(smudged))})

reference = autoeval.log_reference(None, labelled_log, "label", predictions="scores")
found = mlflow.evaluate(
    data=todays_log,
    predictions="scores",
    evaluators=["dal"],
    evaluator_config={"dal": {"reference": reference}},
).metrics
truth = model.score(smudged, labels[1300:])
print(f"estimate {found['dal/estimated_accuracy']:.1%}, truth {truth:.1%}")
