"""Move a registry alias only when the lower bound on today's data clears a limit."""

import mlflow
from mlflow.models import MetricThreshold
from mlflow.models.evaluation.validation import ModelValidationFailedException

import mlflow_autoeval as autoeval
from mlflow_autoeval.demo import blurred, demo_classifier

model_uri, reference, (images, _) = demo_classifier()
autoeval.log_reference(model_uri, *reference)
version = mlflow.register_model(model_uri, "digits").version
limit = {"dal/accuracy_lower": MetricThreshold(threshold=0.9, greater_is_better=True)}

for site, batch in {"north": images, "south": blurred(images, 2.2)}.items():
    result = mlflow.evaluate(f"models:/digits/{version}", batch, evaluators=["dal"])
    try:
        mlflow.validate_evaluation_results(limit, result)
    except ModelValidationFailedException:
        print(f"{site}: held back; the lower bound is {result.metrics['dal/accuracy_lower']:.1%}")
    else:
        mlflow.MlflowClient().set_registered_model_alias("digits", site, version)
        print(f"{site}: now points to version {version}")
