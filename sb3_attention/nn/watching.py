"""Fast paths skip or fuse layers, so they may run only while nothing depends on those layers being called."""

import torch as th
from torch import nn


def is_watched(*modules: nn.Module) -> bool:
    """Whether any of them has a hook. Pruning adds one. torch's own transformer layer asks the same."""
    hooks = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    return any(getattr(module, name) for module in modules for name in hooks) or any(
        getattr(nn.modules.module, f"_global{name}") for name in hooks
    )


def is_plain(layer: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether calling ``layer`` would run the ``forward`` of ``kind`` and nothing else."""
    return type(layer) is kind and "forward" not in vars(layer) and not is_watched(layer)


def is_transformed() -> bool:
    """Whether ``torch.jit.trace`` or ``torch.func`` is at work. Neither can follow a custom autograd function."""
    return not th.compiler.is_compiling() and (th.jit.is_tracing() or th._C._are_functorch_transforms_active())
