"""Folders of images and NumPy files on disk."""

import os
import zipfile
from pathlib import Path

import numpy as np

from mlflow_autoeval.errors import AutoEvalError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp",
                  ".ppm", ".pgm", ".avif", ".heic", ".heif")  # fmt: skip
MAX_ARCHIVE_BYTES = 8 * 2**30
_TOOL_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir")


def list_images(folder: Path) -> list[str]:
    """Image files below a folder, as sorted relative paths, without what tools leave there."""
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_refuse):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f not in _TOOL_FOLDERS)
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        found += [
            prefix + name
            for name in names
            if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")
        ]
    return sorted(found)


def read_npy(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, OSError, EOFError) as error:
        raise AutoEvalError(f"{path} is damaged, or holds pickled objects: {error}") from error


def read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_ARCHIVE_BYTES:
            with np.load(path, allow_pickle=False) as stored:
                return dict(stored)
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise AutoEvalError(f"{path} is damaged, or holds pickled objects: {error}") from error
    raise AutoEvalError(
        f"{path} unpacks to {size / 2**30:.1f} GiB; the limit is {MAX_ARCHIVE_BYTES // 2**30} GiB. "
        "Use a .npy file or a folder of images, which are read lazily."
    )


def _refuse(error: OSError) -> None:
    raise AutoEvalError(f"The folder {error.filename} cannot be read: {error.strerror}.") from error
