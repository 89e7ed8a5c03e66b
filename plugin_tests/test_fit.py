"""What a fit learns from, and what it says of itself."""

import mlflow
import numpy as np
import pytest

import mlflow_autoeval as autoeval
from mlflow_autoeval.classifiers.outputs import LOG_PROBS, Outputs
from mlflow_autoeval.metasets.recipes import paper_recipe, reference_folds
from mlflow_autoeval.methods.method import Labelled
from mlflow_autoeval.options import Options
from mlflow_autoeval.regressor.dal_fit import fit_dal
from plugin_tests.support import QUICK

OPTIONS = Options(recipe="paper", meta_sets=40, meta_set_size=64)


def noisy(labels, strength, rng):
    logits = strength * np.eye(4)[labels] + rng.normal(size=(len(labels), 4))
    log_probs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return Labelled(
        Outputs({LOG_PROBS: log_probs.astype("f4"), "descriptor": logits.astype("f4")}), labels
    )


@pytest.fixture(scope="module")
def measured():
    rng = np.random.default_rng(0)
    reference = noisy(np.arange(400) % 4, 3, rng)
    drawn = paper_recipe(reference.labels, "images", OPTIONS)
    return (
        reference,
        drawn,
        [noisy(reference.labels[each.rows], rng.uniform(0, 3), rng) for each in drawn],
    )


def learnt(state):
    return {key: values for key, values in state.items() if not key.startswith("test_")}


def test_under_the_paper_recipe_no_half_judges_its_own_rows(measured):
    reference, drawn, sets = measured
    folds = reference_folds(reference.labels)
    spoilt = [
        Labelled(each.outputs, np.where(folds[recipe.rows] == recipe.fold, each.labels, 0))
        for each, recipe in zip(sets, drawn, strict=True)
    ]
    first, second = (fit_dal(reference, drawn, each, "images", OPTIONS) for each in (sets, spoilt))
    np.testing.assert_equal(first, second)


def test_the_held_out_error_is_the_finished_estimators_on_sets_that_taught_it_nothing(measured):
    from mlflow_autoeval.regressor.dal_estimate import estimate_dal

    reference, drawn, sets = measured
    state = fit_dal(reference, drawn, sets, "images", OPTIONS)
    unseen = sorted(set(range(len(sets))) - set(state["set_numbers"]))
    spoilt = [
        Labelled(each.outputs, each.labels * (i not in unseen)) for i, each in enumerate(sets)
    ]
    other = fit_dal(reference, drawn, spoilt, "images", OPTIONS)
    np.testing.assert_equal(learnt(state), learnt(other))
    assert len(unseen) == 4 and (other["test_accuracies"] != state["test_accuracies"]).any()
    recipe = drawn[unseen[0]]
    rows = sets[unseen[0]].take(reference_folds(reference.labels)[recipe.rows] == recipe.fold)
    shipped = estimate_dal(state, "images", rows.outputs, None, 0.9, [1 - recipe.fold])
    assert state["test_estimates"][0] == shipped.accuracy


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
