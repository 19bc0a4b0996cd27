"""Settings of torch that hold for the length of a block."""

import contextlib
from collections.abc import Iterator

import torch as th
from torch import nn
from torch.distributions import Distribution


@contextlib.contextmanager
def evaluating(policy: nn.Module) -> Iterator[None]:
    """Evaluation mode, after which every module gets its own mode back."""
    modes = [(module, module.training) for module in policy.modules()]
    try:
        for module, _ in modes:
            module.training = False
        yield
    finally:
        for module, mode in modes:
            module.training = mode


@contextlib.contextmanager
def without_validation() -> Iterator[None]:
    """Each of torch's checks of a distribution reads a value back, which neither a CUDA graph nor an export can do."""
    before = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(before)


@contextlib.contextmanager
def unfused_transformers() -> Iterator[None]:
    """In evaluation mode, torch's transformers skip their attention modules and turn padded batches into nested ones."""
    before = th.backends.mha.get_fastpath_enabled()
    th.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        th.backends.mha.set_fastpath_enabled(before)


@contextlib.contextmanager
def without_cudnn() -> Iterator[None]:
    """Its TF32 rounding can exceed a perturbation's effect, and its LSTM has no backward pass in evaluation mode."""
    # `cudnn.flags` would raise if the caller has set `fp32_precision`.
    before, th.backends.cudnn.enabled = th.backends.cudnn.enabled, False
    try:
        yield
    finally:
        th.backends.cudnn.enabled = before
