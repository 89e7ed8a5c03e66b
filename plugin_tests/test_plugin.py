"""How the plugin sits in MLflow, seen from fresh processes."""

import json

import numpy as np
import pytest

from plugin_tests import support
from plugin_tests.support import QUICK, evaluate, run_python

ORDINARY_EVALUATION = """
    import json, sys, mlflow, pandas as pd
    {imports}
    frame = pd.DataFrame({{"y": [1.0, 2.0, 4.0], "guess": [1.5, 2.0, 3.0]}})
    result = mlflow.evaluate(data=frame, targets="y", predictions="guess", model_type="regressor")
    logged = mlflow.last_active_run().data
    names = sorted(result.artifacts), sorted(logged.tags)
    print(json.dumps([result.metrics, logged.metrics, names]))
    print(json.dumps(["torch" in sys.modules, "mlflow_autoeval" in sys.modules]))
"""


def test_an_ordinary_evaluation_is_the_same_with_the_plugin(store):
    hidden = """
    import mlflow.models.evaluation.evaluator_registry as registry
    for name in sys.modules["mlflow_autoeval_entry_points"]._installed_evaluators().values():
        del registry._model_evaluation_registry._registry[name]
    """
    without, installed, imported = (
        [
            json.loads(line)
            for line in run_python(ORDINARY_EVALUATION.format(imports=imports)).splitlines()[-2:]
        ]
        for imports in (hidden, "", "import mlflow_autoeval")
    )
    assert without[0] == installed[0] == imported[0]
    assert without[0][0]["mean_absolute_error"] == 0.5
    assert (installed[1], imported[1]) == ([False, False], [False, True])


def test_both_routes_reuse_the_regressor_in_another_process(cnn_uri, digits):
    expected = evaluate(cnn_uri, digits.new[0], **QUICK)["estimated_accuracy"]
    before = support.regressor_count(cnn_uri)
    np.save("new.npy", digits.new[0])
    output = run_python(f"""
        import mlflow, numpy as np
        images, config = np.load("new.npy"), {{"dal": {QUICK}}}
        stock = mlflow.models.evaluate
        try:
            mlflow.evaluate("{cnn_uri}", images[:, 0], evaluators=["dal"])
        except mlflow.MlflowException as error:
            print(error)
        data = mlflow.data.from_images(images)
        unpatched = stock(
            "{cnn_uri}", data, model_type="autoeval", evaluators="dal", evaluator_config=config
        )
        import mlflow_autoeval
        bare = mlflow.evaluate("{cnn_uri}", images, evaluators=["dal"], evaluator_config=config)
        print(unpatched.metrics["dal/estimated_accuracy"], bare.metrics["dal/estimated_accuracy"])
    """)
    assert "The extra_metrics argument must be specified" in output
    assert [float(word) for word in output.split()[-2:]] == pytest.approx([expected] * 2, abs=1e-6)
    assert support.regressor_count(cnn_uri) == before


def test_without_the_wrapper_a_bare_module_is_found_and_metrics_are_logged(store, cnn, digits):
    import mlflow

    result = mlflow.models.evaluate.__wrapped__(
        cnn,
        mlflow.data.from_images(*digits.new),
        model_type="autoeval",
        evaluators=["fid", "atc"],
        evaluator_config={
            name: {"reference": digits.reference, **QUICK} for name in ("fid", "atc")
        },
    )
    assert result.metrics["fid/actual_accuracy"] == support.accuracy(cnn, *digits.new)
    assert mlflow.last_active_run().data.metrics == result.metrics


def test_the_entry_points_are_the_registered_methods():
    from importlib.metadata import entry_points

    from mlflow_autoeval.estimators.estimator import Estimator
    from mlflow_autoeval.estimators.registry import estimators_named

    ours = {point.name for point in entry_points(group="mlflow.model_evaluator")}
    assert ours == {*support.EVALUATORS, "dle"}
    assert all(issubclass(each, Estimator) for name in ours for each in estimators_named(name))


def test_the_active_experiment_is_read_without_starting_a_run(store):
    import mlflow

    from mlflow_autoeval.tracking.runs import active_experiment_id

    assert active_experiment_id() == mlflow.get_experiment_by_name("tests").experiment_id
    assert mlflow.active_run() is None
