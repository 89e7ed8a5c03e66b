"""The main job, through `mlflow.evaluate` and a real store."""

import random

import mlflow
import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

import mlflow_autoeval as autoeval
from plugin_tests import support
from plugin_tests.support import EVALUATORS, QUICK, evaluate

pytestmark = pytest.mark.usefixtures("fitted")


@pytest.mark.parametrize("radius", [0, 1.6, 2.4])
def test_the_bare_call_follows_a_real_drop(cnn_uri, cnn, digits, radius):
    images = support.blurred(digits.new[0], radius)
    truth = support.accuracy(cnn, images, digits.new[1])
    assert (truth > 0.9) if radius == 0 else (truth < 0.9)
    found = mlflow.evaluate(cnn_uri, images, evaluators=["dal"]).metrics
    assert found["dal/estimated_accuracy"] == pytest.approx(truth, abs=0.1)
    assert (
        found["dal/accuracy_lower"] < found["dal/estimated_accuracy"] < found["dal/accuracy_upper"]
    )
    assert found["dal/reference_accuracy"] == support.accuracy(cnn, *digits.reference)
    assert {"dal/confidence_shift", "dal/feature_shift", "dal/estimated_macro_f1"} <= found.keys()


def test_all_evaluators_answer_from_one_regressor(cnn_uri, digits):
    before = support.regressor_count(cnn_uri)
    found = mlflow.models.evaluate(cnn_uri, digits.new[0], evaluators=list(EVALUATORS)).metrics
    for name in EVALUATORS:
        bounds = [
            found[f"{name}/{k}"] for k in ("accuracy_lower", "estimated_accuracy", "accuracy_upper")
        ]
        assert 0 <= bounds[0] <= bounds[1] <= bounds[2] <= 1
        assert (f"{name}/score" in found) == (name not in ("dal", "cbpe", "pape"))
    assert support.regressor_count(cnn_uri) == before


def test_batch_size_does_not_bias_an_estimate(cnn_uri, digits):
    rng = np.random.default_rng(0)
    pool = np.tile(digits.new[0], (11, 1, 1))[:5000]
    pool = (pool + rng.normal(0, 70, pool.shape)).clip(0, 255).astype(np.uint8)
    regressor = mlflow.pyfunc.load_model(_regressor_of(cnn_uri, pool))
    large = regressor.predict(pool).iloc[0]
    small = sum(regressor.predict(pool[rng.choice(5000, 100)]).iloc[0] for _ in range(12)) / 12
    assert small["fid/score"] > 1.02 * large["fid/score"]  # the raw score is biased
    for name in EVALUATORS:
        key = f"{name}/estimated_accuracy"
        assert small[key] == pytest.approx(large[key], abs=0.03), name


def _regressor_of(model_uri, images):
    evaluate(model_uri, images[:10])
    return mlflow.last_active_run().data.tags["autoeval.regressor_uri"]


@pytest.mark.parametrize("form", ["model id", "alias", "pyfunc"])
def test_metrics_are_logged_once_and_linked(cnn_uri, digits, form):
    model = cnn_uri if form != "pyfunc" else mlflow.pyfunc.load_model(cnn_uri)
    if form == "alias":
        version = mlflow.register_model(cnn_uri, "digits").version
        mlflow.MlflowClient().set_registered_model_alias("digits", "live", version)
        model = "models:/digits@live"
    with mlflow.start_run() as run:
        estimate = evaluate(model, digits.new[0])["estimated_accuracy"]
        assert mlflow.active_run().info.run_id == run.info.run_id
    (point,) = mlflow.MlflowClient().get_metric_history(run.info.run_id, "dal/estimated_accuracy")
    (dataset,) = mlflow.get_run(run.info.run_id).inputs.dataset_inputs
    linked = mlflow.get_logged_model(cnn_uri.split("/")[-1]).metrics
    assert point.value == estimate
    assert (point.key, run.info.run_id, dataset.dataset.digest) in [
        (m.key, m.run_id, m.dataset_digest) for m in linked
    ]


def test_the_fit_logs_its_quality_and_plots_but_no_pickle(fitted, cnn_uri):
    run = mlflow.get_run(fitted.run_id)
    plots = {file.path for file in mlflow.MlflowClient().list_artifacts(fitted.run_id, "plots")}
    assert plots == {f"plots/{name}.png" for name in EVALUATORS}
    assert run.data.metrics["dal/heldout_rmse"] < run.data.metrics["dal-f/heldout_rmse"]
    assert run.data.metrics["dal/correlation"] > 0.9
    classifier = mlflow.get_logged_model(cnn_uri.split("/")[-1])
    assert "dal/heldout_rmse" not in {metric.key for metric in classifier.metrics or ()}
    files = support.Path(
        mlflow.artifacts.download_artifacts(fitted.model_uri, dst_path="copy")
    ).rglob("*.*")
    assert {file.suffix for file in files} <= {".json", ".npz", ".yaml", ".txt"}


def test_the_regressor_predicts_as_a_pyfunc(fitted, cnn_uri, digits):
    frame = mlflow.pyfunc.load_model(fitted.model_uri).predict(digits.new[0])
    assert len(frame) == 1
    assert (
        frame["dal/estimated_accuracy"][0] == evaluate(cnn_uri, digits.new[0])["estimated_accuracy"]
    )


def test_targets_give_the_actual_values_and_nothing_else(cnn_uri, cnn, digits):
    images, labels = digits.new
    with_labels = evaluate(cnn_uri, images, targets=labels)
    assert with_labels.pop("actual_accuracy") == support.accuracy(cnn, images, labels)
    predicted = support.logits(cnn, images).argmax(1)
    assert with_labels.pop("actual_macro_f1") == f1_score(labels, predicted, average="macro")
    assert with_labels.pop("actual_balanced_accuracy") > 0.9
    assert with_labels.pop("labels") == len(labels)
    assert with_labels == evaluate(cnn_uri, images)


def test_row_order_never_matters(cnn_uri, digits):
    images = np.concatenate([support.blurred(digits.new[0], r) for r in (0, 1, 2)])
    assert len(images) > 1000  # so that the extra views see only a sample
    shuffled = images[np.random.default_rng(0).permutation(len(images))]
    assert evaluate(cnn_uri, shuffled) == pytest.approx(evaluate(cnn_uri, images), abs=1e-4)


def test_a_healthy_batch_of_one_class_is_not_read_as_broken(cnn_uri, cnn, digits):
    images, labels = digits.new
    errors = [
        evaluate(cnn_uri, images[labels == k])["estimated_accuracy"]
        - support.accuracy(cnn, images[labels == k], k)
        for k in (0, 3, 6)
    ]
    assert np.abs(errors).max() < 0.08


@pytest.mark.parametrize("rows", [1, 5])
def test_tiny_batches_get_a_finite_estimate_and_a_wide_interval(cnn_uri, digits, rows):
    found = mlflow.models.evaluate(
        cnn_uri, digits.new[0][:rows], evaluators=list(EVALUATORS)
    ).metrics
    assert np.isfinite(list(found.values())).all()
    assert found["dal/accuracy_upper"] - found["dal/accuracy_lower"] > 0.15


@pytest.mark.parametrize("kind", ["black", "white", "noise"])
def test_frames_with_nothing_in_them_are_not_trusted(cnn_uri, kind):
    noise = np.random.default_rng(0).integers(0, 256, (200, 16, 16), np.uint8)
    found = evaluate(cnn_uri, {"black": noise * 0, "white": noise | 255, "noise": noise}[kind])
    assert found["estimated_accuracy"] < 0.35 or (
        found["extrapolating"] and found["accuracy_lower"] < 0.35
    )


def test_a_higher_level_widens_the_interval_without_a_new_fit(cnn_uri, digits):
    before, images = support.regressor_count(cnn_uri), support.blurred(digits.new[0], 2)
    narrow, wide = (evaluate(cnn_uri, images, confidence_level=level) for level in (0.5, 0.99))
    assert (
        wide["accuracy_lower"]
        < narrow["accuracy_lower"]
        < narrow["accuracy_upper"]
        < wide["accuracy_upper"]
    )
    assert support.regressor_count(cnn_uri) == before


def test_the_row_table_finds_mistakes_in_the_users_order(cnn_uri, cnn, digits):
    from sklearn.metrics import confusion_matrix, roc_auc_score

    images, labels = support.blurred(digits.new[0], 2), digits.new[1]
    result = mlflow.models.evaluate(cnn_uri, images, evaluators="dal")
    rows, predicted = result.artifacts["dal_rows"].content, support.logits(cnn, images).argmax(1)
    assert list(rows.predicted.astype(int)) == list(predicted)
    assert roc_auc_score(predicted == labels, rows.probability_right) > 0.85
    expected = result.artifacts["dal_confusion_matrix"].content.iloc[:, 1:].to_numpy()
    assert np.abs(expected - confusion_matrix(labels, predicted)).sum() < 0.35 * len(labels)
    result.save("saved")
    assert mlflow.models.EvaluationResult.load("saved").metrics == result.metrics


def test_a_bare_module_and_the_random_state_are_left_as_they_were(cnn, digits, store):
    model = support.DigitNet()
    model.load_state_dict(cnn.state_dict())
    images = support.as_input(digits.new[0])
    original = images.copy()
    states = random.getstate(), np.random.get_state()[1].copy(), torch.get_rng_state()  # noqa: NPY002
    found = evaluate(model, images, reference=digits.reference, **QUICK)
    assert found["reference_accuracy"] == support.accuracy(cnn, *digits.reference)
    assert model.training and model.drop.training
    torch.testing.assert_close(model.state_dict(), cnn.state_dict(), rtol=0, atol=0)
    np.testing.assert_array_equal(images, original)
    assert random.getstate() == states[0] and torch.equal(torch.get_rng_state(), states[2])
    np.testing.assert_array_equal(np.random.get_state()[1], states[1])  # noqa: NPY002


def test_a_users_own_description_is_kept(cnn_uri, digits):
    with mlflow.start_run(description="Night shift, line 4") as run:
        evaluate(cnn_uri, digits.new[0])
        evaluate(cnn_uri, support.blurred(digits.new[0], 2.4))
    note = mlflow.get_run(run.info.run_id).data.tags["mlflow.note.content"]
    assert note.startswith("Night shift, line 4") and note.count("###") == 2
    assert len(mlflow.MlflowClient().list_artifacts(run.info.run_id, "autoeval")) == 2


def test_backtest_ranks_dal_above_a_score_with_no_sign(cnn_uri, digits):
    batches = {
        f"blur {r}": (support.blurred(digits.new[0], r), digits.new[1]) for r in (0, 1.5, 2, 3)
    }
    ranking = autoeval.backtest(cnn_uri, batches)
    order = list(ranking.evaluator)
    assert sorted(order) == sorted(EVALUATORS) and ranking.rmse.is_monotonic_increasing
    assert order.index("dal") < order.index("dal-f")
    assert len(mlflow.MlflowClient().list_artifacts(ranking.attrs["run_id"], "backtest")) == 4
