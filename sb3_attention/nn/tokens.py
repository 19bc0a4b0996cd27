"""
From a flat observation to tokens::

    t_n = MLP(x_n), with a learned embedding of n's place added inside. Entities have no place.

An ego goes through such an MLP too, but is no token: it only asks.

Axes: B observations of D numbers, N tokens of F numbers each, W the width.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch as th
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from sb3_attention.nn.foreign import mark
from sb3_attention.nn.weights import AttentionWeights

KINDS = ("entities", "rows", "features", "positions")
# How large the embeddings of places start. At 1 they drown what a token holds, and learning is slower.
PLACE = 0.3


@dataclass(frozen=True)
class TokenSet:
    """
    Where the tokens of one kind lie in a flat observation.

    :param kind: One of ``KINDS``, ``"whole"`` for a single token, or ``"ego"``, which comes after all other sets.
    :param shape: ``(N,)``, or the height and width of positions.
    :param size: F.
    :param key: Their key in a Dict observation.
    :param mask_start: Where N numbers lie that are zero for padding. Without them, an entity of zeros is padding.
    :param ego_row: The token that asks the question. It is never padding.
    """

    kind: str
    shape: tuple[int, ...]
    size: int
    start: int = 0
    key: str | None = None
    mask_start: int | None = None
    ego_row: int | None = None

    @property
    def count(self) -> int:
        return math.prod(self.shape)


class TokenEmbedding(nn.Module):
    """One set's MLP and, if it ``asks``, its term in the queries."""

    def __init__(self, layout: TokenSet, width: int, asks: bool = True) -> None:
        super().__init__()
        self.layout = layout
        # Single inputs have nothing in common, so each has a slope of its own.
        self.slope = nn.Parameter(th.randn(layout.count, width)) if layout.kind == "features" else None
        self.first = nn.Linear(layout.size, width) if self.slope is None else None
        self.place = None if layout.kind in ("entities", "ego") else nn.Parameter(PLACE * th.randn(layout.count, width))
        self.ego = None if layout.ego_row is None else nn.Parameter(PLACE * th.randn(width))
        self.second = nn.Linear(width, width)
        if asks:
            # The mean of a map says what is there, but not where.
            self.ask = nn.Linear(layout.count * layout.size if layout.kind == "positions" else width, width, bias=False)

    def forward(self, flat: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """[B, D] -> tokens [B, N, W], and [B, N]: which are no padding."""
        x = self._numbers(flat).unflatten(1, (self.layout.count, self.layout.size))
        present = self._present(flat, x)
        if self.layout.mask_start is not None:
            # Padding may hold anything, NaN too.
            x = x.where(present[..., None], 0)
        hidden = x * self.slope if self.first is None else self.first(x)
        if self.place is not None:
            hidden = hidden + self.place
        if self.ego is not None:
            hidden = hidden + self._is_ego(flat)[:, None] * self.ego
        return self.second(hidden.relu()), present

    def question(self, flat: th.Tensor, tokens: th.Tensor, present: th.Tensor) -> th.Tensor:
        """[B, W]: from the whole map, the ego's token, or else the mean of the tokens that are present."""
        if self.layout.kind == "positions":
            return self.ask(self._numbers(flat))
        if self.layout.ego_row is not None:
            return self.ask(tokens[:, self.layout.ego_row])
        return self.ask((tokens * present[..., None]).sum(dim=1) / present.sum(dim=1, keepdim=True).clamp_min(1))

    def _numbers(self, flat: th.Tensor) -> th.Tensor:
        return flat.narrow(1, self.layout.start, self.layout.count * self.layout.size)

    def _is_ego(self, like: th.Tensor) -> th.Tensor:
        return th.arange(self.layout.count, device=like.device) == (self.layout.ego_row or 0) % self.layout.count

    def _present(self, flat: th.Tensor, x: th.Tensor) -> th.Tensor:
        if self.layout.mask_start is not None:
            present = flat.narrow(1, self.layout.mask_start, self.layout.count) != 0
        elif self.layout.kind == "entities":
            present = (x != 0).any(dim=2)
        else:
            return th.ones_like(x[..., 0], dtype=th.bool)
        return present if self.ego is None else present | self._is_ego(flat)


class TokenEncoder(nn.Module):
    """All the sets' tokens side by side, after ``n_layers`` of self-attention among them."""

    def __init__(self, sets: Sequence[TokenSet], width: int, n_heads: int, n_layers: int) -> None:
        super().__init__()
        self.sets = tuple(each for each in sets if each.kind != "ego")
        self.ego = TokenEmbedding(sets[-1], width, asks=False) if sets[-1].kind == "ego" else None
        self.embeddings = nn.ModuleList(TokenEmbedding(each, width, asks=self.ego is None) for each in self.sets)
        self.layers = nn.ModuleList()
        for _ in range(n_layers):
            layer = nn.TransformerEncoderLayer(width, n_heads, 2 * width, dropout=0.0, batch_first=True, norm_first=True)
            mark(layer.self_attn, AttentionWeights("tokens", per=("head", "token"), parts=self.parts))
            self.layers.append(layer)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # 6bf429a pickled it without an ego.
        super().__setstate__(state if "ego" in state["_modules"] else {"ego": None} | state)

    @property
    def counts(self) -> list[int]:
        """Each set's N. While an exported policy runs, these may differ from those of ``sets``."""
        embeddings: Any = self.embeddings
        return [each.layout.count for each in embeddings]

    @property
    def parts(self) -> dict[str | None, tuple[int, ...]]:
        return {each.key: each.shape for each in self.sets}

    def forward(self, flat: th.Tensor) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """[B, D] -> tokens [B, N, W], which are present [B, N], and the state's term in the queries [B, W]."""
        each_tokens, each_present = zip(*(embed(flat) for embed in self.embeddings), strict=True)
        tokens, present = _joined(each_tokens), _joined(each_present)
        if self.layers:
            # With no token at all, hiding every one would give NaN.
            hidden = ~present & present.any(dim=1, keepdim=True)
            # The fused kernels have no second derivative, which TRPO needs.
            with sdpa_kernel(SDPBackend.MATH):
                for layer in self.layers:
                    tokens = layer(tokens, src_key_padding_mask=hidden)
            each_tokens = tokens.split(self.counts, dim=1)
        if self.ego is not None:
            return tokens, present, self.ego(flat)[0][:, 0]
        embeddings: Any = self.embeddings
        first, *others = (
            embed.question(flat, *own) for embed, *own in zip(embeddings, each_tokens, each_present, strict=True)
        )
        return tokens, present, sum(others, first)


def _joined(parts: Sequence[th.Tensor]) -> th.Tensor:
    return parts[0] if len(parts) == 1 else th.cat(list(parts), dim=1)
