"""The interval holds as often as it says, also where it once did not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_circles, make_moons
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from mlflow_autoeval.estimators.dal.calibration import Calibration
from mlflow_autoeval.models.model import Model
from plugin_tests import encoders, support

FULLER = {"meta_sets": 120, "meta_set_size": None}


def holds(estimate, truth):
    return estimate.lower <= truth <= estimate.upper


def dal(assess, batch):
    return assess(batch).estimates["dal"]


@pytest.fixture(scope="module", params=["with an encoder", "without"])
def assess_digits(request, cnn, digits, tmp_path_factory):
    encoder = "none"
    if request.param == "with an encoder":
        encoder = encoders.image_encoder(tmp_path_factory.mktemp("encoder"), *digits.training)
    return support.core_estimator(cnn, *digits.reference, encoder=encoder, **FULLER)


@pytest.fixture(scope="module")
def assess_loans(pipeline, table):
    return support.core_estimator(pipeline, table.reference, "label", **FULLER)


def test_the_coverage_rate_over_shifts_sizes_and_class_mixes(assess_digits, cnn, digits):
    rng = np.random.default_rng(0)
    changes = [
        lambda images: images,
        lambda images: support.blurred(images, rng.uniform(0.5, 2.2)),
        lambda images: (images + rng.normal(0, 60, images.shape)).clip(0, 255).astype(np.uint8),
        lambda images: np.roll(images, rng.integers(1, 3), rng.integers(1, 3)),
        lambda images: images * (rng.random(images.shape) < 0.7),
    ]
    results = []
    for number in range(100):
        weights = rng.dirichlet(np.full(10, rng.choice([0.5, 100])))[digits.new[1]] + 1e-9
        rows = rng.choice(len(weights), rng.integers(60, 300), False, weights / weights.sum())
        images = changes[number % 5](digits.new[0][rows])
        found = dal(assess_digits, images)
        results.append(
            (found.lower, support.accuracy(cnn, images, digits.new[1][rows]), found.upper)
        )
    lower, truth, upper = np.transpose(results)
    assert np.ptp(truth) > 0.4
    assert np.mean((lower <= truth) & (truth <= upper)) >= 0.88
    assert np.mean(truth < lower) <= 0.05
    assert np.mean(upper - lower) / 2 < 0.12


def test_copies_of_a_row_count_once(assess_loans, pipeline, table, right):
    held = []
    for start in range(0, 500, 20):
        rows = np.repeat(np.arange(start, start + 20), 50)
        held.append(holds(dal(assess_loans, table.new.iloc[rows]), right[rows].mean()))
    assert np.mean(held) >= 0.88


def test_rows_that_recur_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(6000, 3)).astype(float), columns=list("abc"))
    labels = frame @ [2, 1, -1] + rng.logistic(size=6000) > 1
    model = LogisticRegression().fit(frame[:2000], labels[:2000])
    assess = support.core_estimator(model, frame[2000:4000], labels[2000:4000], **FULLER)
    found = dal(assess, frame[4000:])
    assert found.value == pytest.approx(model.score(frame, labels), abs=0.03)
    assert found.upper - found.lower < 0.1


@pytest.mark.parametrize("factor", [np.nan, 0.001])
def test_a_broken_main_column_is_named_and_allowed_for(assess_loans, pipeline, table, factor):
    broken = table.new.assign(income=table.new.income * factor)
    found = dal(assess_loans, broken)
    assert holds(found, pipeline.score(broken, broken.label))
    assert "the column 'income'" in found.remarks[0]


def test_a_rising_id_that_the_model_ignores_changes_nothing(table):
    training, reference, new = (part.assign(id=part.index).drop(columns="label") for part in table)
    numbers = make_column_transformer((SimpleImputer(), ["income", "debt", "years"]))
    model = make_pipeline(numbers, LogisticRegression()).fit(training, table.training.label)
    assess = support.core_estimator(model, reference, table.reference.label, **FULLER)
    rising = dal(assess, new.assign(id=new.id + 10**6))
    same = dal(assess, new.assign(id=reference.id.to_numpy()))
    assert (rising.lower, rising.value, rising.upper) == (same.lower, same.value, same.upper)
    assert rising.lower > model.score(reference, table.reference.label) - 0.06


@pytest.mark.parametrize("seed", range(3))
def test_sensors_that_drift_far_beyond_the_meta_sets(seed):
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 0.5, (4, 30))

    def drawn(rows):
        labels = rng.integers(4, size=rows)
        return centres[labels] + rng.normal(size=(rows, 30)), labels

    model = LogisticRegression().fit(*drawn(2000))
    assess = support.core_estimator(model, *drawn(2000), **FULLER)
    rows, labels = drawn(1000)
    rows += rng.normal(0, 3, 30)
    found, truth = dal(assess, rows), model.score(rows, labels)
    assert model.predict_proba(rows).max(axis=1).mean() > truth + 0.1
    assert holds(found, truth) and found.value == pytest.approx(truth, abs=0.08)


@pytest.mark.parametrize("shape", [make_circles, make_moons])
def test_clean_rows_do_not_read_low_where_some_damage_cannot_be_seen(shape):
    rows, labels = shape(6000, noise=0.1 if shape is make_circles else 0.25, random_state=0)
    model = RandomForestClassifier(10, random_state=0).fit(rows[:2000], labels[:2000])
    assess = support.core_estimator(model, rows[2000:4000], labels[2000:4000], **FULLER)
    truth = model.score(rows[4000:], labels[4000:])
    assert dal(assess, rows[4000:]).value == pytest.approx(truth, abs=0.02)


def test_a_rare_class_that_becomes_half_of_the_batch():
    rng = np.random.default_rng(0)

    def drawn(rows, share):
        labels = (rng.random(rows) < share).astype(int)
        return rng.normal(size=(rows, 5)) + 0.8 * labels[:, None], labels

    model = LogisticRegression().fit(*drawn(5000, 0.01))
    assess = support.core_estimator(model, *drawn(5000, 0.01), **FULLER)
    batch = drawn(1000, 0.5)
    assert holds(dal(assess, batch[0]), model.score(*batch))


def test_many_classes_with_six_reference_rows_each():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(500, 32))

    def drawn(each):
        labels = np.repeat(np.arange(500), each)
        return centres[labels] + rng.normal(0, 1.4, (len(labels), 32)), labels

    def logits(rows):
        return (rows @ centres.T - (centres**2).sum(1) / 2) / 1.4**2

    assess = support.core_estimator(
        Model(predict=logits), *drawn(6), meta_sets=60, meta_set_size=None
    )
    rows, labels = drawn(3)
    found = dal(assess, rows)
    assert holds(found, np.mean(logits(rows).argmax(1) == labels))
    assert found.upper - found.lower < 0.15


@pytest.mark.parametrize("assess_digits", ["with an encoder"], indirect=True)
def test_transposed_digits(assess_digits, cnn, digits):
    images = digits.new[0].transpose(0, 2, 1)
    assert holds(dal(assess_digits, images), support.accuracy(cnn, images, digits.new[1]))


FACTS = {
    "ensemble": 0.8, "confidence": 0.6, "reference": 0.9, "chance": 0.1, "drift": 0.5, "novelty": 0,
    "rows": 99, "extension variance": 0, "ensemble row variance": 0.099,
    "confidence row variance": 0.099, "reference error": 0,
}  # fmt: skip
BY_HAND = Calibration(
    {"confidence": {"constant": -np.log(3) - 1, "drift": 2}},
    below={"disagreement": 1, "change": 0.2},
    unknown={"far agreement": 1},
)


def test_the_mix_and_its_bounds_by_hand():
    found = BY_HAND.judge(FACTS, None, 0.9)
    assert found.value == pytest.approx(0.75 * 0.8 + 0.25 * 0.6)
    sampling = 1.64485 * 0.001**0.5 + 0.01
    doubt = 1.64485 * (0.75 * 0.25 * 0.2**2 + (0.2 * 0.15) ** 2) ** 0.5
    assert found.upper == pytest.approx(0.75 + sampling, abs=1e-5)
    assert found.lower == pytest.approx(0.75 - np.hypot(sampling, doubt), abs=1e-5)


def test_an_opinion_that_the_regressor_lacks_has_no_weight():
    assert Calibration({"probe": {"constant": 9}}).judge(FACTS, None, 0.9).value == 0.8


def test_the_interval_spans_both_readings_of_far_rows_only_while_both_are_plausible():
    def judged(log_odds):
        far = {"far share": 0.6, "far share variance": 0, "far agreement": log_odds}
        return BY_HAND.judge(FACTS | far, FACTS, 0.9)

    known, unsure, unknown = judged(-5), judged(1), judged(5)
    assert (known.value, known.unknown_share) == pytest.approx((0.75, 0))
    assert (unknown.value, unknown.unknown_share) == pytest.approx((0.3, 0.6))
    assert unknown.upper < known.lower
    assert (unsure.lower, unsure.value, unsure.upper) == (unknown.lower, unknown.value, known.upper)
    assert [each.is_ambiguous for each in (known, unsure, unknown)] == [False, True, False]
