"""A scikit-learn pipeline on a table, before and after one instrument drifts."""

import mlflow
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mlflow_autoeval as autoeval

frame = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
training, reference, new = frame[:130], frame[130:430], frame[430:]
model = make_pipeline(StandardScaler(), LogisticRegression()).fit(
    training.drop(columns="target"), training.target
)
model_uri = mlflow.sklearn.log_model(model, name="tumours").model_uri
autoeval.log_reference(model_uri, reference, "target")

drifted = new.assign(**{name: 1.5 * new[name] for name in new if "radius" in name})
for name, batch in {"as before": new, "radii read 50% high": drifted}.items():
    # The targets only give the truth to compare with.
    found = mlflow.evaluate(model_uri, batch, targets="target", evaluators=["dal"]).metrics
    estimate, truth = found["dal/estimated_accuracy"], found["dal/actual_accuracy"]
    print(f"{name}: estimate {estimate:.1%}, truth {truth:.1%}")
