"""Folders, compressed files and NumPy files on disk."""

import lzma
import os
import re
import zipfile
import zlib
from pathlib import Path

import fsspec
import numpy as np

from mlflow_autoeval.errors import AutoEvalError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp",
                  ".ppm", ".pgm", ".avif", ".heic", ".heif")  # fmt: skip
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz")
MAX_ARCHIVE_BYTES = 8 * 2**30
_TOOL_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir")


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Files below a folder, as sorted relative paths, without what tools leave there."""
    found = []
    visited = set()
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
            if name.lower().endswith(suffixes) and not name.startswith(".")
        ]
    return sorted(found)


def read_npy(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, OSError, EOFError) as error:
        raise AutoEvalError(f"{path} is damaged, or holds pickled objects: {error}") from error


def read_npz(path: Path) -> dict[str, np.ndarray]:
    check_archive(path, "Use a .npy file or a folder of images, which are read lazily.")
    try:
        with np.load(path, allow_pickle=False) as stored:
            return dict(stored)
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise AutoEvalError(f"{path} is damaged, or holds pickled objects: {error}") from error


def check_archive(path: Path, remedy: str) -> None:
    """Refuse a zip archive, such as a .npz or .xlsx file, that is too large to unpack."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except (OSError, zipfile.BadZipFile) as error:
        raise AutoEvalError(f"{path} is damaged: {error}") from error
    _check_size(path, size, remedy)


def read_unpacked(path: Path) -> bytes:
    """A file's bytes, decompressed if its name says that it is compressed."""
    parts = []
    size = 0
    try:
        with fsspec.filesystem("file").open(str(path), compression="infer") as file:
            while part := file.read(2**24):
                parts.append(part)
                size += len(part)
                _check_size(path, size, "Split it, or use Parquet.")
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise AutoEvalError(f"{path} cannot be read: {error}") from error
    return b"".join(parts)


def natural_order(name: str) -> list[int | str]:
    """A key that sorts part-2 before part-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def _check_size(path: Path, size: int, remedy: str) -> None:
    if size > MAX_ARCHIVE_BYTES:
        raise AutoEvalError(
            f"{path} unpacks to more than the limit of {MAX_ARCHIVE_BYTES // 2**30} GiB. {remedy}"
        )


def _refuse(error: OSError) -> None:
    raise AutoEvalError(f"The folder {error.filename} cannot be read: {error.strerror}.") from error
