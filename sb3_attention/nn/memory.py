"""
A transformer over the episode so far. For step ``i`` with features ``x_i``, and each head of width ``d``::

    t_i   = Linear(x_i), plus a learned vector on an episode's first step
    w_ik  = softmax over the ages k < window of  Q(z_i) . K(z_(i-k)) / sqrt(d) + bias_k,   where z = LayerNorm(t)
    t_i  += Linear([sum_k w_ik V(z_(i-k)),  -log sum_k w_ik^2])
    t_i  += MLP(t_i)

A softmax averages, and so cannot count. The second input is the logarithm of how many steps the weights are spread over.

Axes: B sequences of T new steps, H heads, W the width. With the remembered steps, a sequence has K = window - 1 + T.
"""

import math

import torch as th
from torch import nn
from torch.nn import functional as F

from sb3_attention.nn.weights import AttentionWeights

State = tuple[th.Tensor, th.Tensor]
# The table of biases is multiplied by this, so that it can move at PPO's learning rates.
BIAS_GAIN = 10.0
# A longer sequence goes through in pieces, so that memory does not grow with the square of its length.
MAX_PIECE = 256
# A remembered step's flag. It is zero for the places before the episode's start.
_STEP, _FIRST_STEP = 1.0, 2.0


class MemoryLayer(nn.Module):
    """The last three equations."""

    def __init__(self, window: int, width: int, n_heads: int) -> None:
        super().__init__()
        self.norm, self.query, self.output = nn.LayerNorm(width), nn.Linear(width, width), nn.Linear(width + n_heads, width)
        # K and V, as [H, d, W]. They are linear, so they are applied once for each query, and not to every remembered step.
        self.key, self.content = (
            nn.Parameter((2 * th.rand(n_heads, width // n_heads, width) - 1) / math.sqrt(width)) for _ in "KV"
        )
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        # Half of the heads start by preferring recent steps, each less than the last, and the others start even.
        slopes = th.tensor([8.0**-head if head < n_heads // 2 else 0.0 for head in range(n_heads)])
        self.age_bias = nn.Parameter(-slopes[:, None] * th.arange(window) / BIAS_GAIN)

    def forward(self, tokens: th.Tensor, present: th.Tensor, attend: AttentionWeights) -> th.Tensor:
        """
        [B, K, W] -> [B, T, W]

        :param present: [B, T, 1, window]: the ages that lie within the episode.
        """
        n_new, window, (n_heads, head_width, _) = present.shape[1], present.shape[3], self.key.shape
        z = self.norm(tokens)
        queries = self.query(z[:, -n_new:]).unflatten(2, (n_heads, -1)) / math.sqrt(head_width)
        pairs = (th.einsum("bthd,hdw->bhtw", queries, self.key).flatten(1, 2) @ z.mT).unflatten(1, (n_heads, -1))
        logits = _by_age(pairs, window).transpose(1, 2) + BIAS_GAIN * self.age_bias
        weights = logits.masked_fill(~present, -math.inf).softmax(dim=3)
        weights = attend(weights.flatten(0, 1), present.flatten(0, 1)).view_as(weights)
        mixed = (_by_step(weights.transpose(1, 2)).flatten(1, 2) @ z).unflatten(1, (n_heads, -1))
        gathered = th.einsum("bhtw,hdw->bthd", mixed, self.content).flatten(2)
        new = tokens[:, -n_new:] + self.output(th.cat([gathered, -weights.square().sum(dim=3).log()], dim=2))
        return new + self.mlp(new)


def _by_age(pairs: th.Tensor, window: int) -> th.Tensor:
    """[..., T, K] -> [..., T, window]. Row t's window starts at column t, so rows that are one longer line the windows up."""
    n_new = pairs.shape[-2]
    return F.pad(pairs.flatten(-2), (0, n_new)).unflatten(-1, (n_new, -1))[..., :window].flip(-1)


def _by_step(by_age: th.Tensor) -> th.Tensor:
    """The reverse of :func:`_by_age`, with zeros outside the windows."""
    n_new = by_age.shape[-2]
    return F.pad(by_age.flip(-1), (0, n_new)).flatten(-2)[..., :-n_new].unflatten(-1, (n_new, -1))


class TransformerMemory(nn.Module):
    """
    It is called as ``nn.LSTM`` is. Its state holds the last ``window - 1`` steps, and a state of zeros is an episode's start.

    For each step, that is its features, a flag, and its input to each later layer. Features wider than ``width`` are kept
    embedded. What is kept is a constant, as in Transformer-XL: an update's gradient stops at the start of its sequence.

    :param name: The weights' key in ``attention()``.
    """

    num_layers = 1

    def __init__(self, input_size: int, window: int, width: int, n_heads: int, n_layers: int, name: str = "memory") -> None:
        super().__init__()
        if min(width, n_heads) < 1 or width % n_heads:
            raise ValueError(f"width must be a positive multiple of n_heads, but width is {width} and n_heads is {n_heads}.")
        if window < 2 or n_layers < 1:
            raise ValueError(f"window must be at least 2 and n_layers at least 1, not {window} and {n_layers}.")
        self.input_size, self.window, self.keeps_features = input_size, window, input_size <= width
        self.step_sizes = [min(input_size, width), 1, *[width] * (n_layers - 1)]
        # As an LSTM's, the state comes in two halves of this size.
        self.hidden_size = math.ceil((window - 1) * sum(self.step_sizes) / 2)
        self.embed, self.first_step = nn.Linear(input_size, width), nn.Parameter(0.3 * th.randn(width))
        self.layers = nn.ModuleList(MemoryLayer(window, width, n_heads) for _ in range(n_layers))
        self.norm = nn.LayerNorm(width)
        self.attend = AttentionWeights("steps", per="head", name=name, average_heads=True)

    def forward(self, features: th.Tensor, state: State | None = None) -> tuple[th.Tensor, State]:
        """[T, B, input_size] -> [T, B, W]. Each half of a state is [1, B, hidden_size]."""
        steps = features.transpose(0, 1) if self.keeps_features else self.embed(features.transpose(0, 1))
        past = self._unpack(steps.new_zeros(1, len(steps), 2 * self.hidden_size) if state is None else th.cat(state, dim=2))
        outputs = []
        for piece in steps.split(MAX_PIECE, dim=1):
            opening = th.where(past.split(self.step_sizes, dim=2)[1][:, -1:] > 0, _STEP, _FIRST_STEP).to(past.dtype)
            output, past = self._extend(past, piece, th.cat([opening, th.full_like(piece[:, 1:, :1], _STEP)], dim=1))
            outputs.append(output)
        return th.cat(outputs, dim=1).transpose(0, 1), self._pack(past)

    def forget(self, state: State, count: int) -> State:
        """The state as if only its ``count`` latest steps had been seen. Later layers' inputs are computed again."""
        past = self._unpack(th.cat(state, dim=2))
        steps, flags, *_ = past[:, -count:].split(self.step_sizes, dim=2)
        return self._pack(self._extend(th.zeros_like(past), steps, flags)[1])

    def _extend(self, past: th.Tensor, new_steps: th.Tensor, new_flags: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """[B, window - 1, numbers] and T more steps -> [B, T, W] and the new past."""
        old_steps, old_flags, *old_inputs = past.split(self.step_sizes, dim=2)
        kept = steps, flags = [th.cat([old_steps, new_steps], dim=1), th.cat([old_flags, new_flags], dim=1)]
        is_first = (flags == _FIRST_STEP).to(past.dtype)
        tokens = th.addcmul(self.embed(steps) if self.keeps_features else steps, is_first, self.first_step)
        present = _by_age(flags.mT.expand(-1, new_steps.shape[1], -1), self.window)[:, :, None] > 0
        # Even an empty place attends to itself, or its softmax would be NaN.
        present = present | (th.arange(self.window, device=past.device) == 0)
        for layer, earlier in zip(self.layers, [None, *old_inputs], strict=True):
            if earlier is not None:
                kept.append(tokens := th.cat([earlier, tokens], dim=1))
            tokens = layer(tokens, present, self.attend)
        return self.norm(tokens), th.cat(kept, dim=2)[:, 1 - self.window :]

    def _unpack(self, flat: th.Tensor) -> th.Tensor:
        return flat[0, :, : (self.window - 1) * sum(self.step_sizes)].unflatten(1, (self.window - 1, -1))

    def _pack(self, past: th.Tensor) -> State:
        flat = F.pad(past.flatten(1), (0, (self.window - 1) * sum(self.step_sizes) % 2))[None]
        return flat[..., : self.hidden_size], flat[..., self.hidden_size :]
