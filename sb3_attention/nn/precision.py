"""Computing in bfloat16 while training."""

from collections.abc import Callable
from typing import Any

import torch as th
from torch import nn


def in_bfloat16(forward: Callable[[Any], th.Tensor], x: th.Tensor) -> th.Tensor:
    """``forward(x)`` under autocast. What follows gets float32."""
    with th.autocast(x.device.type, th.bfloat16):
        return forward(x).float()


class Bfloat16Sequential(nn.Sequential):
    """Runs under autocast in training mode."""

    def forward(self, input: th.Tensor) -> th.Tensor:
        return in_bfloat16(super().forward, input) if self.training else super().forward(input)
