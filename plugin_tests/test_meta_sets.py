import numpy as np
import pytest
import torch
from scipy import ndimage

from mlflow_autoeval.modalities.images import ops as image_ops
from mlflow_autoeval.modalities.registry import modality_named
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline import recipes
from mlflow_autoeval.pipeline.meta_set import MetaSet
from plugin_tests import support

LABELS = np.arange(2000) % 10


IMAGES = modality_named("images")


def shifted(images, seed, shifts, photos=None):
    inputs, targets = MetaSet(None, seed, shifts).apply(images, LABELS, 0, IMAGES.format, photos)
    assert targets is LABELS
    return inputs


def pixels(channels=3, size=(12, 20)):
    return 0.1 + 0.8 * torch.rand(8, channels, *size, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", IMAGES.all_shifts())
def test_a_shift_is_seeded_keeps_the_range_and_spares_its_input(name, channels):
    images = pixels(channels)
    first, again = (shifted(images, 7, {name: 0.8}) for _ in "12")
    assert torch.equal(first, again) and torch.equal(images, pixels(channels))
    assert first.shape == images.shape and first.min() >= 0 and first.max() <= 1 + 1e-6
    assert channels == 1 or not torch.allclose(first, images, atol=1e-3)


def test_blur_and_rotation_agree_with_scipy():
    images = pixels(1, (21, 21))
    blurred = ndimage.gaussian_filter(images.numpy(), (0, 0, 1.2, 1.2))
    assert image_ops.blurred(images, 1.2).numpy()[..., 6:-6, 6:-6] == pytest.approx(
        blurred[..., 6:-6, 6:-6], abs=1e-3
    )
    turned = ndimage.rotate(images.numpy(), 30, (2, 3), reshape=False, order=1)
    assert image_ops.warped(images, degrees=30).numpy()[..., 5:-5, 5:-5] == pytest.approx(
        turned[..., 5:-5, 5:-5], abs=1e-4
    )


def test_the_wide_recipe_spreads_accuracy_even_for_a_robust_model():
    def accuracy(sets):
        return np.array([0.1 + 0.9 * np.exp(-((sum(s.shifts.values()) / 2.5) ** 3)) for s in sets])

    sets = recipes.wide_recipe(LABELS, IMAGES, list(IMAGES.shifts()), accuracy, Options())
    assert np.histogram(accuracy(sets), np.linspace(0.1, 1, 6))[0].min() > 0.08 * len(sets)
    assert any(len(set(LABELS[each.rows])) == 1 for each in sets)
    folds = recipes.reference_folds(LABELS)
    assert all((folds[each.rows] == each.fold).all() for each in sets)


def test_the_paper_recipe_takes_three_of_seven_operations():
    sets = recipes.paper_recipe(
        IMAGES, len(LABELS), Options(recipe="paper", meta_sets=50, meta_set_size=2000)
    )
    assert {len(each.shifts) for each in sets} == {3}
    assert len({name for each in sets for name in each.shifts}) == 7
    assert sorted(sets[0].rows) == list(range(2000))


def test_a_background_is_inverted_under_the_digit():
    digit = torch.zeros(4, 3, 32, 32)
    digit[..., 10:22, 10:22] = 1
    photos = np.full((1, 128, 128, 3), 51, np.uint8)
    merged = shifted(digit, 0, {"paper background": 1}, photos)
    assert merged[..., 16, 16].numpy() == pytest.approx(1) and merged[
        ..., 0, 0
    ].numpy() == pytest.approx(0.25)


@pytest.mark.parametrize("backgrounds", ["textures", "photos"])
def test_digits_can_be_fitted_on_replaced_backgrounds(cnn, digits, backgrounds):
    support.write_images(
        "photos", np.random.default_rng(0).integers(0, 256, (3, 40, 60, 3), np.uint8)
    )
    assess = support.core_estimator(
        cnn, *digits.reference, ("fid",), recipe="paper", backgrounds=backgrounds
    )
    regressor = assess(digits.new[0]).regressor
    assert np.mean(regressor.set_values) < regressor.reference_value - 0.2


def test_a_seed_fixes_the_fit(cnn, digits):
    images = support.blurred(digits.new[0], 2)
    first, same, other = (
        support.core_estimator(cnn, *digits.reference, seed=seed)(images).estimates["dal"].value
        for seed in (1, 1, 2)
    )
    assert first == same != other
