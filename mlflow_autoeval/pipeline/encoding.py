"""The encoder that the options or a regressor name, ready to run, or else why there is none."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from mlflow_autoeval.data.rows import Rows
from mlflow_autoeval.errors import AutoEvalError, brief_reason, warn
from mlflow_autoeval.modalities.modality import Embed
from mlflow_autoeval.modalities.registry import modality_named
from mlflow_autoeval.models.encoder import Encoder, EncoderUnavailableError
from mlflow_autoeval.options import Options


@dataclass(frozen=True)
class Encoding:
    """`absence` says why there is no encoder, though one was wanted."""

    encoder: Encoder | None = None
    embed: Embed | None = None
    absence: str | None = None

    def warn_if_absent(self) -> None:
        if self.absence:
            warn(
                f"{self.absence.rstrip('.')}. dal goes on without its second opinion, so it errs "
                "more on data from a new source, and its intervals are wider. Set encoder to a "
                "folder that holds one, or to 'none'."
            )


def wanted_encoder(kind: str, options: Options) -> Encoder | None:
    default = modality_named(kind).default_encoder
    if options.encoder in ("auto", "none"):
        return default if options.encoder == "auto" else None
    if default is None:
        raise AutoEvalError(f"encoder does not apply to {kind} data. Leave it out.")
    return Encoder.named(options.encoder)


def open_encoder(wanted: Encoder | None, rows: Rows, options: Options) -> Encoding:
    if wanted is None:
        return Encoding()
    try:
        encoder, folder = wanted.located()
    except EncoderUnavailableError as error:
        return Encoding(absence=f"The encoder {wanted.name} cannot be had: {error}")
    try:
        return Encoding(encoder, _loaded(encoder, folder, rows.format.kind, options.device))
    except (OSError, ValueError) as error:
        reason = brief_reason(error)
        raise AutoEvalError(
            f"The encoder {wanted.name} cannot be used: {reason}. Name another, or 'none'."
        ) from error


@lru_cache(maxsize=2)
def _loaded(encoder: Encoder, folder: Path, kind: str, device: str | None) -> Embed:
    from mlflow_autoeval.models.pytorch.devices import best_device

    return modality_named(kind).embedder(folder, best_device(device))
