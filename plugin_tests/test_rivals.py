"""CBPE, PAPE and DLE, and the parts that they share with `dal`."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.isotonic import IsotonicRegression

from benchmarks.nannyml_check import BATCH, REFERENCE
from mlflow_autoeval.estimators.cells import Coverage
from mlflow_autoeval.estimators.isotonic import Isotonic
from mlflow_autoeval.estimators.trees import Trees
from plugin_tests.support import QUICK, evaluate

pytestmark = pytest.mark.usefixtures("store")

# From NannyML 0.13.1, by benchmarks/nannyml_check.py.
CBPE = {
    "accuracy": 0.697,
    "precision": 0.6591,
    "recall": 0.9359,
    "f1": 0.7735,
    "roc_auc": 0.8255,
    "average_precision": 0.8522,
}
DLE = {"mae": 2.0088, "rmse": 2.7004}


def test_cbpe_gives_nannymls_numbers():
    reference = REFERENCE[["score", "label"]]
    found = evaluate(None, BATCH[["score"]], "cbpe", reference=reference, threshold=0.3, **QUICK)
    assert {name: found[f"estimated_{name}"] for name in CBPE} == pytest.approx(CBPE, abs=0.001)


def test_dle_gives_nannymls_numbers():
    def forecast(frame):
        return 10 * frame.x.fillna(0).to_numpy()

    reference = (REFERENCE[["x"]], REFERENCE.amount)
    found = evaluate(forecast, BATCH[["x"]], "dle", reference=reference, **QUICK)
    assert {name: found[f"estimated_{name}"] for name in DLE} == pytest.approx(DLE, rel=0.01)


def test_pape_follows_a_group_on_which_the_calibration_differs():
    rng = np.random.default_rng(0)
    rows = REFERENCE[["x"]].assign(site=rng.choice([0.0, 5.0], len(REFERENCE)))
    labels = (rng.random(len(rows)) < np.where(rows.site, 0.6, 0.95)) == (rows.x > 0)

    def scores(frame):
        return (frame.x + 1e-3 * frame.site).fillna(0).to_numpy()

    new = rows[4000:][rows.site[4000:] > 0]
    options = {"reference": (rows[:4000], labels[:4000]), **QUICK}
    assert evaluate(scores, new, "pape", **options)["estimated_accuracy"] == pytest.approx(
        0.6, abs=0.04
    )
    assert evaluate(scores, new, "cbpe", **options)["estimated_accuracy"] > 0.74


def test_trees_as_arrays_predict_as_scikit_learns_do():
    rng = np.random.default_rng(0)
    inputs, new = rng.normal(size=(2, 300, 4))
    forest = ExtraTreesRegressor(5, min_samples_leaf=3).fit(inputs, inputs[:, 0] * inputs[:, 1])
    assert Trees.of(forest.estimators_, 1 / 5).predict(new) == pytest.approx(forest.predict(new))


def test_isotonic_calibration_on_runs_is_near_that_on_rows_and_keeps_no_rows_score():
    scores, outcomes = REFERENCE.score.to_numpy(), REFERENCE.label.to_numpy()
    ours = Isotonic.fit(scores, outcomes)
    assert (
        np.abs(ours(scores) - IsotonicRegression().fit_transform(scores, outcomes)).mean() < 0.005
    )
    assert not np.isin(ours.scores, scores).any()


def test_a_segment_of_the_reference_is_not_remote_and_rows_beyond_it_are():
    reference, new = np.random.default_rng(0).normal(size=(2, 4000, 3))
    coverage = Coverage.fit(reference)
    assert coverage.remoteness(new) < 0.02 and coverage.remoteness(new[new[:, 0] > 0]) < 0.05
    assert coverage.remoteness(np.add(new, [3, 0, 0])) > 0.3
