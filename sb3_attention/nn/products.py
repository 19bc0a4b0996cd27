"""Large matrix products, through oneDNN on the processors where torch's usual library is slow."""

from typing import Any

import torch as th
from torch import nn
from torch.nn import functional as F

from sb3_attention.hardware import cpu_prefers_onednn
from sb3_attention.nn.watching import is_transformed

# oneDNN rearranges the weights for every call, which an acting step's few rows do not repay.
MIN_ROWS = 64
MIN_WEIGHTS = 1_000_000


def linear(x: th.Tensor, weight: th.Tensor, bias: th.Tensor | None) -> th.Tensor:
    """``F.linear``. The choice of kernel rests on the processor and the shapes, not on a timing, so a seeded run repeats."""
    if th.compiler.is_compiling() or is_transformed() or not (x.is_cpu and cpu_prefers_onednn()):
        return F.linear(x, weight, bias)
    is_large = x.ndim == 2 and len(x) >= MIN_ROWS and weight.numel() >= MIN_WEIGHTS
    is_float32 = x.dtype == weight.dtype == th.float32 and not th.is_autocast_enabled("cpu")
    # The operator is private: torch's own compiler emits it.
    if not (is_large and is_float32 and th.backends.mkldnn.enabled and hasattr(th.ops.mkldnn, "_linear_pointwise")):
        return F.linear(x, weight, bias)
    product = _Product.apply(x, weight)
    return product if bias is None else product + bias


class _Product(th.autograd.Function):
    """``a @ b.T``. Its gradients are such products too, so TRPO can differentiate them again."""

    @staticmethod
    def forward(ctx: Any, a: th.Tensor, b: th.Tensor) -> th.Tensor:
        ctx.save_for_backward(a, b)
        return th.ops.mkldnn._linear_pointwise(a.contiguous(), b, None, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: th.Tensor) -> tuple[th.Tensor | None, ...]:
        (a, b), (for_a, for_b) = ctx.saved_tensors, ctx.needs_input_grad
        return _Product.apply(gradient, b.T) if for_a else None, _Product.apply(gradient.T, a.T) if for_b else None


class LargeLinear(nn.Linear):
    """``nn.Linear`` for a layer that reads a whole convolutional map."""

    def forward(self, input: th.Tensor) -> th.Tensor:
        return linear(input, self.weight, self.bias)


def linear_layer(n_in: int, n_out: int) -> nn.Linear:
    """torch's own class wherever ours cannot gain, since some tools, such as dynamic quantisation, know no subclass."""
    return (LargeLinear if n_in * n_out >= MIN_WEIGHTS and cpu_prefers_onednn() else nn.Linear)(n_in, n_out)
