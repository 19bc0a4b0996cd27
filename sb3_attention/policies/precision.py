"""Training in bfloat16."""

from collections.abc import Iterator
from typing import Any

import torch as th
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, MlpExtractor
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn import FocusLayers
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
        for module in set(_bodies(policy)):
            region = _Autocast()
            module.register_forward_pre_hook(region.enter)
            module.register_forward_hook(region.leave, always_call=True)


def _bodies(module: nn.Module) -> Iterator[nn.Module]:
    if isinstance(module, BaseFeaturesExtractor | FocusLayers | MlpExtractor):
        parts = module.children() if isinstance(module, MlpExtractor) else [module]
        yield from (part for part in parts if next(part.parameters(), None) is not None)
    else:
        for child in module.children():
            yield from _bodies(child)


class _Autocast:
    """A pair of hooks. They reach modules that SB3 or the user made, and leave every layer's name as it is."""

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
