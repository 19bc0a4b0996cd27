"""The machine and the library versions that a measurement or a run comes from."""

import os
import platform
from importlib.metadata import version
from typing import Any

import torch as th

_PACKAGES = ("sb3-attention", "stable-baselines3", "sb3-contrib", "rl-zoo3", "torch", "gymnasium", "ale-py", "numpy")


def _capabilities() -> dict[str, Any]:
    if hasattr(th.cpu, "get_capabilities"):
        return dict(th.cpu.get_capabilities())
    # Older releases of torch answer only in private. Every CPU with AMX has this too.
    return {"avx512_bf16": th.cpu._is_avx512_bf16_supported()}


def cpu_has_bf16() -> bool:
    """Whether the CPU multiplies bfloat16 natively. Emulating it is slower than float32."""
    capabilities = _capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def describe_machine(device: th.device) -> dict[str, Any]:
    return {
        "cpu": _capabilities().get("cpu_name") or platform.machine(),
        "cores": os.cpu_count(),
        "threads": th.get_num_threads(),
        "cpu_bf16": cpu_has_bf16(),
        "device": th.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
    }
