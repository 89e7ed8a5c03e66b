"""A pretrained network that describes rows without the model: found, pinned and loaded as data."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.errors import AutoEvalError, brief_reason

_WEIGHTS = "model*.safetensors"
_FILES = [
    _WEIGHTS, "model.safetensors.index.json", "config.json", "preprocessor_config.json",
    "tokenizer*.json", "special_tokens_map.json", "vocab.*", "merges.txt", "s*piece*.model",
]  # fmt: skip
_HUB_SECONDS = 3


class EncoderUnavailableError(Exception):
    """It cannot be had on this machine now. Work goes on without it."""


@dataclass(frozen=True)
class Encoder:
    """A name on Hugging Face with a commit, or a folder with a digest of its weights."""

    name: str
    revision: str | None = None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @classmethod
    def named(cls, name: str) -> "Encoder":
        """From the option: a folder, a name, or "name@revision"."""
        folder = Path(name).expanduser()
        if folder.is_dir():
            if not any(folder.glob(_WEIGHTS)) or not (folder / "config.json").is_file():
                raise AutoEvalError(
                    f"The encoder folder {name} needs config.json and model.safetensors, as "
                    "save_pretrained writes them. Pickled weights are never loaded."
                )
            return cls(str(folder.resolve()))
        if folder.is_absolute() or name.startswith("."):
            raise AutoEvalError(f"The encoder {name} is no folder.")
        repository, _, revision = name.partition("@")
        return cls(repository, revision or None)

    def located(self) -> tuple["Encoder", Path]:
        """With its revision filled in, and the folder of its files."""
        if Path(self.name).is_absolute():
            folder = Path(self.name)
            revision = _digest(folder)
            if self.revision not in (None, revision):
                raise EncoderUnavailableError("its folder is gone, or holds other weights")
            return Encoder(self.name, revision), folder
        try:
            folder = _snapshot(self, local=True)
        except (OSError, ValueError):
            if failure := _download(self):
                raise EncoderUnavailableError(failure) from None
            folder = _snapshot(self, local=True)
        return Encoder(self.name, folder.name), folder  # a snapshot is named after its commit


def load_network(folder: Path, device: Any) -> Any:
    import torch
    from transformers import AutoModel

    from mlflow_autoeval.models.pytorch.devices import has_fast_bfloat16

    network = AutoModel.from_pretrained(
        folder,
        use_safetensors=True,
        trust_remote_code=False,
        local_files_only=True,
        dtype=torch.bfloat16 if has_fast_bfloat16(device) else torch.float32,
    )
    return network.to(device).eval()


def _snapshot(encoder: Encoder, *, local: bool) -> Path:
    from huggingface_hub import snapshot_download

    found = snapshot_download(
        encoder.name, revision=encoder.revision, allow_patterns=_FILES, local_files_only=local
    )
    if not any(Path(found).glob(_WEIGHTS)):
        raise FileNotFoundError("it has no weights in safetensors")
    return Path(found)


@cache
def _download(encoder: Encoder) -> str | None:
    """Why it failed, if it did. A process tries once, and so waits for a silent hub only once."""
    from huggingface_hub import model_info

    try:
        model_info(encoder.name, timeout=_HUB_SECONDS)  # a download would wait, and retry
        _snapshot(encoder, local=False)
    except Exception as error:  # their kinds change with the HTTP library that the hub's uses
        return brief_reason(error)
    return None


def _digest(folder: Path) -> str:
    files = sorted(folder.glob(_WEIGHTS))
    return short_digest(_file_digest(file, file.stat().st_mtime_ns) for file in files)


@cache
def _file_digest(file: Path, modified: int) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
