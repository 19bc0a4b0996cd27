"""What this machine does quickly, and its description for a measurement or a run."""

import ctypes
import functools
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


@functools.cache
def cpu_prefers_onednn() -> bool:
    """
    Whether it is AMD's Zen 5 or later, the first of theirs with this instruction.

    torch sends float32 products to MKL, which runs at a third of oneDNN's speed there. On Zen 3 the two are level.
    """
    capabilities = _capabilities()
    return "AMD" in capabilities.get("cpu_name", "") and bool(capabilities.get("avx512_vp2intersect"))


def keep_freed_memory() -> None:
    """
    Have this process keep up to 512 MB of freed memory for its next use. ``--policy`` calls it.

    glibc otherwise returns a gradient step's arrays to the system, and the next step pays a page fault for every 4 kB.
    It does nothing without glibc, or if you have tuned glibc yourself with ``MALLOC_TRIM_THRESHOLD_`` or ``MALLOC_MMAP_*``.
    """
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith(("MALLOC_TRIM", "MALLOC_MMAP")) for name in os.environ):
        m_trim_threshold, m_mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(m_trim_threshold, 512 << 20)
        # The most that glibc allows. Larger arrays, such as a replay buffer, stay mappings of their own.
        libc.mallopt(m_mmap_threshold, 32 << 20)


def describe_machine(device: th.device) -> dict[str, Any]:
    return {
        "cpu": _capabilities().get("cpu_name") or platform.machine(),
        "cores": os.cpu_count(),
        "threads": th.get_num_threads(),
        "cpu_bf16": cpu_has_bf16(),
        "device": th.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
    }
