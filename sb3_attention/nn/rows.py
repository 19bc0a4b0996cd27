"""What every head has in common: it gives a row of H numbers for each of R actions, and an action is scored from its row."""

import torch as th
from torch import nn

from sb3_attention.nn.precision import in_bfloat16


class RowLayers(nn.Module):
    """Everything before the output layer. A subclass sets ``latent_dim``, which is H, and writes :meth:`rows`."""

    latent_dim: int
    #: Whether it runs under autocast in training mode.
    uses_bf16 = False

    def rows(self, features: th.Tensor, /) -> th.Tensor:
        """[B, D] -> [B, R, H]"""
        raise NotImplementedError

    def forward(self, features: th.Tensor) -> th.Tensor:
        return in_bfloat16(self.rows, features) if self.uses_bf16 and self.training else self.rows(features)

    def output_layer(self, layer: nn.Linear) -> nn.Module:
        """What takes the place of an ordinary output layer."""
        return RowLinear.sharing(layer)

    def init_orthogonal(self) -> None:
        """Correct the start that SB3's ``ortho_init`` has given every layer, where it does not suit."""


class RowLinear(nn.Linear):
    """
    An output layer with the reduction of ASF's Eq. 5: output ``a`` is computed from row ``a`` alone.

    With K * R outputs, output ``k * R + a`` reads row ``a``. With one row it is an ordinary layer.
    """

    @classmethod
    def sharing(cls, layer: nn.Linear) -> "RowLinear":
        """A row-wise layer with the very parameters of ``layer``, so that an optimiser over them stays valid."""
        rows = cls(layer.in_features, layer.out_features, device="meta")
        rows.weight, rows.bias = layer.weight, layer.bias
        return rows

    def forward(self, input: th.Tensor) -> th.Tensor:
        """[B, R, H] -> [B, K * R]"""
        n_rows = input.shape[1]
        if n_rows == self.out_features:
            return (input * self.weight).sum(dim=-1) + self.bias
        return th.einsum("brh,krh->bkr", input, self.weight.unflatten(0, (-1, n_rows))).flatten(1) + self.bias
