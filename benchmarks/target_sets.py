"""The labelled sets that estimates are judged on."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from sklearn.datasets import load_digits

from benchmarks.corruptions import CORRUPTIONS, SEVERITIES, corrupted
from benchmarks.suites import CONFIRMATION_SETS, Labelled, Suite, part, read_photos

POOLED_KINDS = ("natural", "corrupted", "skewed")
UNMATCHED_CORRUPTIONS = (
    "impulse_noise", "glass_blur", "motion_blur", "zoom_blur", "snow", "spatter",
    "elastic_transform", "jpeg_compression",
)  # fmt: skip
# ImageNet indices of airplane, automobile, bird, cat, deer, dog, frog, horse, ship and truck.
_CIFAR_IN_IMAGENET = (
    [404, 895], [436, 468, 511, 609, 627, 656, 751, 817], [*range(7, 25), *range(80, 101)],
    range(281, 286), [351, 352, 353], range(151, 269, 3), [30, 31, 32], [339],
    [403, 510, 554, 625, 628, 724, 814], [555, 569, 675, 717, 864, 867],
)  # fmt: skip


@dataclass(frozen=True)
class TargetSet:
    """`kind` is one of POOLED_KINDS, "healthy" (clean, any class mix) or "extra" (our own)."""

    name: str
    kind: str
    load: Callable[[], Labelled]


def target_sets(suite: Suite, data: Path, cache: Path, *, confirm: bool) -> Iterator[TargetSet]:
    for name, labelled in {"clean": suite.clean, **suite.natural}.items():
        if confirm or name not in CONFIRMATION_SETS:
            natural = TargetSet(name, "natural", partial(part, labelled, slice(None)))
            yield natural
            yield from (_skewed(natural, draw) for draw in range(3))
    images, labels = part(suite.clean, slice(1000))

    def load_corrupted(kind: str, severity: int) -> Labelled:
        return corrupted(images, kind, severity, cache / "corrupted" / suite.name), labels

    for kind in CORRUPTIONS:
        for severity in SEVERITIES:
            load = partial(load_corrupted, kind, severity)
            damaged = TargetSet(f"{kind}-{severity}", "corrupted", load)
            yield from [damaged, _skewed(damaged, 0)] if severity == 1 else [damaged]
    for draw in range(30):
        yield TargetSet(f"healthy-{draw}", "healthy", partial(_healthy, suite.clean, draw))
    yield from _extra_sets(suite, data)


def _weighted_rows(labels: np.ndarray, size: int, alpha: float, seed: str) -> np.ndarray:
    rng = np.random.default_rng([0, zlib.crc32(seed.encode())])
    weights = rng.dirichlet(np.full(labels.max() + 1, alpha))[labels] + 1e-12
    return rng.choice(len(labels), size, replace=False, p=weights / weights.sum())


def skewed_rows(labels: np.ndarray, seed: str) -> np.ndarray:
    return _weighted_rows(labels, min(len(labels) // 4, 300), 0.5, seed)


def _skewed(source: TargetSet, draw: int) -> TargetSet:
    name = f"{source.name}.skew{draw}"

    def load() -> Labelled:
        labelled = source.load()
        return part(labelled, skewed_rows(labelled[1], name))

    return TargetSet(name, "skewed", load)


def _healthy(clean: Labelled, draw: int) -> Labelled:
    """Ten one-class batches, then ten skewed and ten balanced, of 500 rows or half the pool."""
    if draw < 10:
        return part(clean, np.flatnonzero(clean[1] == draw))
    size = min(500, len(clean[1]) // 2)
    return part(clean, _weighted_rows(clean[1], size, 0.3 if draw < 20 else 100, str(draw)))


def _extra_sets(suite: Suite, data: Path) -> Iterator[TargetSet]:
    """Shifts beyond the fixed suites, several of which take a model close to chance."""

    def edited(labelled: Labelled, edit: Callable[[Image.Image], Image.Image]) -> Labelled:
        images = [edit(Image.fromarray(image)).convert("RGB") for image in labelled[0][:500]]
        return np.stack(images), labelled[1][:500]

    edits = {
        "sketch": lambda image: image.convert("L").filter(ImageFilter.CONTOUR),
        "embossed": lambda image: image.filter(ImageFilter.EMBOSS),
        "dithered": lambda image: image.convert("1"),
        "equalised": ImageOps.equalize,
        "median": lambda image: image.filter(ImageFilter.MedianFilter(5)),
    }
    for name, edit in edits.items():
        yield TargetSet(name, "extra", partial(edited, suite.clean, edit))
    if suite.name == "digits":
        digits = load_digits()
        optical = (digits.images * 255 / 16).astype(np.uint8), digits.target
        enlarge = partial(Image.Image.resize, size=(32, 32), resample=Image.Resampling.BICUBIC)
        yield TargetSet("optdigits", "extra", partial(edited, optical, enlarge))
        usps = suite.natural["usps_test"]
        yield TargetSet("usps-on-white", "extra", partial(edited, usps, ImageOps.invert))
    if suite.name == "cifar":
        yield TargetSet("imagenet-as-cifar", "extra", partial(_imagenet_as_cifar, data))


def _imagenet_as_cifar(data: Path) -> Labelled:
    images = read_photos(data / "photos/imagenet_samples/sample", 32)[0]
    pairs = [(row, label) for label, rows in enumerate(_CIFAR_IN_IMAGENET) for row in rows]
    rows, labels = np.array(pairs).T
    return images[rows], labels
