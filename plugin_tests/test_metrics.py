"""Any metric of a classifier at its own threshold: values, intervals, and a user's own."""

from functools import partial

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics as sk

import mlflow_autoeval as autoeval
from mlflow_autoeval.data.outputs import LOG_PROBS, PREDICTIONS, Labelled, Outputs
from mlflow_autoeval.tasks.classification.distribution import ClassDistribution
from mlflow_autoeval.tasks.classification.task import Classification
from mlflow_autoeval.tasks.distribution import Doubt
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.workflows.actual import measured
from plugin_tests import support
from plugin_tests.support import QUICK, evaluate

pytestmark = pytest.mark.usefixtures("store")
COSTS = {"default": {"repaid": 10}, "repaid": {"default": 1}}
AT_A_FIFTH = {"threshold": 0.2, "pos_label": "default", **QUICK}


def by_scikit_learn(pipeline, rows):
    truth = (rows.label == "default").to_numpy()
    scores = pipeline.predict_proba(rows)[:, 0]
    flagged = scores >= 0.2
    return {
        "accuracy": sk.accuracy_score(truth, flagged),
        "precision": sk.precision_score(truth, flagged),
        "recall": sk.recall_score(truth, flagged),
        "f1": sk.f1_score(truth, flagged),
        "macro_f1": sk.f1_score(truth, flagged, average="macro"),
        "roc_auc": sk.roc_auc_score(truth, scores),
        "average_precision": sk.average_precision_score(truth, scores),
        "cost": np.mean(10 * (truth & ~flagged) + (~truth & flagged)),
        "matthews_corrcoef": sk.matthews_corrcoef(truth, flagged),
        "neg_brier_score": -sk.brier_score_loss(truth, scores),
        "jaccard": sk.jaccard_score(truth, flagged),
        "f2": sk.fbeta_score(truth, flagged, beta=2),
        "log_loss": sk.log_loss(truth, scores),
    }


def test_every_metric_equals_scikit_learns_and_is_estimated(table_uri, pipeline, table):
    metrics = {name: name for name in ("matthews_corrcoef", "neg_brier_score", "jaccard")}
    metrics |= {"f2": partial(sk.fbeta_score, beta=2), "log_loss": sk.log_loss}
    found = evaluate(
        table_uri, table.new, targets="label", metrics=metrics, costs=COSTS, **AT_A_FIFTH
    )
    for kind, rows in (("reference", table.reference), ("actual", table.new)):
        for name, value in by_scikit_learn(pipeline, rows).items():
            assert found[f"{kind}_{name}"] == pytest.approx(value, abs=1e-6), name
    for name, value in by_scikit_learn(pipeline, table.new).items():
        assert found[f"{name}_lower"] < found[f"estimated_{name}"] < found[f"{name}_upper"]
        margin = found[f"{name}_upper"] - found[f"{name}_lower"]
        assert abs(found[f"estimated_{name}"] - value) < margin < 0.3, name


def test_added_metrics_need_no_new_fit(table_uri, table):
    evaluate(table_uri, table.new, **QUICK)
    fits = support.regressor_count(table_uri)
    scorer = sk.make_scorer(sk.cohen_kappa_score)
    found = evaluate(table_uri, table.new, metrics=[scorer, "balanced_accuracy"], **QUICK)
    assert {"estimated_cohen_kappa_score", "reference_balanced_accuracy"} <= set(found)
    assert support.regressor_count(table_uri) == fits


def test_many_classes_have_their_defaults_and_intervals_by_class(cnn_uri, cnn, digits):
    images, labels = digits.new
    result = mlflow.models.evaluate(
        cnn_uri, images, targets=labels, evaluators=["dal"], evaluator_config={"dal": QUICK}
    )
    predicted = support.logits(cnn, images).argmax(axis=1)
    assert result.metrics["dal/actual_balanced_accuracy"] == pytest.approx(
        sk.balanced_accuracy_score(labels, predicted)
    )
    assert result.metrics["dal/actual_macro_f1"] == pytest.approx(
        sk.f1_score(labels, predicted, average="macro")
    )
    classes = result.artifacts["dal_per_class"].content
    recalls = pd.Series(sk.recall_score(labels, predicted, average=None))
    assert recalls.between(classes.recall_lower, classes.recall_upper).mean() >= 0.7
    assert (classes.recall_upper - classes.recall_lower).mean() < 0.4


def test_an_undefined_metric_says_so_and_is_not_logged(table_uri, pipeline, table):
    safe = table.new[
        (pipeline.predict_proba(table.new)[:, 0] < 0.1) & (table.new.label == "repaid")
    ]
    with pytest.warns(autoeval.AutoEvalWarning, match="precision is undefined.*predicted positive"):
        found = evaluate(table_uri, safe, targets="label", limits={"precision": 0.5}, **AT_A_FIFTH)
    for key in ("estimated_precision", "precision_lower", "actual_recall", "actual_roc_auc"):
        assert key not in found
    assert np.isfinite(list(found.values())).all()
    assert support.tags()["autoeval.gate"] == "inconclusive"
    assert "precision is undefined" in support.note() and "undefined" in support.report()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["recal"]}, "Did you mean 'recall'"),
        ({"metrics": ["neg_mean_poisson_deviance"]}, "does not suit"),
        ({"metrics": [lambda truth, decided: 1]}, "has no name"),
        ({"metrics": {"misses": lambda a, b: (a != b).sum()}}, "grows with the number of rows"),
        ({"metrics": {"recall": sk.recall_score}}, "already"),
        ({"limits": {"recall": 60}}, "run from 0 to 1"),
        ({"limits": {"cost": 1}}, "needs the option costs"),
        ({"limits": ["recall"]}, "a number for each metric"),
        ({"costs": {"fraud": {"repaid": 1}}}, "but the model's are"),
        ({"costs": [[0, 1, 2]]}, "a row for each true class"),
        ({"threshold": [0.2, 0.3]}, "must be one number"),
        ({"evaluator": "atc", "limits": {"recall": 0.5}}, "estimates accuracy only"),
    ],
)
def test_bad_metrics_and_limits_are_refused(table_uri, table, options, message):
    with pytest.raises(autoeval.AutoEvalError, match=message):
        evaluate(table_uri, table.new, **QUICK, **options)


def known_chances(rows, seed=0):
    logits = np.random.default_rng(seed).normal(-2, 2, rows)
    chances = np.column_stack([expit(-logits), expit(logits)])
    outputs = Outputs({LOG_PROBS: np.log(chances), PREDICTIONS: (chances[:, 1] > 0.2).astype(int)})
    proba_correct = chances[np.arange(rows), outputs.predictions]
    return outputs, ClassDistribution.of("ab", outputs, proba_correct, chances, doubt=Doubt(rows))


@pytest.mark.parametrize("metric", Classification(["a", "b"]).default_metrics, ids=lambda m: m.name)
def test_closed_forms_agree_with_drawn_targets_and_their_intervals_hold(metric):
    outputs, distribution = known_chances(1000)
    found = metric.estimate(distribution, outputs, 0.9)
    assert found.value == pytest.approx(Metric.expected(metric, distribution, outputs), abs=0.01)
    rng = np.random.default_rng(5)
    truths = pd.Series(metric(distribution.draw(rng), outputs) for _ in range(400))
    assert 0.83 < truths.between(found.lower, found.upper).mean() < 0.97


def test_bounds_from_some_labels_hold_for_the_whole_batch():
    outputs, distribution = known_chances(2000)
    rng = np.random.default_rng(0)
    for metric in Classification(["a", "b"]).default_metrics[1:5]:
        held = []
        for _ in range(25):
            batch = Labelled(outputs, distribution.draw(rng))
            found = measured(metric, batch, rng.random(2000) < 0.1, distribution, 0.9)
            held.append(found.lower <= metric(batch.targets, outputs) <= found.upper)
            assert found.width < 0.5
        assert np.mean(held) >= 0.8, metric.name
