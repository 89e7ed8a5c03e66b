"""Models that predict a number."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics as sk
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline

import mlflow_autoeval as autoeval
from mlflow_autoeval.data.outputs import Labelled
from mlflow_autoeval.workflows.spot_check import DRAWS, corrected, draw_rows
from plugin_tests import support
from plugin_tests.support import QUICK, QUICK_FLAGS, command, evaluate

pytestmark = pytest.mark.usefixtures("store")


def houses(rows, seed):
    """Prices in the millions, whose noise grows with the area."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"area": rng.uniform(40, 200, rows), "age": rng.uniform(0, 80, rows)})
    frame["rooms"] = (frame.area / 30 + rng.normal(0, 0.5, rows)).round()
    price = 3e4 * frame.area - 1e4 * frame.age + 1e3 * frame.area * rng.normal(size=rows)
    return frame.assign(label=price.round(2))


REFERENCE, NEW = houses(1500, 1), houses(1500, 2)


@pytest.fixture(scope="module")
def model():
    training = houses(2000, 0)
    return HistGradientBoostingRegressor().fit(training.drop(columns="label"), training.label)


@pytest.fixture(scope="module")
def uri(store, model):
    uri = support.log_sklearn(model)
    autoeval.log_reference(uri, REFERENCE)
    return uri


def predictions(model, rows):
    return model.predict(rows.drop(columns="label"))


def test_values_equal_scikit_learns_and_rows_get_their_expected_errors(uri, model):
    config = {"dal": {"metrics": ["neg_median_absolute_error"], **QUICK}}
    result = mlflow.models.evaluate(
        uri, NEW, targets="label", evaluators=["dal"], evaluator_config=config
    )
    functions = {
        "mae": sk.mean_absolute_error,
        "rmse": sk.root_mean_squared_error,
        "r2": sk.r2_score,
        "neg_median_absolute_error": lambda *pair: -sk.median_absolute_error(*pair),
    }
    found = result.metrics
    for name, function in functions.items():
        for kind, rows in (("reference", REFERENCE), ("actual", NEW)):
            expected = function(rows.label, predictions(model, rows))
            assert found[f"dal/{kind}_{name}"] == pytest.approx(expected)
        assert found[f"dal/{name}_lower"] < expected < found[f"dal/{name}_upper"]
        assert found[f"dal/estimated_{name}"] == pytest.approx(expected, rel=0.1)
    rows = result.artifacts["dal_rows"].content
    assert list(rows.predicted) == list(predictions(model, NEW))
    assert rows.expected_error.corr(NEW.area) > 0.8
    assert rows.expected_error.mean() == pytest.approx(found["dal/estimated_mae"])
    assert "Expected error by size of prediction" in support.report()
    assert "ccuracy" not in support.report() + support.note()


def test_a_broken_column_is_seen_and_a_healthy_segment_is_not_taken_for_one(uri):
    broken = NEW.assign(area=NEW.area * 10.76)  # in square feet
    found = evaluate(uri, broken, targets="label", **QUICK)
    assert found["estimated_mae"] > 3 * found["reference_mae"]
    assert found["mae_lower"] < found["actual_mae"] < found["mae_upper"]
    found = evaluate(uri, NEW[NEW.area < 80], targets="label", **QUICK)
    assert found["estimated_mae"] == pytest.approx(found["actual_mae"], rel=0.2)
    assert found["estimated_mae"] < 0.7 * found["reference_mae"]


def test_max_drop_is_a_share_of_the_error_and_clean_rows_pass_it(uri):
    found = evaluate(uri, NEW.drop(columns="label"), max_drop=0.25, **QUICK)
    assert support.tags()["autoeval.gate"] == "pass"
    assert f"clears the limit of {1.25 * found['reference_mae']:,.0f}" in support.note()


def test_a_large_batch_is_estimated_as_a_small_one_is(uri):
    large = houses(20_000, 3)
    found = evaluate(uri, large, targets="label", **QUICK)
    assert found["estimated_mae"] == pytest.approx(found["actual_mae"], rel=0.08)


@pytest.mark.parametrize(
    "change",
    [
        lambda y: y * 1e-12,
        lambda y: -y,
        lambda y: np.maximum(y - 3e6, 0),
        lambda y: np.exp(y / 1e6),
    ],
    ids=["tiny", "negative", "zeros", "skewed"],
)
def test_targets_of_any_size_and_shape(change):
    training, reference, new = (
        (rows.drop(columns="label"), change(rows.label))
        for rows in (houses(2000, 0), REFERENCE, NEW)
    )
    fitted = HistGradientBoostingRegressor().fit(training[0], training[1])
    found = evaluate(fitted, new[0], targets=new[1], reference=reference, **QUICK)
    assert found["estimated_mae"] == pytest.approx(found["actual_mae"], rel=0.15)


def test_logged_predictions_as_a_german_spreadsheet_saves_them(model):
    for name, rows in (("reference", REFERENCE), ("new", NEW)):
        logged = pd.DataFrame({"forecast": predictions(model, rows), "label": rows.label}) / 100
        logged.round().map(lambda x: f"{x:,.0f}".replace(",", ".")).to_csv(
            f"{name}.csv", sep=";", index=False
        )
    logged = (
        pd.DataFrame({"forecast": predictions(model, REFERENCE), "label": REFERENCE.label}) / 100
    )
    uri = autoeval.log_reference(None, logged, predictions="forecast")
    found = evaluate(None, "new.csv", targets="label", reference=uri, **QUICK)
    expected = sk.mean_absolute_error(NEW.label, predictions(model, NEW)) / 100
    assert found["actual_mae"] == pytest.approx(expected, rel=1e-3)
    assert found["estimated_mae"] == pytest.approx(expected, rel=0.1)


def test_whole_numbers_ask_for_the_task():
    def rooms(frame):
        return frame.area.fillna(120).to_numpy() / 30

    rows = REFERENCE[["area"]]
    with pytest.raises(autoeval.AutoEvalError, match="task='regression'"):
        autoeval.log_reference(rooms, rows, REFERENCE.rooms)
    autoeval.log_reference(rooms, rows, REFERENCE.rooms, task="regression")
    assert evaluate(rooms, NEW[["area"]], **QUICK)["estimated_mae"] == pytest.approx(0.46, abs=0.05)
    autoeval.log_reference(LinearRegression().fit(rows, REFERENCE.rooms), rows, REFERENCE.rooms)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"evaluator": "atc"}, "estimates accuracy only.*dal, dle"),
        ({"evaluator": "cbpe"}, "is for classification and multilabel only"),
        ({"min_accuracy": 0.5}, "cannot limit a regression"),
        ({"threshold": 0.5}, "does not apply to a regression"),
        ({"costs": [[0]]}, "applies to classification"),
        ({"task": "classification"}, "was logged for regression"),
        ({"targets": ["cheap"] * 1500}, "finite numbers"),
        ({"reference": REFERENCE.assign(label=np.log(REFERENCE.label))}, "in one unit"),
    ],
)
def test_what_does_not_suit_a_regression_is_refused(uri, options, message):
    with pytest.raises(autoeval.AutoEvalError, match=message):
        evaluate(uri, NEW.drop(columns="label"), **QUICK, **options)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_bare_boosters_say_that_they_are_regressions(library):
    module = pytest.importorskip(library)
    inputs = REFERENCE[["area", "age"]]
    dataset = (module.Dataset if library == "lightgbm" else module.DMatrix)(inputs, REFERENCE.rooms)
    booster = module.train({"verbosity": -1 if library == "lightgbm" else 0}, dataset, 30)
    reference = (NEW[:700][["area", "age"]], NEW.rooms[:700])
    found = evaluate(booster, NEW[700:], targets=NEW.rooms[700:], reference=reference, **QUICK)
    assert found["estimated_mae"] == pytest.approx(found["actual_mae"], rel=0.2)


def test_an_image_models_error_grows_with_damage(digits):
    torch.manual_seed(0)
    network = support.DigitNet(1)
    inputs = torch.from_numpy(support.as_input(digits.training[0]))
    targets = torch.from_numpy(digits.training[1]).float()[:, None]
    optimizer = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(25):
        for rows in torch.randperm(len(inputs)).split(50):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(network(inputs[rows]), targets[rows]).backward()
            optimizer.step()
    autoeval.log_reference(network.eval(), *digits.reference, task="regression")
    images, labels = digits.new
    clean, damaged = (
        evaluate(network, support.blurred(images, radius), targets=labels, meta_sets=150)
        for radius in (0, 2)
    )
    assert damaged["actual_mae"] > 1.5 * clean["actual_mae"]
    assert damaged["estimated_mae"] > 1.3 * clean["estimated_mae"]
    for found in (clean, damaged):
        assert found["mae_lower"] < found["actual_mae"] < found["mae_upper"]


def test_a_text_model_is_estimated():
    rng = np.random.default_rng(0)
    words = np.array([f"word{n}" for n in range(60)])
    worth = rng.normal(size=60)
    drawn = rng.integers(60, size=(1800, 10))
    texts = [" ".join(row) for row in words[drawn]]
    stars = worth[drawn].sum(axis=1) + rng.normal(0, 0.5, 1800)
    fitted = make_pipeline(TfidfVectorizer(), Ridge(0.1)).fit(texts[:600], stars[:600])
    reference = (texts[600:1200], stars[600:1200])
    found = evaluate(fitted, texts[1200:], targets=stars[1200:], reference=reference, meta_sets=60)
    assert found["estimated_mae"] == pytest.approx(found["actual_mae"], rel=0.15)


def test_it_is_monitored_backtested_audited_and_served(experiment, uri, model):
    rows = NEW.assign(label=NEW.label + np.where(NEW.index < 750, 0, 1e6))
    labels = rows.label.where(rows.index % 3 == 0)
    unlabelled = rows.drop(columns="label")
    timeline = autoeval.monitor(
        uri, unlabelled, size=750, labels=labels, limits={"rmse": 4e5}, **QUICK
    )
    assert list(timeline.gate) == ["pass", "fail"] and list(timeline.labels) == [250, 250]
    assert set(autoeval.backtest(uri, {"new": NEW}, **QUICK).evaluator) == {"dal", "dle"}

    unlabelled.to_csv("rows.csv", index=False)
    assert command("estimate", uri, "rows.csv", "--limit", "r2=0.999", *QUICK_FLAGS).exit_code == 3
    sheet = autoeval.audit(uri, unlabelled, 200, max_drop=0.2, **QUICK)
    chosen = pd.read_csv(sheet)
    chosen.assign(label=rows.label[chosen.row].to_numpy()).to_csv(
        sheet, sep=";", decimal=",", index=False
    )
    truth = sk.mean_absolute_error(rows.label, predictions(model, rows))
    found = autoeval.audit_result(sheet, confidence_level=0.99)
    assert found["audit/mae_lower"] < truth < found["audit/mae_upper"] < 1.3 * truth
    assert command("audit", "--labels", sheet).exit_code == 3

    served = mlflow.pyfunc.load_model(autoeval.fit_regressor(uri, **QUICK).model_uri)
    expected = evaluate(uri, unlabelled, **QUICK)["estimated_rmse"]
    assert served.predict(unlabelled)["dal/estimated_rmse"][0] == pytest.approx(expected)


def test_a_spot_checks_interval_holds_though_the_estimate_is_wrong(model):
    assessment = support.core_estimator(model, REFERENCE.drop(columns="label"), REFERENCE.label)(
        NEW
    )
    estimate = assessment.estimates["dal"]
    outputs = assessment.observed.outputs.only(["predictions"])
    targets = NEW.label.to_numpy()[assessment.observed.rows.positions] + 1e5
    truth = assessment.metric(targets, outputs)
    deviations = estimate.distribution.loss_deviations()
    rng = np.random.default_rng(0)
    found = []
    for seed in range(60):
        rows, inclusion = draw_rows(deviations, deviations, 100, seed)
        draws = np.array([estimate.distribution.take(rows).draw(rng) for _ in range(DRAWS)])
        labelled = Labelled(outputs.take(rows), targets[rows])
        found.append(corrected(assessment.metric, estimate.value, labelled, inclusion, draws, 0.9))
    assert np.mean([each.value for each in found]) == pytest.approx(truth, rel=0.03)
    assert np.mean([each.lower <= truth <= each.upper for each in found]) >= 0.82
    assert estimate.value < 0.85 * truth


def test_thousands_in_a_reference_file_are_read_by_the_model_or_refused():
    rows = REFERENCE.assign(label=(REFERENCE.label / 1000 + 3000).round())
    fitted = LinearRegression().fit(rows[["area", "age"]], rows.label)
    rows["forecast"] = fitted.predict(rows[["area", "age"]])
    grouped = {name: rows[name].map("{:,.0f}".format) for name in ("label", "forecast")}
    rows.assign(**grouped).to_csv("reference.csv", index=False)
    found = evaluate(fitted, NEW, reference="reference.csv", **QUICK)
    assert found["reference_mae"] == pytest.approx(
        sk.mean_absolute_error(rows.label, rows.forecast)
    )
    with pytest.raises(autoeval.AutoEvalError, match="ambiguous"):
        autoeval.log_reference(None, "reference.csv", predictions="forecast", task="regression")
