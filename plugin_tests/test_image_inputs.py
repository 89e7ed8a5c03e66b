"""Every way of holding the same images must give the same rows."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset
from torchvision import transforms
from torchvision.models import ResNet18_Weights
from torchvision.transforms import v2

from mlflow_autoeval import AutoEvalError
from mlflow_autoeval.data import files, spool
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.data.rows import content_order
from mlflow_autoeval.data.targets import split_labels
from mlflow_autoeval.modalities.registry import infer_format
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options
from plugin_tests.support import model_inputs, write_images

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 10, 3), np.uint8)
NCHW = IMAGES.transpose(0, 3, 1, 2)
FORMAT = infer_format(collect(IMAGES), Model(predict=len), Options())


def read(data, image_format=FORMAT):
    return image_format.as_bytes(image_format.read(collect(data)).batch())


def png(image):
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, "PNG")
    return encoded.getvalue()


def paths():
    return sorted(write_images("data/images", IMAGES).iterdir())


def saved(name, save, *args, **kwargs):
    save(name, *args, **kwargs)
    return name


def parquet(cells):
    Path("data").mkdir(exist_ok=True)
    return saved("data/rows.parquet", pd.DataFrame({"site": "a", "picture": cells}).to_parquet)


def hugging_face():
    import datasets

    return datasets.Dataset.from_dict(
        {"img": [Image.fromarray(i) for i in IMAGES], "label": range(6)}
    )


FORMS = {
    "NCHW": lambda: NCHW,
    "int64": lambda: IMAGES.astype(int),
    "uint16": lambda: IMAGES.astype(np.uint16) * 257,
    "floats": lambda: NCHW / 255,
    "tensor": lambda: torch.tensor(NCHW),
    "list of tensors": lambda: list(torch.tensor(NCHW) / 255),
    "Dataset": lambda: TensorDataset(torch.tensor(NCHW), torch.arange(6)),
    "DataLoader": lambda: DataLoader(
        TensorDataset(torch.tensor(NCHW), torch.arange(6)), batch_size=4
    ),
    "PIL": lambda: [Image.fromarray(image) for image in IMAGES],
    "folder": lambda: write_images("images", IMAGES),
    "paths": paths,
    "bytes": lambda: [png(image) for image in IMAGES],
    "npy": lambda: saved("x.npy", np.save, IMAGES),
    "npz": lambda: saved("x.npz", np.savez, x=IMAGES, y=np.arange(6)),
    "frame of arrays": lambda: pd.DataFrame(
        {"n": range(6), "image": list(IMAGES)}, index=[3, 3, 1, 0, 9, 2]
    ),
    "frame of PIL": lambda: pd.DataFrame(
        {"image": pd.Series([Image.fromarray(i) for i in IMAGES])}
    ),
    "parquet of relative paths": lambda: parquet([f"images/{path.name}" for path in paths()]),
    "parquet of bytes": lambda: parquet([png(image) for image in IMAGES]),
    "parquet of arrays": lambda: parquet(IMAGES.tolist()),
    "Hugging Face": hugging_face,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_pixels_as_batch_and_as_reference(form):
    data = FORMS[form]()
    np.testing.assert_array_equal(read(data), IMAGES)
    np.testing.assert_array_equal(
        read(data, infer_format(collect(data), Model(predict=len), Options())), IMAGES
    )


@pytest.mark.parametrize("form", ["Dataset", "DataLoader", "npz", "Hugging Face"])
def test_labelled_containers_need_no_targets(form):
    assert list(split_labels(collect(FORMS[form]()), None)[1]) == list(range(6))


def test_a_loaders_sampler_is_honoured():
    loader = DataLoader(TensorDataset(torch.tensor(NCHW)), sampler=SubsetRandomSampler([4]))
    np.testing.assert_array_equal(read(loader), IMAGES[[4]])


def test_files_of_every_mode_are_read_as_they_look():
    grey, colour = IMAGES[0, ..., 0], IMAGES[0] // 128 * 255
    Path("images").mkdir()
    picture, exif = Image.fromarray(colour), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(grey).save("images/1 grey.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save("images/2 deep.png")
    picture.convert("P").save("images/3 palette.gif")
    picture.convert("RGBA").save("images/4 alpha.PNG")
    picture.convert("CMYK").save("images/5 print.tif")
    picture.rotate(90, expand=True).save("images/6 手机.png", exif=exif)
    Image.new("RGB", (300, 170), (200, 200, 200)).save("images/7 größer.JPG")
    expected = [np.dstack([grey] * 3)] * 2 + [colour] * 4 + [np.full_like(colour, 200)]
    np.testing.assert_array_equal(read("images"), expected)
    np.testing.assert_array_equal(read(grey[None]), expected[:1])


def test_litter_is_neither_rows_nor_classes():
    folder = write_images("images", IMAGES, list("aaabbb"))
    write_images(folder / ".ipynb_checkpoints", IMAGES)
    (folder / "empty").mkdir()
    (folder / "a/loop").symlink_to(folder.absolute())
    for name in (".DS_Store", "a/._0000.jpg", "b/Thumbs.db", "README.md"):
        (folder / name).write_text("litter")
    assert list(split_labels(collect(folder), None)[1]) == list("aaabbb")


STATISTICS = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.1]}
TRANSFORMS = {
    "Compose": transforms.Compose(
        [
            transforms.Resize(21),
            transforms.CenterCrop(16),
            transforms.ToTensor(),
            transforms.Normalize(**STATISTICS),
        ]
    ),
    "v2": v2.Compose(
        [
            v2.Resize((9, 14), Image.Resampling.BICUBIC),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
        ]
    ),
    "preset": ResNet18_Weights.DEFAULT.transforms(),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_the_model_gets_what_torchvision_would_give_it(name):
    photos = [Image.fromarray(IMAGES[0]).resize(size) for size in [(50, 37), (31, 64), (300, 300)]]
    seen = model_inputs(photos, preprocess=TRANSFORMS[name])
    np.testing.assert_allclose(
        seen, [TRANSFORMS[name](photo).numpy() for photo in photos], atol=1e-5
    )


@pytest.mark.parametrize(
    ("preprocess", "message"),
    [
        (transforms.Compose([transforms.RandomHorizontalFlip()]), "RandomHorizontalFlip"),
        (
            transforms.Compose([transforms.CenterCrop(4), transforms.Resize(8)]),
            "Resize cannot be stored in that",
        ),
        ({"resise": 8}, "resise"),
        ({"mean": [123, 116, 103]}, "Divide it by 255"),
    ],
)
def test_preprocessing_that_cannot_be_stored_is_refused_by_name(preprocess, message):
    with pytest.raises(AutoEvalError, match=message):
        infer_format(collect(IMAGES), Model(predict=len), Options(preprocess=preprocess))


@pytest.mark.parametrize(
    ("reference", "batch", "message"),
    [
        (NCHW / 255, NCHW * 1.0, "another scale"),
        (NCHW * 1.0, NCHW / 255, "another scale"),
        (NCHW / 60 - 2, NCHW / 255, "another scale"),
        (NCHW / 255, NCHW / 60 - 2, "another scale"),
        (NCHW / 60 - 2, IMAGES, "raw pixels"),
        (NCHW / 255, NCHW[..., :6] / 255, "shape"),
        (NCHW / 255, np.where(NCHW == 7, np.nan, NCHW / 255), "NaN"),
        (IMAGES, IMAGES[:0], "empty"),
        (IMAGES, IMAGES[:, 0, :, 0], "no image"),
    ],
)
def test_data_unlike_the_reference_is_refused(reference, batch, message):
    with pytest.raises(AutoEvalError, match=message):
        read(batch, infer_format(collect(reference), Model(predict=len), Options()))


def test_an_unreadable_image_is_named():
    broken = paths()[3]
    broken.write_bytes(broken.read_bytes()[:60])
    with pytest.raises(AutoEvalError, match=r"0003\.png cannot be read"):
        read(broken.parent)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_oversized_images_and_archives_are_refused_before_they_are_unpacked(monkeypatch):
    import tracemalloc

    Image.new("1", (12_000, 12_000)).save("huge.png")
    with zipfile.ZipFile("huge.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(2**25))
    monkeypatch.setattr(files, "MAX_ARCHIVE_BYTES", 2**24)
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", lambda self: pytest.fail("decoded"))
    tracemalloc.start()
    for name in ("huge.png", "huge.npz"):
        with pytest.raises(AutoEvalError, match=f"{name}.*limit"):
            read(name)
    assert tracemalloc.get_traced_memory()[1] < 2**23
    tracemalloc.stop()


def test_pickled_arrays_are_never_loaded():
    np.save("objects.npy", np.array([{"a": 1}]), allow_pickle=True)
    with pytest.raises(AutoEvalError, match="pickled"):
        collect("objects.npy")


def test_large_outputs_move_to_disk_unchanged(monkeypatch):
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 500)
    growing = spool.Spool()
    for image in IMAGES:
        growing.append(image[None])
    whole = growing.finish()
    assert isinstance(whole, np.memmap)
    np.testing.assert_array_equal(whole, IMAGES)


def test_a_sample_is_fair_to_repeated_rows_and_ignores_their_order():
    rng = np.random.default_rng(0)
    keys = np.concatenate([np.zeros(3000, np.uint64), rng.integers(1, 2**63, 7000, np.uint64)])
    shuffled = rng.permutation(keys)
    np.testing.assert_array_equal(keys[content_order(keys)], shuffled[content_order(shuffled)])
    assert np.mean(keys[content_order(keys)[:1000]] == 0) == pytest.approx(0.3, abs=0.05)
