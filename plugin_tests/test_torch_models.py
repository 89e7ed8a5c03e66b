"""Torch models in every format, and the rewrites that make them fast."""

import copy

import mlflow
import numpy as np
import pytest
import torch
from torch import nn

from mlflow_autoeval import AutoEvalError
from mlflow_autoeval.data.outputs import FEATURES, LOG_PROBS, PREDICTIONS
from mlflow_autoeval.estimators import fitting
from mlflow_autoeval.modalities.registry import runner_for
from mlflow_autoeval.models.pytorch import network as torch_network
from mlflow_autoeval.models.pytorch.network import TorchNetwork
from mlflow_autoeval.models.pytorch.rewrites import Convolution
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.measuring import prepare_passes
from mlflow_autoeval.pipeline.reference import prepare_reference
from mlflow_autoeval.tracking.models import resolve_model
from plugin_tests import support
from plugin_tests.support import Wrapped, core_estimator, log_torch

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit:FutureWarning")
EXAMPLE = torch.rand(4, 1, 16, 16, generator=torch.Generator().manual_seed(0))
PICKLE = {"serialization_format": "pickle"}


def observed(model, digits, **options):
    model, options = resolve_model(model).model, Options(targets=digits.reference[1], **options)
    reference = prepare_reference(model, digits.reference[0], options)
    _, passes = prepare_passes(model, reference, options)
    rows = reference.rows.format.read(support.collect(digits.new[0][:70]))
    return passes.over_rows(rows, frozenset({PREDICTIONS, FEATURES}), "")


FORMATS = {
    "pt2": log_torch,
    "pt2 of one row": lambda model: log_torch(model, example_rows=1),
    "pickle": lambda model: log_torch(model, **PICKLE),
    "script": lambda model: log_torch(torch.jit.script(model), **PICKLE),
    "trace": lambda model: log_torch(torch.jit.trace(model, EXAMPLE), **PICKLE),
    "log-probabilities": lambda model: Wrapped(model, lambda z: z.log_softmax(1)),
    "probabilities": lambda model: Wrapped(model, lambda z: z.softmax(1)),
    "tuple": lambda model: Wrapped(model, lambda z: (z, z.sum(1))),
    "dict": lambda model: Wrapped(model, lambda z: {"extra": z[:, :2], "logits": z}),
    "double": lambda model: copy.deepcopy(model).double(),
    "half": lambda model: copy.deepcopy(model).half(),
}


@pytest.mark.parametrize("form", FORMATS)
def test_scores_and_features_match_the_original(store, cnn, digits, form):
    found, inputs = (
        observed(FORMATS[form](cnn), digits),
        torch.from_numpy(support.as_input(digits.new[0][:70])),
    )
    with torch.no_grad():
        expected = {LOG_PROBS: cnn(inputs).log_softmax(1), FEATURES: cnn.features(inputs)}
    for name, values in expected.items():
        np.testing.assert_allclose(
            found.arrays[name], values, atol=0.05 if form == "half" else 1e-4
        )


@pytest.mark.parametrize("form", ["pt2", "pickle", "script"])
def test_a_layer_can_be_named(store, cnn, digits, form):
    model = FORMATS[form](cnn)
    assert observed(model, digits, feature_layer="hidden").features.shape == (70, 128)
    with pytest.raises(AutoEvalError, match=r"'hiden' is no layer.*'hidden'"):
        observed(model, digits, feature_layer="hiden")


def test_a_one_row_export_still_runs_in_batches(store, cnn):
    network = TorchNetwork(
        mlflow.pytorch.load_model(log_torch(cnn, example_rows=1)), EXAMPLE, 32, None
    )
    assert network.trace(32).rows == 32


def test_a_convolutional_head_with_dead_features(digits):
    layers = [
        nn.Conv2d(1, 16, 5, 2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 6),
        nn.ReLU(),
        nn.Conv2d(32, 10, 1),
        nn.Flatten(),
    ]
    model = support.train(nn.Sequential(*layers), *digits.training)
    model[2].bias.data[:4] = -1e3
    assert (observed(model, digits).features[:, :4] == 0).all()
    estimates = core_estimator(model, *digits.reference, ("dal", "dal-f", "fid"))(
        digits.new[0]
    ).estimates
    assert estimates["dal"].value == pytest.approx(support.accuracy(model, *digits.new), abs=0.08)
    assert np.isfinite([estimate.value for estimate in estimates.values()]).all()


def test_a_reference_with_one_row_of_each_class():
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(400, 1, 6, 6)).astype(np.float32)
    model = nn.Sequential(nn.Flatten(), nn.Linear(36, 400))
    model[1].weight.data = torch.tensor(patterns).flatten(1) / 2
    model[1].bias.data = -(model[1].weight.data ** 2).sum(1)
    reference, new = patterns + rng.normal(0, 1.4, (2, *patterns.shape)).astype(np.float32)
    estimate = core_estimator(model, reference, np.arange(400), meta_sets=100)(new).estimates["dal"]
    truth = (model(torch.tensor(new)).argmax(1) == torch.arange(400)).float().mean().item()
    assert truth < 0.9 and estimate.unfamiliar is None
    assert estimate.value == pytest.approx(truth, abs=0.08)


def test_one_sigmoid_column_is_two_classes(digits):
    odd = support.Splits(*((images, labels % 2) for images, labels in digits))
    model = support.train(support.DigitNet(2), *odd.training, epochs=4)
    expected = np.exp(observed(model, odd).log_probs)
    for column in (lambda z: z[:, 1:] - z[:, :1], lambda z: (z[:, 1] - z[:, 0]).sigmoid()):
        np.testing.assert_allclose(
            np.exp(observed(Wrapped(model, column), odd).log_probs), expected, atol=1e-5
        )


def test_a_model_that_cannot_be_traced_runs_as_it_is(cnn, digits):
    model = Wrapped(cnn, lambda z: z if z.abs().sum() > 0 else -z)
    estimate = core_estimator(model, *digits.reference)(digits.new[0]).estimates["dal"]
    assert estimate.value == pytest.approx(support.accuracy(cnn, *digits.new), abs=0.06)
    with pytest.raises(
        AutoEvalError, match=r"'fid' needs features.*would work: dal, cbpe, pape, dal-c, atc"
    ):
        core_estimator(model, *digits.reference, ("fid",))


def test_values_that_leave_torch_are_not_baked_in(cnn, digits):
    model = Wrapped(cnn, lambda z: torch.tensor(z.tolist()))
    np.testing.assert_allclose(observed_scores(model), cnn(EXAMPLE).detach(), atol=1e-5)


def observed_scores(model, **arguments):
    return TorchNetwork(model, EXAMPLE, None, None)(EXAMPLE, **arguments)[0]


@pytest.mark.parametrize(
    ("after", "message"),
    [
        (lambda z: z.argmax(1), "only labels"),
        (lambda z: z.argmax(1).float(), "only labels"),
        (lambda z: z / 0 * 0, "NaN"),
        (lambda z: z[:, :, None] * z[:, None], "no classifier"),
        (lambda z: z.sum(), "no classifier"),
        (lambda z: z[:, :1], "task='regression'"),
        (lambda z: z[:, :2], "10 values.*2 outputs"),
        (lambda z: z + torch.rand_like(z), "training mode"),
    ],
)
def test_models_that_give_no_class_scores(cnn, digits, after, message):
    with pytest.raises(AutoEvalError, match=message):
        observed(Wrapped(cnn, after), digits)


def test_an_export_in_training_mode_is_refused(store, cnn, digits):
    with pytest.raises(AutoEvalError, match=r"training mode.*model\.eval\(\)"):
        observed(log_torch(copy.deepcopy(cnn).train()), digits)


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small", "densenet121", "timm vit"])
def test_rewrites_keep_the_answers_of_common_architectures(name):
    import timm
    import torchvision

    torch.manual_seed(0)
    if name == "timm vit":
        model = timm.create_model("vit_tiny_patch16_224", img_size=32, depth=2)
    else:
        model = torchvision.models.get_model(name)
    images = torch.randn(5, 3, 32, 32)
    model.train()(images)  # moves the batch-norm statistics off their neutral start
    network, expected = TorchNetwork(model.eval(), images[:4], 4, None), model(images).detach()
    scores, features, _ = network(images)
    assert features is not None and network.convolutions > 0
    torch.testing.assert_close(scores, expected, atol=1e-3 * expected.abs().max(), rtol=0)
    torch.testing.assert_close(
        network(images, reduced=True)[0], expected, atol=0.1 * expected.abs().max(), rtol=0
    )


def test_the_private_fused_kernels_match_a_plain_convolution():
    weight, bias, x = torch.randn(6, 2, 3, 1), torch.randn(6), torch.randn(3, 4, 9, 7)
    geometry = [[2, 1], [1, 0], [2, 1], 2]
    plain = nn.functional.conv2d(x, weight, bias, *geometry)
    layer, addend = Convolution(weight, bias, geometry, torch.float32), torch.randn_like(plain)
    torch.testing.assert_close(layer(x), plain)
    layer.relu = True
    torch.testing.assert_close(layer(x, addend), (plain + addend).relu())


def test_a_cpu_export_runs_on_another_device(cnn):
    from mlflow_autoeval.models.pytorch.rewrites import optimize

    model = Wrapped(cnn, lambda z: z + torch.zeros(10))
    exported = torch.export.export(model, (EXAMPLE,)).module()
    traced = TorchNetwork(exported, EXAMPLE, 4, None).trace(4)
    scores, *_ = optimize(traced.graph, torch.device("meta"), torch.float32)(
        EXAMPLE.to("meta"), None
    )
    assert scores.is_meta and scores.shape == (4, 10) and not next(exported.parameters()).is_meta


def test_a_classifier_reaches_a_worker_with_all_its_graphs(cnn, digits):
    import pickle

    assessment = core_estimator(cnn, *digits.reference)(digits.new[0][:40])
    rows, setup = assessment.observed.rows, assessment.regressor.setup
    fresh = runner_for(resolve_model(torch.jit.script(cnn)).model, rows, Options(batch_size=8))
    sent = pickle.loads(pickle.dumps(fresh))
    found = sent.observe(sent.load(rows.batch()), setup, frozenset({"realigned"}))
    np.testing.assert_allclose(
        found.arrays["realigned"], assessment.observed.sampled.arrays["realigned"], atol=1e-3
    )


def test_running_out_of_memory_halves_the_batch(cnn):
    def small_device(number, output):
        if len(output) > 8:
            raise torch.OutOfMemoryError
        return output

    network = TorchNetwork(cnn, EXAMPLE, 32, None)
    torch.testing.assert_close(network(EXAMPLE, hook=small_device, hooked=1)[0], cnn(EXAMPLE))
    assert network.batch_size == 8


def test_the_batch_size_does_not_change_an_estimate(cnn, digits):
    images = support.blurred(digits.new[0], 2)
    small, large = (
        core_estimator(cnn, *digits.reference, batch_size=n)(images).estimates["dal"]
        for n in (7, 100)
    )
    assert small.value == pytest.approx(large.value, abs=0.003)


@pytest.mark.parametrize("tolerance", [0.05, 0])
def test_reduced_precision_is_kept_only_if_the_reference_allows(
    cnn, digits, monkeypatch, tolerance
):
    monkeypatch.setattr(torch_network, "_COSTLY_FLOPS", 0)
    monkeypatch.setattr(
        torch_network,
        "has_fast_bfloat16",
        lambda device: torch.ops.mkldnn._is_mkldnn_bf16_supported(),
    )
    monkeypatch.setattr(fitting, "PRECISION_TOLERANCE", tolerance)
    if not torch_network.has_fast_bfloat16(None):
        pytest.skip("this CPU has no bfloat16")
    regressor = core_estimator(cnn, *digits.reference)(digits.new[0]).regressor
    assert regressor.setup.reduced_precision == bool(tolerance) and regressor.precision_change > 0
    assert regressor.reference_value == support.accuracy(cnn, *digits.reference)
