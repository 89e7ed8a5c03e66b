"""A regressor serves only the model that it was fitted for, which is known by what it does."""

import mlflow
import numpy as np
import pytest
from sklearn.base import clone

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from plugin_tests import support
from plugin_tests.support import QUICK, evaluate

pytestmark = pytest.mark.usefixtures("store")


def regressor_used():
    return support.tags()["autoeval.regressor_uri"]


def test_a_model_logged_again_under_its_id(pipeline, table):
    uri = support.log_table_model(table)
    evaluate(uri, table.new, **QUICK)
    old = regressor_used()
    weaker = clone(pipeline).fit(
        table.training[:12].drop(columns="label"), table.training.label[:12]
    )
    arguments = {"serialization_format": "cloudpickle", "pip_requirements": []}
    mlflow.sklearn.log_model(weaker, name="classifier", model_id=uri.split("/")[-1], **arguments)
    found = evaluate(uri, table.new, targets="label", **QUICK)
    assert found["actual_accuracy"] == weaker.score(table.new, table.new.label)
    assert found["reference_accuracy"] == weaker.score(table.reference, table.reference.label)
    with pytest.raises(AutoEvalError, match="answers differently"):
        evaluate(uri, table.new, regressor=old)


@pytest.mark.parametrize("way", ["to evaluate", "to load_model"])
def test_another_model_config(pipeline, table, way):
    class Biased(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return pipeline.decision_function(model_input) + context.model_config["bias"]

    uri = mlflow.pyfunc.log_model(
        name="biased", python_model=Biased(), model_config={"bias": 0}, pip_requirements=[]
    ).model_uri
    autoeval.log_reference(uri, table.reference)
    for bias in (0, 2, 0):
        config = {"model_config": {"bias": bias}}
        model, config = (
            (uri, config) if way == "to evaluate" else (mlflow.pyfunc.load_model(uri, **config), {})
        )
        found = mlflow.models.evaluate(
            model, table.new, evaluators="dal", evaluator_config=QUICK, **config
        )
        repaid = pipeline.decision_function(table.reference) + bias > 0
        truth = np.mean(repaid == (table.reference.label == "repaid"))
        assert found.metrics["dal/reference_accuracy"] == truth
    assert support.regressor_count(uri) == 2


def test_a_module_with_a_flag_toggled(cnn, digits):
    class Switchable(support.Wrapped):
        dimmed = False

        def forward(self, x):
            return self.model(x * 0.4 if self.dimmed else x)

    model = Switchable(cnn, None)
    autoeval.log_reference(model, *digits.reference)
    for model.dimmed in (False, True):
        found = evaluate(model, digits.new[0], **QUICK)
        assert found["reference_accuracy"] == support.accuracy(model, *digits.reference)


def endpoint(pipeline, bias, sent):
    def scores(frame):
        sent.append(len(frame))
        return pipeline.decision_function(frame) + bias

    return scores


def test_a_function_is_recognised_again_and_told_from_others(pipeline, table):
    sent = []
    autoeval.log_reference(endpoint(pipeline, 0.1, sent), table.reference)
    first = evaluate(endpoint(pipeline, 0.1, sent), table.new, **QUICK)
    pinned = regressor_used()
    sent.clear()
    assert evaluate(endpoint(pipeline, 0.1, sent), table.new, **QUICK) == first
    assert regressor_used() == pinned and sum(sent) < 2.2 * len(table.new)

    other = endpoint(pipeline, 0.6, sent)
    with pytest.raises(AutoEvalError, match="belongs to another classifier"):
        evaluate(other, table.new, regressor=pinned)
    with pytest.raises(AutoEvalError, match="No reference is linked"):
        evaluate(other, table.new)
    evaluate(other, table.new, reference=table.reference, **QUICK)
    assert regressor_used() != pinned


def test_functions_on_text_are_told_apart_by_the_references_own_words():
    texts = [f"das ist {word} {row}" for row in range(40) for word in ("gut", "toll", "mies")]
    labels = ["mies" not in text for text in texts]

    def liking(*words):
        return lambda batch: np.array([0.2 + 0.6 * any(w in text for w in words) for text in batch])

    pinned = autoeval.fit_regressor(liking("gut"), (texts, labels), **QUICK).model_uri
    evaluate(liking("gut"), texts, regressor=pinned)
    with pytest.raises(AutoEvalError, match="another classifier"):
        evaluate(liking("gut", "toll"), texts, regressor=pinned)


def test_a_registered_name_that_looks_like_an_id_follows_its_alias(table_uri, table):
    found = []
    for rows in (1000, 100):
        info = autoeval.fit_regressor(
            support.table_pipeline(table), table.reference[:rows], **QUICK
        )
        version = mlflow.register_model(info.model_uri, "m-shop").version
        mlflow.MlflowClient().set_registered_model_alias("m-shop", "live", version)
        found += [
            evaluate(support.table_pipeline(table), table.new, regressor=uri)
            for uri in ("models:/m-shop@live", info.model_uri)
        ]
    assert found[0] == found[1] != found[2] == found[3]
