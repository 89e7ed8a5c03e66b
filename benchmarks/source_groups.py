"""Groups of sources that share their classes, for the suite of new sources."""

import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.suites import Labelled, part, read_npz, read_photos

IMAGE_GROUPS = (
    "aerial_landcover", "aerial_scenes", "blood_cells", "traffic_signs", "office", "digits",
    "cifar",
)  # fmt: skip
TEXT_GROUPS = ("amazon_reviews", "news_topics", "spam", "sentiment")
SIDE = 64
_MOST_ROWS = 2000
_FEWEST_ROWS_TO_TRAIN = 900
_FILES = {
    "digits": ("mnist_test", "usps_test", "mnistm", "chars74k_fonts"),
    "cifar": ("test", "stl10", "tinyimagenet_7class"),
    "sentiment": (
        "sst2_test", "amazon_sentences", "imdb_reviews", "imdb_sentences", "yelp_sentences",
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Source:
    """Its rows are shuffled."""

    group: str
    name: str
    rows: Labelled

    @property
    def can_train(self) -> bool:
        return len(self.rows[1]) >= _FEWEST_ROWS_TO_TRAIN

    def cut(self) -> list[np.ndarray]:
        """The numbers of its training, reference and clean rows."""
        count = len(self.rows[1])
        return np.split(np.arange(count), [int(0.4 * count), int(0.8 * count)])


def held_out_together(group: str) -> str:
    """The two aerial groups share a source."""
    return "aerial" if group.startswith("aerial") else group


@cache
def sources_of(group: str, data: Path) -> list[Source]:
    sources = []
    for name, rows in _read(group, data).items():
        order = np.random.default_rng(0).permutation(len(rows[1]))[:_MOST_ROWS]
        sources.append(Source(group, name, part(rows, order)))
    return sources


def _read(group: str, data: Path) -> dict[str, Labelled]:
    if group == "office":
        folders = sorted((data / "photos/office_caltech10").iterdir())
        return {folder.name: read_photos(folder, SIDE) for folder in folders}
    if group == "digits":
        found = {name: read_npz(data / f"digits/{name}.npz") for name in _FILES[group]}
        return {name: (_as_rgb(map(Image.fromarray, x), 32), y) for name, (x, y) in found.items()}
    if group == "cifar":
        return {name: read_npz(data / f"cifar10/{name}.npz") for name in _FILES[group]}
    if group == "sentiment":
        return {name: _read_parquet(data / f"text/{name}.parquet") for name in _FILES[group]}
    files = sorted((data / "sources" / group).glob("*.parquet"))
    return {file.stem: _read_parquet(file) for file in files}


def _read_parquet(file: Path) -> Labelled:
    frame = pd.read_parquet(file)
    labels = np.unique(frame.label, return_inverse=True)[1]
    if "text" in frame:
        return frame.text.to_numpy(object), labels
    return _as_rgb((Image.open(io.BytesIO(image)) for image in frame.image), SIDE), labels


def _as_rgb(images: object, side: int) -> np.ndarray:
    bilinear = Image.Resampling.BILINEAR
    return np.stack([image.convert("RGB").resize((side, side), bilinear) for image in images])
