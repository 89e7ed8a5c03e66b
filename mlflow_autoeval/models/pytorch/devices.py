"""Where torch runs, and what that device is good at."""

from typing import Any

import torch

from mlflow_autoeval.errors import AutoEvalError


def best_device(name: str | None) -> torch.device:
    present = torch.accelerator.current_accelerator(check_available=True)
    try:
        device = torch.device(name or present or "cpu")
    except RuntimeError as error:
        raise AutoEvalError(f"device {name!r} is no torch device: {error}") from error
    if device.type != "cpu" and (present is None or present.type != device.type):
        raise AutoEvalError(f"device {name!r} is not present here. Use 'cpu', or leave it out.")
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cpu":
        capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
