"""
Action-Specific Focuses (Wang et al. 2020). For features ``v`` and each action ``a``::

    g_a     = softmax([v, a] W + b)       Eq. 1 and 3    FocusGate
    v_a     = g_a * v                     Eq. 2 and 4    FocusLayers
    score_a = FC([v, v_a])[a]             Eq. 5          FocusLayers, then RowLinear

Axes: B observations, R rows (one for each action, or one in all for State Attention), P gated
positions of C channels each, D = P * C features, H hidden units. A vector has one channel.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch as th
from torch import nn
from torch.nn import functional as F

from sb3_attention.nn.products import linear_layer
from sb3_attention.nn.rows import RowLayers, RowLinear
from sb3_attention.nn.watching import is_plain
from sb3_attention.nn.weights import AttentionWeights

GATE_ACTIVATIONS = ("softmax", "sigmoid")


class FocusGate(nn.Module):
    """
    Eq. 1, for all actions at once.

    :param n_actions: ``None`` gives State Attention's one gate, which does not see the action.
    :param embed_actions: Describe an action by D learned numbers, as the authors' Atari code does, not as one-hot.
    """

    def __init__(self, n_features: int, n_positions: int, n_actions: int | None, activation: str, embed_actions: bool) -> None:
        super().__init__()
        if activation not in GATE_ACTIVATIONS:
            raise ValueError(f"gate_activation must be 'softmax' or 'sigmoid', not {activation!r}.")
        self.activation = activation
        self.embedding = nn.Linear(n_actions, n_features, bias=False) if n_actions and embed_actions else None
        self.input_sizes = [n_features, n_features if self.embedding else n_actions or 0]
        self.linear = nn.Linear(sum(self.input_sizes), n_positions)
        self._add_marker()

    def _add_marker(self) -> None:
        self.attend = AttentionWeights("features", per="action", name="focus")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # `q_net.save` and `actor.save` pickle whole modules, and the first release's have no marker.
        if "attend" not in self._modules:
            self._add_marker()

    def forward(self, v: th.Tensor) -> th.Tensor:
        """[B, D] -> [B, R, P]"""
        logits = self._summed_terms(v) if is_plain(self.linear, nn.Linear) else self._as_written(v)
        return self.attend(logits.softmax(dim=-1) if self.activation == "softmax" else logits.sigmoid())

    def _as_written(self, v: th.Tensor) -> th.Tensor:
        actions = self._actions()
        pairs = [v.unsqueeze(1).expand(-1, actions.shape[0], -1), actions.expand(v.shape[0], -1, -1)]
        return self.linear(th.cat(pairs, dim=-1))

    def _summed_terms(self, v: th.Tensor) -> th.Tensor:
        """[v, a] W is a state term plus an action term, so each is computed once."""
        w_state, w_action = self.linear.weight.split(self.input_sizes, dim=1)
        logits = F.linear(v, w_state, self.linear.bias).unsqueeze(1)
        if self.embedding is not None:
            return logits + F.linear(self._actions(), w_action)
        return logits + w_action.T if self.input_sizes[1] else logits

    def _actions(self) -> th.Tensor:
        """[R, ...]: each action's ``a``. State Attention has one row, which is empty."""
        like = next(self.parameters())
        if self.embedding is None:
            return th.eye(self.input_sizes[1] or 1, self.input_sizes[1], dtype=like.dtype, device=like.device)
        return self.embedding(th.eye(self.embedding.in_features, dtype=like.dtype, device=like.device))


class FocusLayers(RowLayers):
    """
    The gate and FC's hidden layers: everything before the output layer.

    The first hidden layer's matrix is held in two halves: ``highway`` reads ``v`` and ``gated_weight`` reads ``v_a``.

    :param shape: ``(D,)`` to gate the features of a vector, or ``(P, C)`` to gate the positions of a map.
    :param per_action: ``False`` gives State Attention.
    """

    def __init__(
        self,
        shape: Sequence[int],
        n_actions: int,
        net_arch: Sequence[int],
        activation_fn: type[nn.Module],
        gate_activation: str,
        per_action: bool = True,
    ) -> None:
        super().__init__()
        self.over_map = len(shape) == 2
        self.n_positions, self.n_channels = shape[0], math.prod(shape[1:])
        n_features = math.prod(shape)
        self.gate = FocusGate(n_features, shape[0], n_actions if per_action else None, gate_activation, self.over_map)
        self._mark_gate()
        self.latent_dim = net_arch[-1] if net_arch else 2 * n_features
        self.highway = linear_layer(n_features, net_arch[0]) if net_arch else None
        if net_arch:
            self.gated_weight = nn.Parameter(th.empty(self.n_positions, self.n_channels, net_arch[0]))
            first = nn.Linear(2 * n_features, net_arch[0])
            self.set_first_layer(first.weight, first.bias)
            self.rest = nn.Sequential(activation_fn())
            for n_in, n_out in pairwise(net_arch):
                self.rest.extend([nn.Linear(n_in, n_out), activation_fn()])

    def _mark_gate(self) -> None:
        self.gate.attend.over = "positions" if self.over_map else "features"

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._mark_gate()

    @th.no_grad()
    def set_first_layer(self, weight: th.Tensor, bias: th.Tensor) -> None:
        """Set the first hidden layer from the [H, 2D] matrix over ``[v, v_a]`` that Eq. 5 describes."""
        assert self.highway is not None
        over_v, over_gated = weight.chunk(2, dim=1)
        self.highway.weight.copy_(over_v)
        self.highway.bias.copy_(bias)
        self.gated_weight.copy_(over_gated.T.reshape_as(self.gated_weight))

    def init_orthogonal(self) -> None:
        """The authors' start: gain sqrt(2) throughout, but 0.01 for the gate of a vector."""
        _orthogonal(self.gate, math.sqrt(2) if self.over_map else 0.01)
        if self.highway is not None:
            n_out, n_features = self.highway.weight.shape
            weight = nn.init.orthogonal_(self.highway.weight.new_empty(n_out, 2 * n_features), math.sqrt(2))
            self.set_first_layer(weight, weight.new_zeros(n_out))
            _orthogonal(self.rest, math.sqrt(2))

    def rows(self, v: th.Tensor) -> th.Tensor:
        """[B, D] -> [B, R, H]. A map comes flattened with each position's channels together."""
        gates = self.gate(v)
        if self.highway is None:
            gated = self._gated(v, gates)
            return th.cat([v.unsqueeze(1).expand_as(gated), gated], dim=-1)
        if gates.shape[1] == 1 or self.n_channels == 1:
            hidden = self._gated(v, gates) @ self.gated_weight.flatten(0, 1)
        else:
            # The layer is linear in the gated map. So project each position once, and let every
            # action mix the P results: the cost of one row in place of R.
            positions = v.unflatten(1, (self.n_positions, self.n_channels)).transpose(0, 1).contiguous()
            projected = th.bmm(positions, self.gated_weight).transpose(0, 1)
            # In bfloat16 the backward product costs more on a strided operand than the copy does.
            hidden = gates @ (projected.contiguous() if projected.dtype == th.bfloat16 else projected)
        return self.rest(hidden + self.highway(v).unsqueeze(1))

    def _gated(self, v: th.Tensor, gates: th.Tensor) -> th.Tensor:
        """Eq. 4: [B, R, D]"""
        return (gates.unsqueeze(-1) * v.unflatten(1, (1, self.n_positions, self.n_channels))).flatten(2)


class _ASF(nn.Module):
    def __init__(self, layers: FocusLayers, n_actions: int) -> None:
        super().__init__()
        self.layers = layers
        self.output = RowLinear(layers.latent_dim, n_actions)
        layers.init_orthogonal()
        _orthogonal(self.output, 0.01)


class VectorASF(_ASF):
    """
    Eq. 1 to 5 over a feature vector, up to the last softmax.

    :param n_actions: The number of scores: actions, or classes.
    :param net_arch: The widths of FC's hidden layers.
    :param per_action: ``False`` gives State Attention.
    """

    def __init__(
        self,
        n_features: int,
        n_actions: int,
        net_arch: Sequence[int] = (64, 64),
        activation_fn: type[nn.Module] = nn.Tanh,
        gate_activation: str = "softmax",
        per_action: bool = True,
    ) -> None:
        super().__init__(FocusLayers([n_features], n_actions, net_arch, activation_fn, gate_activation, per_action), n_actions)

    def forward(self, v: th.Tensor) -> th.Tensor:
        """[B, D] -> [B, A]"""
        return self.output(self.layers(v))


class ImageASF(_ASF):
    """
    ASF over the positions of a convolutional map, as in the authors' Atari code.

    :param map_shape: The map's channels, height and width. See :class:`VectorASF` for the rest.
    """

    def __init__(
        self,
        map_shape: Sequence[int],
        n_actions: int,
        net_arch: Sequence[int] = (512,),
        activation_fn: type[nn.Module] = nn.ReLU,
        gate_activation: str = "sigmoid",
        per_action: bool = True,
    ) -> None:
        channels, height, width = map_shape
        layers = FocusLayers([height * width, channels], n_actions, net_arch, activation_fn, gate_activation, per_action)
        super().__init__(layers, n_actions)

    def forward(self, feature_map: th.Tensor) -> th.Tensor:
        """[B, C, h, w] -> [B, A]"""
        return self.output(self.layers(feature_map.permute(0, 2, 3, 1).flatten(1)))


def _orthogonal(module: nn.Module, gain: float) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.orthogonal_(layer.weight, gain)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
