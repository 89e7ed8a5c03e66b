"""Tables, CSV files and logged predictions."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from plugin_tests import support
from plugin_tests.support import QUICK, core_estimator, evaluate


@pytest.fixture(scope="module")
def clean(table_uri, table):
    return evaluate(table_uri, table.new.drop(columns="label"))


def test_a_stable_table_reads_as_stable_and_a_faulty_sensor_as_a_drop(table_uri, table, clean):
    assert clean["estimated_accuracy"] == pytest.approx(clean["reference_accuracy"], abs=0.03)
    found = evaluate(table_uri, table.new.assign(income=table.new.income - 30), targets="label")
    assert found["actual_accuracy"] < 0.65
    assert found["accuracy_lower"] < found["actual_accuracy"] < found["accuracy_upper"]
    assert found["estimated_accuracy"] < clean["estimated_accuracy"] - 0.1


def written(text):
    Path("table.csv").write_bytes(text.encode())
    return "table.csv"


FORMS = {
    "reordered and added": lambda f: f[f.columns[::-1]].assign(note="x"),
    "header in capitals": lambda f: written(f.rename(columns=str.upper).to_csv()),
    "shuffled": lambda f: f.sample(frac=1, random_state=0),
    "repeated index": lambda f: f.set_axis([0] * len(f)),
    "categorical": lambda f: f.astype({"region": "category"}),
    "nullable": lambda f: f.convert_dtypes(),
    "MLflow dataset": lambda f: mlflow.data.from_pandas(f),
    "parquet": lambda f: f.to_parquet("table.parquet") or "table.parquet",
    "csv with its index": lambda f: written(f.to_csv()),
    "BOM and CRLF": lambda f: written("\ufeff" + f.to_csv(index=False, lineterminator="\r\n")),
    "decimal commas": lambda f: written(f.to_csv(index=False, sep=";", decimal=",")),
    "title and empty rows": lambda f: written(
        "Loans, March\n\n" + f.to_csv(index=False) + ",,,,\n\n"
    ),
    "padded title": lambda f: written("Loans;;;;\n;;;;\n" + f.to_csv(index=False, sep=";")),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(table_uri, table, clean, form):
    assert evaluate(table_uri, FORMS[form](table.new)) == pytest.approx(clean, abs=1e-6)


def test_a_new_category_and_more_gaps_are_accepted(table_uri, table):
    batch = table.new.assign(region="east", years=table.new.years.mask(table.new.years < 3))
    found = evaluate(table_uri, batch, targets="label")
    assert found["estimated_accuracy"] == pytest.approx(found["actual_accuracy"], abs=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.drop(columns="debt"), "lacks the columns 'debt'"),
        (lambda f: f.assign(debt="12 EUR"), "'debt' holds '12 EUR' in data row 1"),
        (lambda f: f.assign(debt=np.inf), "'debt' holds 'inf'"),
        (lambda f: f[:0], "empty"),
    ],
)
def test_bad_tables_are_refused(table_uri, table, clean, change, message):
    with pytest.raises(AutoEvalError, match=message):
        evaluate(table_uri, change(table.new))
    assert not mlflow.search_runs(filter_string="status = 'RUNNING'", output_format="list")


def test_rotation_on_a_table_lists_what_would_work(table_uri, table):
    with pytest.raises(
        AutoEvalError,
        match=r"'rotation' needs images.*would work: dal, cbpe, pape, dal-c, dal-f, fid",
    ):
        evaluate(table_uri, table.new, "rotation")


def test_the_default_evaluator_and_dal_run_together(table_uri, table, clean):
    config = {"default": {"log_model_explainability": False, "pos_label": "repaid"}}
    found = mlflow.models.evaluate(
        table_uri,
        table.new,
        targets="label",
        model_type="classifier",
        evaluators=["default", "dal"],
        evaluator_config=config,
    ).metrics
    assert found["accuracy_score"] == found["dal/actual_accuracy"]
    assert found["dal/estimated_accuracy"] == pytest.approx(clean["estimated_accuracy"])


def test_lightgbm_with_categories(store, table):
    import lightgbm

    table = support.Splits(*(part.rename(columns={"debt": "total debt"}) for part in table))
    training, reference, new = (part.astype({"region": "category"}) for part in table)
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(
        training.drop(columns="label"), training.label
    )
    uri = mlflow.lightgbm.log_model(model, name="boosted", pip_requirements=["lightgbm"]).model_uri
    autoeval.log_reference(uri, reference)
    found = evaluate(uri, table.new, targets="label", **QUICK)
    assert found["actual_accuracy"] == model.score(new.drop(columns="label"), new.label)
    assert found["estimated_accuracy"] == pytest.approx(found["actual_accuracy"], abs=0.06)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(random_state=0), LogisticRegression()])
def test_arrays_integer_column_names_and_exact_zeros(table, model):
    (x, y), reference, (new, truth) = (
        (p[["income", "years"]].to_numpy(), p.label.to_numpy()) for p in table
    )
    assess = core_estimator(
        model.fit(x, y), *reference, ("dal", "dal-c", "atc", "cott", "fid"), meta_sets=60
    )
    estimates = assess(new).estimates
    assert estimates["dal"].value == pytest.approx(model.score(new, truth), abs=0.07)
    assert np.isfinite([each.value for each in estimates.values()]).all()
    assert assess(pd.DataFrame(new)[[1, 0]]).estimates["dal"].value == estimates["dal"].value


def test_a_regression_model_is_no_classifier(table):
    x = table.training[["income"]]
    with pytest.raises(AutoEvalError, match="no classifier"):
        core_estimator(LinearRegression().fit(x, table.training.years), x, table.training.label)


def logged(seed, rows, strength=3.0, classes=4):
    """Calibrated scores, with labels drawn from them."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, strength, (rows, classes))
    return pd.DataFrame(
        {
            "scores": list(softmax(logits, 1)),
            "label": (logits + rng.gumbel(size=logits.shape)).argmax(1),
        }
    )


@pytest.fixture(scope="module")
def score_reference(store):
    return autoeval.log_reference(None, logged(0, 3000), "label")


def from_log(frame, reference, **arguments):
    config = {"dal": {"reference": reference}}
    return mlflow.models.evaluate(
        data=frame, predictions="scores", evaluators=["dal"], evaluator_config=config, **arguments
    ).metrics


@pytest.mark.parametrize("strength", [1.5, 3, 5])
def test_logged_predictions_need_no_model(score_reference, strength):
    found = from_log(logged(1, 8000, strength), score_reference, targets="label")
    truth = found["dal/actual_accuracy"]
    assert found["dal/accuracy_lower"] < truth < found["dal/accuracy_upper"]
    assert found["dal/estimated_accuracy"] == pytest.approx(truth, abs=0.04)


def test_logged_predictions_from_files(score_reference):
    frame = logged(1, 500)
    frame.to_parquet("log.parquet")
    frame.assign(scores=frame.scores.map(np.ndarray.tolist)).to_csv("log.csv")
    assert (
        from_log("log.parquet", score_reference)
        == from_log("log.csv", score_reference)
        == from_log(frame, score_reference)
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda scores: scores * 100, "percentages.*reference's are probabilities"),
        (lambda scores: scores.map(np.log), "logits.*reference's are probabilities"),
        (lambda scores: scores.map(lambda row: row[:3] / row[:3].sum()), "3 scores a row"),
        (lambda scores: scores * np.nan, "NaN"),
        (lambda scores: "cat", "not only labels"),
    ],
)
def test_bad_logged_predictions_are_refused(score_reference, change, message):
    frame = logged(1, 200)
    with pytest.raises(AutoEvalError, match=message):
        from_log(frame.assign(scores=change(frame.scores)), score_reference)


def test_a_healthy_batch_of_one_class_is_not_read_as_broken(table_uri, table, score_reference):
    found = evaluate(table_uri, table.new[table.new.label == "repaid"], targets="label")
    assert found["estimated_accuracy"] == pytest.approx(found["actual_accuracy"], abs=0.08)
    found = from_log(logged(1, 2000).query("label == 2"), score_reference, targets="label")
    assert found["dal/estimated_accuracy"] == pytest.approx(found["dal/actual_accuracy"], abs=0.08)


def test_a_thousand_classes():
    reference, new = logged(0, 3000, 8, 1000), logged(1, 600, 8, 1000)
    assessment = core_estimator(None, reference, "label", classes=range(1000), meta_sets=60)(new)
    truth = np.mean(np.stack(new.scores).argmax(1) == new.label)
    assert assessment.estimates["dal"].lower < truth < assessment.estimates["dal"].upper


def test_a_table_job_does_not_import_torch(table_uri, table, clean):
    table.new.to_parquet("new.parquet")
    output = support.run_python(f"""
        import sys, mlflow, mlflow_autoeval
        config = {QUICK}
        mlflow.evaluate(
            "{table_uri}", "new.parquet", evaluators=["dal", "cott"], evaluator_config=config
        )
        print("torch" in sys.modules)
    """)
    assert output.split()[-1] == "False"
