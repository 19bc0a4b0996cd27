"""The block in Figure 1 of Manchin, Abbasnejad and van den Hengel 2019, arXiv:1904.03367."""

from typing import Any

import torch as th
from torch import nn
from torch.nn import functional as F

from sb3_attention.nn.watching import is_transformed
from sb3_attention.nn.weights import AttentionWeights


class SelfAttention2d(nn.Module):
    """
    Self-attention between the N positions of a map ``x``::

        weights = softmax over keys of F1(x) F2(x)^T      [N, N]
        out     = x + gain * Y(weights G1(x))

    :param channels: The map's channels.
    :param inner_channels: The width of F1, F2 and G1. The default is half of ``channels``.
    :param scale: A factor on the logits. The paper draws none.
    :param gain: A factor on Y's output.
    :param residual: Whether ``x`` is added to the output.
    :param zero_init: Start Y at zero, so that the block starts as the identity.
    """

    def __init__(
        self,
        channels: int,
        inner_channels: int | None = None,
        scale: float = 1.0,
        gain: float = 1.0,
        residual: bool = True,
        zero_init: bool = False,
    ) -> None:
        super().__init__()
        inner = max(channels // 2, 1) if inner_channels is None else inner_channels
        if inner < 1:
            raise ValueError(f"inner_channels must be at least 1, not {inner}.")
        if zero_init and not residual:
            raise ValueError("zero_init needs a residual block: a pure one would pass on nothing. Use 'san' or 'sadn'.")
        self.scale, self.gain, self.residual = scale, gain, residual
        self.f1 = nn.Conv2d(channels, inner, 1)
        # A bias on the keys adds the same number to a whole row, which the softmax cancels.
        self.f2 = nn.Conv2d(channels, inner, 1, bias=False)
        self.g1 = nn.Conv2d(channels, inner, 1)
        self.y = _ZeroPointwise(inner, channels) if zero_init else nn.Conv2d(inner, channels, 1)
        self._add_marker()

    def _add_marker(self) -> None:
        self.attend = AttentionWeights("positions", per="position", name="{}")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # `q_net.save` and `actor.save` pickle whole modules, and the first release's have no marker.
        if "attend" not in self._modules:
            self._add_marker()

    def forward(self, x: th.Tensor) -> th.Tensor:
        """[B, C, H, W] -> [B, C, H, W]. The [N, N] weights are formed only while something watches them."""
        query, key, content = (layer(x).flatten(2).mT.contiguous() for layer in (self.f1, self.f2, self.g1))
        if self.attend.watched or is_transformed():
            attended = self.attend(_weights(query, key, self.scale)) @ content
        else:
            attended = _attend(query, key, content, self.scale)
        y = self.y(attended.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2))
        return th.add(x, y, alpha=self.gain) if self.residual else self.gain * y


class _ZeroPointwise(nn.Module):
    """A 1x1 convolution's parameters, at zero. Not a ``Conv2d``, because initialisers overwrite those."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(th.zeros(out_channels, in_channels, 1, 1))
        self.bias = nn.Parameter(th.zeros(out_channels))

    def forward(self, x: th.Tensor) -> th.Tensor:
        return F.conv2d(x, self.weight, self.bias)


def _weights(query: th.Tensor, key: th.Tensor, scale: float) -> th.Tensor:
    return th.softmax(scale * query @ key.mT, dim=-1)


def _attend(query: th.Tensor, key: th.Tensor, content: th.Tensor, scale: float) -> th.Tensor:
    """softmax(scale * query key^T) content, in torch's fused kernel."""
    if query.is_cpu and th.is_autocast_enabled("cpu"):
        # On a CPU the kernel takes twice as long in bfloat16.
        with th.autocast("cpu", enabled=False):
            return _attend(query.float(), key.float(), content.float(), scale)
    # The kernel needs an axis for heads, and divides by sqrt(width) unless it is given a scale.
    fused = F.scaled_dot_product_attention(query[:, None], key[:, None], content[:, None], scale=scale).squeeze(1)
    if not fused.requires_grad or th.compiler.is_compiling():
        return fused
    return _TwiceDifferentiable.apply(fused, query, key, content, scale)


class _TwiceDifferentiable(th.autograd.Function):
    """The fused kernel has no second derivative, which TRPO needs. Under ``create_graph``, differentiate the plain form."""

    @staticmethod
    def forward(ctx: Any, fused: th.Tensor, query: th.Tensor, key: th.Tensor, content: th.Tensor, scale: float) -> th.Tensor:
        ctx.save_for_backward(query, key, content)
        ctx.scale = scale
        return fused.view_as(fused)

    @staticmethod
    def backward(ctx: Any, gradient: th.Tensor) -> tuple[th.Tensor | None, ...]:
        if not th.is_grad_enabled():
            return gradient, None, None, None, None
        query, key, content = ctx.saved_tensors
        plain = _weights(query, key, ctx.scale) @ content
        return None, *th.autograd.grad(plain, (query, key, content), gradient, create_graph=True), None
