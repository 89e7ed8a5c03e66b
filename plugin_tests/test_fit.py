"""What a fit learns from, and what it says of itself."""

from dataclasses import replace

import mlflow
import numpy as np
import pytest
from scipy.special import log_softmax

import mlflow_autoeval as autoeval
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.outputs import DESCRIPTOR, LOG_PROBS, PREDICTIONS, Labelled, Outputs
from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.estimators.dal import inference
from mlflow_autoeval.estimators.dal.estimator import Dal
from mlflow_autoeval.modalities.registry import infer_format, modality_named
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.passes import Observed
from mlflow_autoeval.pipeline.recipes import paper_recipe, reference_folds
from mlflow_autoeval.storage.typed import to_arrays
from plugin_tests.support import QUICK, fit_data

OPTIONS = Options(recipe="paper", meta_sets=40, meta_set_size=64)
UNSEEN = [10, 11, 30, 31]


def noisy(labels, strength, rng):
    logits = (strength * np.eye(4)[labels] + rng.normal(size=(len(labels), 4))).astype("f4")
    arrays = {LOG_PROBS: log_softmax(logits, 1), PREDICTIONS: logits.argmax(1), DESCRIPTOR: logits}
    return Labelled(Outputs(arrays), labels)


@pytest.fixture(scope="module")
def measured():
    rng = np.random.default_rng(0)
    reference = noisy(np.arange(400) % 4, 3, rng)
    drawn = paper_recipe(modality_named("images"), 400, OPTIONS)
    sets = [noisy(reference.targets[each.rows], rng.uniform(0, 3), rng) for each in drawn]
    return reference, drawn, sets


def fitted(reference, drawn, sets):
    return Dal.fit(fit_data(reference, OPTIONS, sets=sets, meta_sets=drawn))


def test_under_the_paper_recipe_no_fold_judges_its_own_rows(measured):
    reference, drawn, sets = measured
    folds = reference_folds(reference.targets)
    spoilt = [
        Labelled(each.outputs, np.where(folds[recipe.rows] == recipe.fold, each.targets, 0))
        for each, recipe in zip(sets, drawn, strict=True)
    ]
    first, second = (to_arrays(fitted(reference, drawn, each), "dal") for each in (sets, spoilt))
    np.testing.assert_equal(first, second)


def test_the_held_out_error_is_the_finished_estimators_on_sets_that_taught_it_nothing(measured):
    reference, drawn, sets = measured
    spoilt = [
        Labelled(each.outputs, np.zeros_like(each.targets)) if number in UNSEEN else each
        for number, each in enumerate(sets)
    ]
    dal, other = (fitted(reference, drawn, each) for each in (sets, spoilt))
    np.testing.assert_equal(to_arrays(dal.state, ""), to_arrays(other.state, ""))
    assert (dal.validation().truths != other.validation().truths).all()
    recipe = drawn[UNSEEN[0]]
    rows = sets[UNSEEN[0]].take(reference_folds(reference.targets)[recipe.rows] == recipe.fold)
    data = fit_data(reference, OPTIONS)
    one_fold = replace(dal.state, folds=(dal.state.folds[1 - recipe.fold],))
    batch = Observed(
        Rows.of_batch(
            infer_format(collect(np.zeros((2, 8, 8), np.uint8)), Model(predict=len), OPTIONS),
            rows.targets,
        ),
        rows.outputs,
    )
    shipped = inference.estimate(one_fold, batch, data.task, 0.9)
    assert dal.validation().estimates[0] == shipped.value


def regressor_page(info):
    return mlflow.artifacts.load_text(f"runs:/{info.run_id}/regressor.html")


def failing_on_gaps(pipeline, errors):
    """`errors` are raised in turn, for as long as they last, on rows with no income."""

    def scores(frame):
        if frame.income.isna().any() and (error := next(errors, None)):
            raise error
        return pipeline.predict_proba(frame)

    return scores


def test_only_a_refusal_drops_a_shift_and_the_fit_says_so(store, pipeline, table, caplog):
    from itertools import repeat

    for error in (TimeoutError(), RuntimeError("503")):
        info = autoeval.fit_regressor(
            failing_on_gaps(pipeline, iter([error])), table.reference, **QUICK
        )
        assert "<b>gaps</b>" in regressor_page(info)
    with pytest.raises(TimeoutError):
        autoeval.fit_regressor(
            failing_on_gaps(pipeline, repeat(TimeoutError())), table.reference, **QUICK
        )
    refusing = failing_on_gaps(pipeline, repeat(ValueError("no gaps, please")))
    info = autoeval.fit_regressor(refusing, table.reference, **QUICK)
    assert "left them out: gaps" in regressor_page(info)
    assert "refuses the shift 'gaps'" in caplog.text and "no gaps, please" in caplog.text
