"""Each formula against a case worked by hand, or an independent library."""

import numpy as np
import ot
import pytest
from scipy import linalg, optimize, spatial, special, stats
from sklearn.metrics import f1_score

from mlflow_autoeval.data.outputs import (
    ENERGY,
    FEATURES,
    LOG_PROBS,
    OWN_ROTATION,
    PREDICTIONS,
    ROTATED,
    Labelled,
    Outputs,
)
from mlflow_autoeval.estimators import buckets
from mlflow_autoeval.estimators.dal import class_mix, network
from mlflow_autoeval.estimators.dal.far_rows import FarRowDetector
from mlflow_autoeval.estimators.dal.probe import Probe, resolution
from mlflow_autoeval.estimators.published import cott, fid_net, kcfca
from mlflow_autoeval.estimators.published.fid import Fid
from mlflow_autoeval.estimators.registry import estimator_named, estimators_named
from mlflow_autoeval.estimators.row_statistics import feature_summary, fit_temperature, is_correct
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.classification.distribution import ClassDistribution
from mlflow_autoeval.tasks.classification.metrics import Accuracy, MacroF1
from mlflow_autoeval.tasks.metric import Metric
from plugin_tests.support import EVALUATORS, fit_data


def outputs(probabilities=None, features=None, **views):
    if probabilities is None:
        probabilities = np.full((len(features), 2), 0.5)
    arrays = {LOG_PROBS: np.log(probabilities), PREDICTIONS: probabilities.argmax(1), **views}
    return Outputs(arrays if features is None else arrays | {FEATURES: np.asarray(features, float)})


def binary(*first):
    return outputs(np.array([[p, 1 - p] for p in first]))


def score(name, reference, batch, labels=None, source=None, **options):
    labels = np.zeros(len(reference), int) if labels is None else np.array(labels)
    data = fit_data(Labelled(reference, labels), Options(**options), source)
    return estimator_named(name, data.task).summarise(data).score(batch)


def random_probabilities(seed, rows, classes=4):
    return np.random.default_rng(seed).dirichlet(np.full(classes, 0.5), rows)


def test_confidence_and_entropy():
    p = random_probabilities(0, 50)
    assert score("confscore", binary(0.9), binary(0.9, 0.3)) == pytest.approx(0.8)
    assert score("entropy", outputs(p), outputs(p)) == pytest.approx(
        stats.entropy(p, axis=1).mean()
    )


def of_logits(logits):
    return outputs(special.softmax(logits, 1), **{ENERGY: -special.logsumexp(logits, 1)})


def test_mde_by_hand():
    batch = of_logits(np.log([[0.5, 0.5], [1, 3]]))  # energies of 0 and -ln 4
    assert score("mde", batch, batch) == pytest.approx(np.log((1 + 1 / 4) / 2) + np.log(4) / 2)


def test_mano_expands_mild_logits_and_takes_the_softmax_of_sharp_ones():
    mild, sharp = of_logits(np.array([[0.0, 1, 2]])), of_logits(np.array([[0.0, 1, 20]]))
    shares = np.array([0, 1.5, 4]) / 5.5  # 1 + z + z^2 / 2, less its least
    assert score("mano", mild, mild) == pytest.approx(np.mean(shares**4) ** 0.25)
    by_softmax = np.mean(special.softmax([0, 1, 2]) ** 4) ** 0.25
    assert score("mano", sharp, mild) == pytest.approx(by_softmax)
    assert score("mano", outputs(np.exp(mild.log_probs)), mild) == pytest.approx(by_softmax)


def test_far_rows_are_set_by_distances_from_the_other_rows():
    embeddings = np.random.default_rng(0).normal(1, 1, (40, 60))
    directions = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    ridge = directions.var(axis=0).sum() * np.eye(60)
    distances = []
    for row in range(40):
        others = np.delete(directions, row, 0)
        precision = np.linalg.inv(38 * np.cov(others.T) + ridge)
        distances.append(spatial.distance.mahalanobis(directions[row], others.mean(0), precision))
    expected = np.quantile(np.square(distances), 0.9)
    assert FarRowDetector.fit(embeddings, binary(*[0.9] * 40)).far == pytest.approx(
        expected, rel=1e-3
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mix", [[0.25] * 4, [0.7, 0.3, 0, 0]])
def test_the_probe_sees_through_a_new_sources_offset(seed, mix):
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 0.4, (4, 64))

    def drawn(shares, accuracy):
        labels = rng.choice(4, 600, p=shares)
        predicted = (labels + rng.integers(1, 4, 600) * (rng.random(600) > accuracy)) % 4
        answers = outputs(np.eye(4)[predicted] * 0.6 + 0.1)
        return centres[labels] + rng.normal(size=(600, 64)), Labelled(answers, labels)

    embeddings, reference = drawn([0.25] * 4, 0.9)
    opinion = Probe.fit(embeddings, reference, is_correct(reference).mean())
    embeddings, batch = drawn(mix, 0.6)
    moved = embeddings + rng.normal(0, 0.6, 64)
    assert opinion.newness(embeddings) < 0.1 and opinion.newness(moved) > 0.8
    found = opinion.accuracy(opinion.probabilities(moved), batch.outputs.predictions)
    assert found == pytest.approx(is_correct(batch).mean(), abs=0.05)


def test_resolution_is_the_share_of_the_classes_variance_that_is_explained():
    assert resolution(np.array([[0.9, 0.1], [0.1, 0.9]])) == pytest.approx(0.32 / 0.5, abs=2e-3)
    assert resolution(np.eye(3)) == pytest.approx(1)
    assert resolution(np.full((5, 2), 0.5)) < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_of_the_most_varied_class_has_no_far_rows_until_strangers_join(seed):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(5, 32))

    def drawn(labels):
        spreads = np.where(labels == 0, 0.6, 0.5)[:, None]
        return centres[labels] + spreads * rng.normal(size=(len(labels), 32))

    labels = rng.integers(5, size=1000)
    detector = FarRowDetector.fit(drawn(labels), outputs(np.eye(5)[labels] * 0.5 + 0.1))
    varied = np.zeros(400, int)
    embeddings = drawn(varied)
    assert detector.far_odds[0] > 2 / 9
    assert not detector.far_rows(embeddings, varied).any()
    embeddings[:160] = rng.normal(size=(160, 32))
    assert detector.far_rows(embeddings, varied).mean() == pytest.approx(0.4, abs=0.08)


def test_doc_is_accuracy_plus_the_change_in_confidence():
    found = score("doc", binary(0.9, 0.9, 0.8, 0.6), binary(0.7, 0.3), labels=[0, 0, 0, 1])
    assert found == pytest.approx(0.75 + 0.7 - 0.8)


def test_atc_puts_its_threshold_at_the_error_quantile():
    reference, labels = binary(0.6, 0.7, 0.8, 0.9), [0, 0, 0, 1]
    assert score("atc", reference, reference, labels) == 0.75
    assert score("atc", reference, binary(0.65, 0.71, 0.75, 0.05, 0.55), labels) == 0.6


def test_dal_c_is_the_population_stability_index():
    reference, batch = binary(0.6, 0.7, 0.8, 0.9), binary(0.55, 0.6, 0.7, 0.99)
    expected = (0.5 - 0.75) * np.log(0.5 / 0.75) + (0.5 - 0.25) * np.log(0.5 / 0.25)
    assert score("dal-c", reference, batch, buckets=2) == pytest.approx(expected)
    assert score("dal-c", reference, reference, buckets=2) == 0


def test_bucket_edges_in_both_binnings():
    values = np.array([0.0, 1, 2, 3, 12])
    assert list(buckets.bucket_edges(values, 4, "equal-frequency")) == [1, 2, 3]
    assert list(buckets.bucket_edges(values, 4, "equal-width")) == [3, 6, 9]


def test_tied_edges_merge_and_empty_buckets_stay_finite():
    state = buckets.Buckets.fit(np.array([0.5] + [1.0] * 99), Options())
    assert list(state.edges) == [1] and list(state.shares) == [0.01, 0.99]
    expected = (0.01 - 1e-4) * np.log(0.01 / 1e-4) + (0.99 - 1) * np.log(0.99)
    assert state.shift(np.ones(5)) == pytest.approx(expected)


def test_dal_f_z_scores_within_the_set_and_zeroes_dead_features():
    summary = feature_summary(outputs(features=[[0, 10, 7], [2, 30, 7]]))
    assert summary == pytest.approx([-2 / 3 + 0 - 1, 2 / 3 + 1 + 0])
    features = np.random.default_rng(0).normal(size=(300, 5))
    z = stats.zscore(features)
    assert feature_summary(outputs(features=3 * features + 8)) == pytest.approx(
        z.mean(1) + z.max(1) + z.min(1)
    )


@pytest.mark.parametrize("rows", [3, 200])
def test_fid_agrees_with_scipys_matrix_root(rows):
    rng = np.random.default_rng(rows)
    a, b = rng.normal(size=(100, 6)) @ rng.normal(size=(6, 6)), rng.normal(1, 2, (rows, 6))
    first, second = np.cov(a.T), np.cov(b.T)
    root = linalg.sqrtm(first @ second).real
    expected = ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(first + second - 2 * root)
    assert score("fid", outputs(features=a), outputs(features=b)) == pytest.approx(
        expected, rel=1e-5
    )


def test_fid_is_measured_from_the_training_data():
    reference, source = outputs(features=[[50], [60]]), outputs(features=[[-1], [1]])
    found = score("fid", reference, outputs(features=[[1], [5]]), source=source)
    assert found == pytest.approx(3**2 + 2 + 8 - 2 * 4)


def test_kcfca_is_the_distance_between_cluster_centres():
    calls = np.array([[0.9, 0.1], [0.9, 0.1], [0.9, 0.1], [0.1, 0.9]])
    source, batch = outputs(calls, [[0], [2], [10], [12]]), outputs(calls, [[3], [5], [13], [15]])
    assert sorted(kcfca.centres(source).features.ravel()) == [1, 11]
    assert score("kcfca", source, batch) == pytest.approx(9)


@pytest.mark.parametrize("rows", [3, 60])
def test_nuclear_norm_agrees_with_numpy(rows):
    p = random_probabilities(1, rows)
    expected = np.linalg.norm(p, "nuc") / np.sqrt(rows * min(rows, 4))
    assert score("nuclear-norm", outputs(p), outputs(p)) == pytest.approx(expected)


def test_transport_by_hand_and_against_scipy():
    by_hand = cott.matched_costs(binary(0.9, 0.6).log_probs, 1, np.array([0.5, 0.5]))
    assert by_hand == pytest.approx([0.1, 0.6])
    p, counts = random_probabilities(2, 40), np.array([20, 10, 6, 4])
    cost = 1 - p[:, np.repeat(np.arange(4), counts)]
    expected = cost[optimize.linear_sum_assignment(cost)]
    assert cott.matched_costs(np.log(p), 1, counts / 40) == pytest.approx(expected)


def test_cott_reproduces_the_references_error():
    p = random_probabilities(3, 200)
    labels = np.where(np.arange(200) < 30, (p.argmax(1) + 1) % 4, p.argmax(1))
    assert score("cott", outputs(p), outputs(p), labels) == pytest.approx(0.15)


def test_the_fitted_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (20_000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(
        Labelled(outputs(special.softmax(2.5 * logits, 1)), labels)
    ) == pytest.approx(2.5, rel=0.03)


def test_rotation_is_the_share_of_turns_told_apart():
    clear = np.tile(np.eye(4), (20, 1, 1))
    half = clear[:, [0, 1, 3, 2]]
    reference, batch = (outputs(np.full((20, 2), 0.5), **{ROTATED: f}) for f in (clear, half))
    assert score("rotation", reference, batch) == 0.5


@pytest.mark.parametrize(
    ("order", "expected"), [([0, 1, 2, 3], 1), ([0, 3, 2, 1], 1), ([0, 0, 0, 0], 0.25)]
)
def test_rotation_uses_a_models_own_head_only_if_it_works(order, expected):
    views = {ROTATED: np.zeros((20, 4, 3)), OWN_ROTATION: np.tile(np.eye(4)[order], (20, 1, 1))}
    both = outputs(np.full((20, 2), 0.5), **views)
    assert score("rotation", both, both) == expected


def test_fid_net_weights_covariance_rows_and_has_the_right_gradient():
    rng = np.random.default_rng(0)
    sets = [outputs(features=rng.normal(i / 4, 1 + i / 8, (30, 3))) for i in range(8)]
    moments = fid_net.Moments(Fid(np.zeros(3), np.eye(3)), sets, np.arange(8.0))
    weights = np.array([1.0, -2, 0.5])
    assert moments.weighted_rows(weights)[5] == pytest.approx(
        np.cov(sets[5].features.T) @ weights / 3, rel=1e-4
    )
    accuracies, even = np.linspace(0.9, 0.3, 8), np.full(8, 1 / 8)
    trained = fid_net.train(moments, accuracies, even, 0)
    assert fid_net.predict(trained, moments) == pytest.approx(accuracies, abs=0.03)
    start = rng.normal(0, 0.3, len(trained))
    numeric = optimize.approx_fprime(
        start, lambda p: fid_net.loss(p, moments, accuracies, even)[0], 1e-4
    )
    assert fid_net.loss(start, moments, accuracies, even)[1] == pytest.approx(numeric, abs=2e-4)


def test_held_out_estimates_are_those_of_a_line_without_the_set():
    rng = np.random.default_rng(0)
    levels = rng.uniform(0.6, 0.9, 9)
    sets = [Labelled(binary(*[p] * 50), (rng.random(50) > p).astype(int)) for p in levels]
    method = estimators_named("confscore")[0].fit(fit_data(sets[0], Options(), sets=sets))
    accuracies = [np.mean(each.targets == 0) for each in sets]
    line = stats.linregress(levels[1:], accuracies[1:])
    expected = line.intercept + line.slope * levels[0]
    assert method.validation().estimates[0] == pytest.approx(expected)
    line = stats.linregress(levels, accuracies)
    expected = line.intercept + line.slope * 0.7
    assert method.estimate_outputs(binary(0.7, 0.7), 0.9).value == pytest.approx(expected)


def test_balancing_reaches_the_prior_and_em_finds_the_mix():
    prior = np.array([0.5, 0.3, 0.1, 0.1])
    assert class_mix.balanced(random_probabilities(4, 300), prior).mean(0) == pytest.approx(
        prior, abs=0.005
    )
    rng = np.random.default_rng(0)
    position = rng.normal(np.where(rng.random(5000) < 0.8, 1, -1))
    even = special.expit(2 * position)
    adjusted = class_mix.under_own_mix(np.column_stack([even, 1 - even]), np.array([0.5, 0.5]))
    assert adjusted[:, 0].mean() == pytest.approx(0.8, abs=0.02)


def test_balancing_agrees_with_pots_sinkhorn():
    prior, p = np.array([0.5, 0.3, 0.1, 0.1]), random_probabilities(4, 300)
    plan = ot.sinkhorn(np.full(300, 1 / 300), prior, -np.log(p), reg=1)
    assert class_mix.balanced(p, prior) == pytest.approx(300 * plan, abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_closed_forms_agree_with_the_metric_on_drawn_targets(seed):
    p = random_probabilities(seed, 4000)
    batch = outputs(p)
    distribution = ClassDistribution.of("abcd", batch, p.max(1), p[:1000], seed / 10)
    for metric in (Accuracy(), MacroF1()):
        by_draws = Metric.expected(metric, distribution, batch)
        assert metric.expected(distribution, batch) == pytest.approx(by_draws, abs=0.005)


def test_macro_f1_counts_a_row_of_no_class_only_as_a_false_positive():
    batch = outputs(np.eye(4)[[0, 0, 1, 1, 1]] * 0.6 + 0.1)
    assert MacroF1()(np.array([0, -1, 1, 1, 2]), batch) == pytest.approx((2 / 3 + 4 / 5 + 0) / 3)
    targets = np.array([0, 1, 1, 1, 0])
    assert MacroF1()(targets, batch) == f1_score(targets, batch.predictions, average="macro")


@pytest.mark.parametrize("outputs_", [1, 2])
def test_the_network_learns_a_known_probability(outputs_):
    rng = np.random.default_rng(0)
    inputs = rng.normal(5, 3, (8000, 2))
    chance = special.expit((inputs[:, 0] - 5) * (inputs[:, 1] - 5) / 6)
    targets = (rng.random(8000) < chance).astype(int)
    state = network.train(inputs, targets, outputs_, network.Architecture(24, 2000, 0.01), rng)
    assert np.abs(state.predict_proba(inputs)[0, :, -1] - chance).mean() < 0.03


def test_the_confusion_matrix_and_per_class_metrics_by_hand():
    classes = np.array([[0.5, 0.375, 0.125], [0, 1, 0]])
    distribution = ClassDistribution.of(
        "abc", outputs(0.1 + 0.7 * np.eye(3)[:2]), np.array([0.6, 1.0]), classes
    )
    assert distribution.confusion == pytest.approx(
        np.array([[0.6, 0, 0], [0.3, 1, 0], [0.1, 0, 0]]), abs=1e-6
    )
    table = distribution.per_class()
    assert list(table.iloc[1, 1:5]) == pytest.approx([0.65, 1, 1 / 1.3, 2 / 2.3], abs=1e-6)


@pytest.mark.parametrize(
    "name", sorted(set(EVALUATORS) - {"dal", "cbpe", "pape", "fid-net", "rotation"})
)
@pytest.mark.parametrize("seed", range(3))
def test_scores_ignore_row_order(name, seed):
    rng = np.random.default_rng(seed)
    reference, batch = (
        outputs(random_probabilities(seed + n, n), rng.normal(size=(n, 5)), energy=rng.random(n))
        for n in (90, 70)
    )
    labels = np.where(rng.random(90) < 0.8, reference.predictions, 0)
    shuffled = batch.take(rng.permutation(70))
    assert score(name, reference, shuffled, labels) == pytest.approx(
        score(name, reference, batch, labels)
    )
