"""The model gets the pixels that its real preprocessing gives, or the preprocessing is refused."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torchvision import transforms as T
from torchvision.transforms import v2

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from mlflow_autoeval.models.registry import adapt
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.reference import prepare_reference
from plugin_tests import support

RNG = np.random.default_rng(0)
SIZES = [(97, 64), (70, 101), (130, 75)]


def photos(sizes):
    return [
        Image.fromarray(RNG.integers(0, 256, (30, 30, 3), np.uint8)).resize(size) for size in sizes
    ]


def given_to_the_model(images, preprocess=None, pipeline=None):
    signature = adapt(pipeline).input
    return support.model_inputs(images, signature, preprocess)


def assert_alike(ours, theirs):
    theirs = np.asarray(theirs, float)
    assert ours.shape == theirs.shape
    assert np.sqrt(np.mean((ours - theirs) ** 2)) < 0.02 * theirs.std()


def pipeline_with(processor):
    config = transformers.ResNetConfig(hidden_sizes=[8], depths=[1], embedding_size=8)
    model = transformers.ResNetForImageClassification(config)
    return transformers.pipeline("image-classification", model=model, image_processor=processor)


@pytest.mark.parametrize(
    "family", ["EfficientNet", "Levit", "MobileViT", "CLIP", "DeiT", "PoolFormer"]
)
def test_a_pipelines_processor(family):
    processor, images = getattr(transformers, f"{family}ImageProcessor")(), photos(SIZES)
    theirs = processor(images, return_tensors="pt").pixel_values
    assert_alike(given_to_the_model(images, pipeline=pipeline_with(processor)), theirs)


TRANSFORMS = {
    "no scaling": T.Compose([T.Resize((32, 32)), T.PILToTensor()]),
    "normalised bytes": v2.Compose(
        [
            v2.Resize((32, 32)),
            v2.ToImage(),
            v2.ToDtype(torch.float32),
            v2.Normalize([120, 110, 100], [60, 50, 55]),
        ]
    ),
    "no antialiasing": T.Compose([T.ToTensor(), T.Resize(24, antialias=False), T.CenterCrop(20)]),
    "nearest on tensors": T.Compose(
        [T.ToTensor(), T.Resize((24, 24), T.InterpolationMode.NEAREST)]
    ),
    "antialiasing that Pillow ignores": T.Compose(
        [T.Resize((24, 24), antialias=False), T.ToTensor()]
    ),
}


@pytest.mark.filterwarnings("ignore:Anti-alias option is always applied")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_torchvision_transform(name):
    images = photos(SIZES)
    theirs = torch.stack([TRANSFORMS[name](image) for image in images])
    assert_alike(given_to_the_model(images, TRANSFORMS[name]), theirs)


def test_a_resize_with_no_crop_crops_nothing():
    transform, images = T.Compose([T.Resize(32), T.ToTensor()]), photos([(96, 64), (48, 32)])
    assert_alike(given_to_the_model(images, transform), torch.stack(list(map(transform, images))))
    for preprocess in (transform, {"resize": 32}):
        with pytest.raises(AutoEvalError, match="no crop"):
            given_to_the_model(photos(SIZES), preprocess)


def test_new_images_of_another_shape_are_not_cropped_in_silence(cnn, digits):
    reference = prepare_reference(
        adapt(cnn),
        digits.reference[0],
        Options(targets=digits.reference[1], preprocess={"resize": 16}),
    )
    with pytest.raises(AutoEvalError, match="give it a crop"):
        reference.rows.format.decode(photos([(32, 16)]))


def test_a_processor_that_does_more_than_can_be_stored_is_refused(store):
    class Mirroring(transformers.ViTImageProcessor):
        def preprocess(self, images, **options):
            return super().preprocess([T.functional.hflip(image) for image in images], **options)

    with pytest.raises(AutoEvalError, match=r"Mirroring.*more than can be stored"):
        autoeval.log_reference(pipeline_with(Mirroring()), photos(SIZES * 8), [0, 1] * 12)


def test_a_model_that_takes_unscaled_pixels_gets_its_real_accuracy(store, cnn, digits):
    class Unscaled(support.Wrapped):
        def forward(self, x):
            return self.model(x / 255)

    found = support.evaluate(
        Unscaled(cnn, None),
        digits.new[0],
        reference=digits.reference,
        preprocess=T.PILToTensor(),
        **support.QUICK,
    )
    assert found["reference_accuracy"] == support.accuracy(cnn, *digits.reference)
