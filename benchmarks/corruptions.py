"""Corrupted copies of a clean pool, made by a package that the product never calls."""

from pathlib import Path

import numpy as np

from benchmarks.cache import cached_arrays

CORRUPTIONS = (
    "gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise", "gaussian_blur",
    "defocus_blur", "glass_blur", "motion_blur", "zoom_blur", "snow", "frost", "fog", "spatter",
    "brightness", "contrast", "saturate", "elastic_transform", "pixelate", "jpeg_compression",
)  # fmt: skip
SEVERITIES = (1, 3)
_OWN_GENERATOR = ("impulse_noise", "glass_blur")


def corrupted(images: np.ndarray, kind: str, severity: int, folder: Path) -> np.ndarray:
    def compute() -> dict[str, np.ndarray]:
        from imagecorruptions import corrupt

        np.random.seed(0)  # noqa: NPY002 - most kinds draw from the global generator
        copies = [
            corrupt(image, severity, kind, **({"seed": row} if kind in _OWN_GENERATOR else {}))
            for row, image in enumerate(images)
        ]
        return {"x": np.stack(copies)}

    return cached_arrays(folder / f"{kind}-{severity}.npz", compute)["x"]
