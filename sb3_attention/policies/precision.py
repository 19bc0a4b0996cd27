"""Which parts of a policy train in bfloat16."""

from typing import Any

import torch as th
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, MlpExtractor
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn.precision import Bfloat16Sequential
from sb3_attention.nn.rows import RowLayers
from sb3_attention.policies.torsos.cnn import TunedCNN, TunedCombinedExtractor
from sb3_attention.registry import PRECISIONS


def set_precision(policy: nn.Module, precision: str) -> None:
    """
    With ``"bf16"``, run the extractors and the hidden layers under autocast during updates.

    Parameters, output layers and distributions stay in float32. So does acting, which SB3 does in
    evaluation mode: its small batches gain nothing, and the model then plays the same on any machine.
    """
    if precision not in PRECISIONS:
        raise InputError(f"precision must be 'fp32' or 'bf16', not {precision!r}.")
    if precision == "bf16":
        _lower(policy, set())


def _lower(parent: nn.Module, done: set[nn.Module]) -> None:
    for name, module in parent.named_children():
        if module in done or next(module.parameters(), None) is None:
            continue
        done.add(module)
        is_ours = type(module).forward.__module__.startswith("sb3_attention.") or type(module) is TunedCombinedExtractor
        if isinstance(module, RowLayers) or (is_ours and isinstance(module, TunedCNN)):
            module.uses_bf16 = True
        elif isinstance(parent, MlpExtractor) and isinstance(module, nn.Sequential):
            setattr(parent, name, Bfloat16Sequential(*module.children()))
        elif isinstance(module, BaseFeaturesExtractor) and not is_ours:
            region = _Autocast()
            module.register_forward_pre_hook(region.enter)
            module.register_forward_hook(region.leave, always_call=True)
        else:
            _lower(module, done)


class _Autocast:
    """Hooks for someone else's extractor: its ``forward`` is not ours, and a wrapper would rename its layers."""

    def __init__(self) -> None:
        self.open: list[th.autocast] = []

    def enter(self, module: nn.Module, _inputs: Any) -> None:
        if module.training:
            self.open.append(th.autocast(next(module.parameters()).device.type, th.bfloat16))
            self.open[-1].__enter__()

    def leave(self, _module: nn.Module, _inputs: Any, output: th.Tensor | None) -> th.Tensor | None:
        if not self.open:
            return output
        self.open.pop().__exit__(None, None, None)
        return None if output is None else output.float()
