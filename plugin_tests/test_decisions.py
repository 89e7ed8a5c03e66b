"""What a model decides is what is right or wrong, whatever its top score."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import all_estimators

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from plugin_tests import support
from plugin_tests.support import QUICK, QUICK_FLAGS, command, evaluate

pytestmark = pytest.mark.usefixtures("store")


def inputs(frame):
    return frame.drop(columns="label")


def accuracy_from(threshold, pipeline, frame):
    repaid = pipeline.predict_proba(inputs(frame))[:, 1] >= threshold
    return np.mean(repaid == (frame.label == "repaid"))


@pytest.fixture(scope="module")
def strict_uri(store, pipeline, table):
    model = FixedThresholdClassifier(clone(pipeline), threshold=0.9)
    uri = support.log_sklearn(model.fit(inputs(table.training), table.training.label))
    autoeval.log_reference(uri, table.reference)
    return uri


def test_a_models_own_threshold_decides_the_estimate_the_actual_and_the_gate(
    strict_uri, pipeline, table
):
    truth = accuracy_from(0.9, pipeline, table.new)
    assert truth < accuracy_from(0.5, pipeline, table.new) - 0.08
    found = evaluate(strict_uri, inputs(table.new), min_accuracy=0.82)
    assert found["estimated_accuracy"] == pytest.approx(truth, abs=0.04)
    assert found["reference_accuracy"] == accuracy_from(0.9, pipeline, table.reference)
    assert support.tags()["autoeval.gate"] == "fail"
    assert evaluate(strict_uri, table.new, targets="label")["actual_accuracy"] == truth


def test_a_drift_is_judged_by_the_decisions_that_it_turns(strict_uri, table):
    found = evaluate(strict_uri, table.new.assign(income=table.new.income - 20), targets="label")
    assert found["accuracy_lower"] < found["actual_accuracy"] < found["accuracy_upper"]
    assert found["estimated_accuracy"] < found["reference_accuracy"] - 0.05


def test_spot_checks_rows_and_published_methods_follow_the_decisions(strict_uri, pipeline, table):
    batch, truth = table.new[:200], accuracy_from(0.9, pipeline, table.new[:200])
    sheet = pd.read_csv(autoeval.audit(strict_uri, batch, 200))
    sheet.assign(label=batch.label[sheet.row].to_numpy()).to_csv("audit.csv")
    assert autoeval.audit_result("audit.csv")["audit/estimated_accuracy"] == pytest.approx(truth)
    rows = mlflow.models.evaluate(strict_uri, batch, evaluators="dal").artifacts["dal_rows"].content
    assert np.mean(rows.predicted.to_numpy() == batch.label.to_numpy()) == truth
    found = evaluate(strict_uri, batch, "confscore", targets="label", **QUICK)
    assert found["actual_accuracy"] == truth
    top_scores = pipeline.predict_proba(inputs(batch)).max(axis=1)
    assert found["score"] == pytest.approx(top_scores.mean())


@pytest.mark.parametrize("when", ["logging", "estimating"])
def test_the_option_threshold(pipeline, table, when):
    uri = support.log_sklearn(pipeline)
    options = {"threshold": 0.2, "pos_label": "default"}
    autoeval.log_reference(uri, table.reference, **(options if when == "logging" else {}))
    assert evaluate(uri, table.new, targets="label", threshold=0.5, **QUICK)[
        "actual_accuracy"
    ] == accuracy_from(0.5, pipeline, table.new)
    found = evaluate(
        uri, table.new, targets="label", **QUICK | (options if when != "logging" else {})
    )
    assert found["actual_accuracy"] == accuracy_from(0.8, pipeline, table.new)
    assert found["reference_accuracy"] == accuracy_from(0.8, pipeline, table.reference)
    with pytest.raises(AutoEvalError, match=r"was fitted for threshold=0\.2"):
        evaluate(uri, table.new, regressor=support.tags()["autoeval.regressor_uri"], threshold=0.3)


@pytest.fixture(scope="module")
def arrays():
    x, y = make_classification(1500, 6, n_informative=4, flip_y=0.1, random_state=0)
    return support.Splits(*zip(np.split(x, 3), np.split(y, 3), strict=True))


class Cautious(RandomForestClassifier):
    def predict(self, x):
        return super().predict(x) * (x[:, 0] > -1)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), FixedThresholdClassifier(LinearSVC(), threshold=0.6)),
        GridSearchCV(FixedThresholdClassifier(LinearSVC()), {"threshold": [-0.6]}, cv=2),
        Cautious(10, random_state=0),
    ],
)
def test_any_predict_of_a_models_own(arrays, model):
    model.fit(*arrays.training)
    found = evaluate(
        model, arrays.new[0], targets=arrays.new[1], reference=arrays.reference, **QUICK
    )
    assert found["actual_accuracy"] == model.score(*arrays.new)
    assert found["reference_accuracy"] == model.score(*arrays.reference)


def test_a_threshold_is_reached_by_a_tie_and_is_a_margin_for_a_decision_function(arrays):
    x, y = arrays.new
    forest = RandomForestClassifier(10, random_state=0).fit(*arrays.training)
    assert (forest.predict_proba(x)[:, 1] == 0.7).any()
    svm = SVC().fit(*arrays.training)
    for model, scores in ((forest, forest.predict_proba(x)[:, 1]), (svm, svm.decision_function(x))):
        found = evaluate(model, x, targets=y, reference=arrays.reference, threshold=0.7, **QUICK)
        assert found["actual_accuracy"] == np.mean((scores >= 0.7) == y)


def test_a_threshold_on_a_torch_models_logits_is_a_probability(cnn, digits):
    model = support.Wrapped(cnn, lambda logits: logits.view(-1, 5, 2).logsumexp(1))
    images, odd = support.blurred(digits.new[0], 1.5), digits.new[1] % 2
    reference = (digits.reference[0], digits.reference[1] % 2)
    found = evaluate(model, images, targets=odd, reference=reference, threshold=0.97, **QUICK)
    chances = softmax(support.logits(model, images), 1)[:, 1]
    assert (
        found["actual_accuracy"]
        == np.mean((chances >= 0.97) == odd)
        != np.mean((chances > 0.5) == odd)
    )


@pytest.mark.parametrize("wrap", [pd.DataFrame, dict])
def test_a_function_that_returns_its_decision_beside_its_score(pipeline, table, wrap):
    def decide(frame):
        chance = pipeline.predict_proba(frame)[:, 1]
        return wrap(
            {"prediction": np.where(chance >= 0.9, "repaid", "default"), "probability": chance}
        )

    found = evaluate(decide, table.new, targets="label", reference=table.reference, **QUICK)
    assert found["actual_accuracy"] == accuracy_from(0.9, pipeline, table.new)


def log_of(pipeline, frame):
    score = pipeline.predict_proba(inputs(frame))[:, 1]
    decided = np.where((score >= 0.9) & (frame.years > 0), "repaid", "default")
    return pd.DataFrame({"score": score, "decided": decided, "label": frame.label})


def test_a_logged_column_of_decisions(pipeline, table):
    reference, new = log_of(pipeline, table.reference), log_of(pipeline, table.new)
    reference.to_csv("reference.csv", index=False)
    new.to_csv("new.csv", index=False)
    uri = command("log-reference", "none", "reference.csv", "--decisions", "decided").stdout.strip()
    result = command(
        "estimate", "none", "new.csv", "--reference", uri, "--labels", "label", "--json"
    )
    found = json.loads(result.stdout)["metrics"]
    assert found["dal/actual_accuracy"] == np.mean(new.decided == new.label)
    assert found["dal/reference_accuracy"] == np.mean(reference.decided == reference.label)
    assert found["dal/estimated_accuracy"] == pytest.approx(found["dal/actual_accuracy"], abs=0.04)
    with pytest.raises(AutoEvalError, match="no column 'decided'"):
        evaluate(None, new[["score"]], reference=uri)


def test_a_single_logged_score_is_the_positive_classes(pipeline, table):
    for name, frame in (("reference", table.reference), ("new", table.new)):
        risk = 1 - log_of(pipeline, frame).score
        pd.DataFrame({"risk": risk, "label": frame.label}).to_csv(f"{name}.csv", index=False)
    flags = ["--reference=reference.csv", "--pos-label=default", "--threshold=0.1", *QUICK_FLAGS]
    found = json.loads(
        command("estimate", "none", "new.csv", "--labels=label", "--json", *flags).stdout
    )
    assert found["metrics"]["dal/actual_accuracy"] == accuracy_from(0.9, pipeline, table.new)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 20}, "between 0 and 1"),
        ({"threshold": [0.2, 0.3]}, "one number"),
        ({"pos_label": "late"}, "'late' is not one of the classes"),
        ({"decisions": "region"}, "applies to logged predictions"),
    ],
)
def test_bad_decision_options_are_named(pipeline, table, options, message):
    with pytest.raises(AutoEvalError, match=message):
        autoeval.log_reference(pipeline, table.reference, **options)


def test_a_threshold_needs_two_classes(cnn, digits):
    with pytest.raises(AutoEvalError, match="two classes; the model has 10"):
        autoeval.log_reference(cnn, *digits.reference, threshold=0.5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_estimators_whose_predict_is_skipped_do_take_the_top_score(digits):
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    from mlflow_autoeval.models.scikit_learn import TOP_SCORE_PREDICTORS

    kinds = dict(all_estimators()) | {
        "LGBMClassifier": LGBMClassifier,
        "XGBClassifier": XGBClassifier,
    }
    x, y = digits.training[0].reshape(700, -1)[:, ::16], digits.training[1] % 3
    for name in TOP_SCORE_PREDICTORS:
        model = kinds[name]().fit(x[:100], y[:100])
        scores = getattr(model, "predict_proba", None) or model.decision_function
        np.testing.assert_array_equal(scores(x).argmax(axis=1), model.predict(x), name)
