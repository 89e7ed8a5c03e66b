import numpy as np
import pandas as pd
import pytest

from mlflow_autoeval import AutoEvalError
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.models.registry import adapt
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.reference import prepare_reference
from plugin_tests import support


def matched(truth, labels, outputs=None, **options):
    """The class indices that a reference gets, beside a model that is right on every row."""
    scores = 4.0 * np.eye(outputs or truth.max() + 1)[truth] - 1
    reference = prepare_reference(Model(), scores, Options(targets=labels, **options))
    return reference.targets, reference.rows.batch().argmax(1)


TWO, THREE, TWELVE = (np.arange(60) % classes for classes in (2, 3, 12))


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["cat", "dog"])[TWO],
        TWO.astype(bool),
        2 * TWO - 1,
        TWO + 1,
        TWO.astype(float),
        [f" {label}.0" for label in TWO],
        pd.Series(pd.Categorical.from_codes(1 - TWO, ["yes", "no"]), index=[7] * 60),
        np.eye(2)[TWO],
        TWO[:, None],
    ],
)
def test_labels_in_any_spelling(labels):
    np.testing.assert_array_equal(*matched(TWO, labels))


def test_missing_classes_are_matched_by_name():
    truth = np.array([0] * 30 + [3] * 29 + [2])
    names = ["zebra", "ant", "moth", "bee"]
    np.testing.assert_array_equal(*matched(truth, np.array(names)[truth], classes=names))
    np.testing.assert_array_equal(*matched(truth, truth, outputs=6))
    np.testing.assert_array_equal(*matched(TWO, TWO, outputs=12))
    np.testing.assert_array_equal(*matched(truth, truth, classes=names))


@pytest.mark.parametrize("key", [int, str])
def test_numbered_folders_take_the_order_that_fits(key, caplog):
    order = np.array(sorted(map(str, range(12)), key=key))
    with caplog.at_level("INFO", "mlflow_autoeval"):
        np.testing.assert_array_equal(*matched(TWELVE, order[TWELVE]))
    assert ("number order" if key is int else "text order") in caplog.text


@pytest.mark.parametrize(
    ("truth", "labels", "options", "message"),
    [
        (TWO, np.append(TWO[1:] ^ 1, 11), {"outputs": 12}, "could be in number order.*classes="),
        (THREE, THREE[:50], {}, "60 rows but there are 50 labels"),
        (THREE, np.array(["a", "A", "C"])[THREE], {"classes": list("aAc")}, "'C' are not among"),
        (THREE, np.array(["a", "b", "x"])[THREE], {"classes": list("abc")}, "'x' are not among"),
        (TWO, np.array(["a", "b"])[TWO], {"outputs": 3}, "2 values.*3 outputs"),
        (THREE, THREE, {"classes": list("ab")}, "2 names.*3 outputs"),
        (THREE, np.where(THREE == 1, np.nan, THREE), {}, "Row 1 has no label"),
        (THREE, (THREE + 1) % 3, {}, "near chance.*preprocess.*class order"),
        (THREE[:9], THREE[:9], {}, "9 rows"),
    ],
)
def test_labels_that_cannot_be_matched(truth, labels, options, message):
    with pytest.raises(AutoEvalError, match=message):
        matched(truth, labels, **options)


def test_a_reference_is_the_same_in_any_order_but_not_with_any_change(cnn, digits):
    images, labels = digits.reference

    def digest(images, labels, **options):
        return prepare_reference(adapt(cnn), images, Options(targets=labels, **options)).digest

    by_class, edited, relabelled = np.argsort(labels), images.copy(), labels.copy()
    edited[-1, -1, -1] ^= 1
    relabelled[-1] = (labels[-1] + 1) % 10
    original = digest(images, labels)
    assert digest(images[by_class], labels[by_class]) == original
    assert digest(support.write_images("classes", images, labels), None) == original
    changed = [
        digest(edited, labels),
        digest(images, relabelled),
        digest(images, labels, preprocess={"std": 0.9}),
    ]
    assert len({original, *changed, digest(images, labels, train_data=images[:50])}) == 5


def test_a_reference_with_no_mistakes_may_be_training_data():
    with pytest.warns(UserWarning, match="training data"):
        assess = support.core_estimator(None, 4.0 * np.eye(3)[THREE] - 1, THREE)
    estimate = assess(4.0 * np.eye(3)[THREE] - 1).estimates["dal"]
    assert estimate.lower < estimate.value <= estimate.upper <= 1
