"""Which of two model versions does better on a batch that has no labels?"""

import mlflow
import numpy as np
from sklearn.linear_model import LogisticRegression

import mlflow_autoeval as autoeval
from mlflow_autoeval.demo import blurred, digit_splits

(images, labels), reference, (new_images, new_labels) = digit_splits()
training_sets = {
    "sharp images only": (images, labels),
    "blurred images too": (np.concatenate([images, blurred(images, 3)]), np.tile(labels, 2)),
}
today = blurred(new_images, 3)

for name, (x, y) in training_sets.items():
    model = LogisticRegression(C=10, max_iter=2000).fit(x.reshape(len(x), -1) / 255, y)
    info = mlflow.sklearn.log_model(
        model,
        name="linear",
        registered_model_name="linear-digits",
        pip_requirements=["scikit-learn"],
    )
    autoeval.log_reference(info.model_uri, *reference)
    # The targets only give the truth to compare with.
    found = mlflow.evaluate(info.model_uri, today, targets=new_labels, evaluators=["dal"]).metrics
    print(f"version {info.registered_model_version}, trained on {name}:")
    for key in ("estimated_accuracy", "accuracy_lower", "accuracy_upper", "actual_accuracy"):
        print(f"  {key}: {found[f'dal/{key}']:.1%}")
