"""A folder of files, described by a JSON manifest with a format version and checksums."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.errors import AutoEvalError

FORMAT_VERSION = 2


def write_manifest(folder: Path, kind: str, content: dict[str, Any]) -> None:
    """Written last, so a folder with a manifest is whole."""
    files = {path.name: _checksum(path) for path in sorted(folder.iterdir())}
    manifest = {"format_version": FORMAT_VERSION, "files": files, **content}
    manifest["checksum"] = _own_checksum(manifest)
    (folder / f"{kind}.json").write_text(json.dumps(manifest, indent=1), encoding="utf-8")


@contextmanager
def opened_manifest(folder: Path, kind: str, name: str) -> Iterator[dict[str, Any]]:
    """The checked manifest. Whatever goes wrong in reading the folder is reported under `name`."""
    try:
        manifest = json.loads((folder / f"{kind}.json").read_text(encoding="utf-8"))
        if manifest["format_version"] > FORMAT_VERSION:
            raise AutoEvalError(
                f"The {kind} {name} has the newer format version {manifest['format_version']}; "
                f"this release reads up to {FORMAT_VERSION}. Upgrade mlflow-autoeval."
            )
        for file, checksum in manifest["files"].items():
            if (folder / file).resolve().parent != folder.resolve():
                raise ValueError(f"its file {file!r} lies outside its folder")
            if _checksum(folder / file) != checksum:
                raise ValueError(f"its file {file!r} has changed")
        if manifest.pop("checksum") != _own_checksum(manifest):
            raise ValueError(f"{kind}.json has changed")
        yield manifest
    except AutoEvalError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise AutoEvalError(
            f"The {kind} {name} is damaged ({type(error).__name__}: {error}). Log it again."
        ) from error


def listed_file(folder: Path, manifest: dict[str, Any], file: str) -> Path:
    """Only files that the manifest lists have been checked."""
    if file not in manifest["files"]:
        raise KeyError(file)
    return folder / file


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _own_checksum(manifest: dict[str, Any]) -> str:
    return short_digest([json.dumps(manifest, sort_keys=True)])
