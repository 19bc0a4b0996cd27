"""
Action queries. For tokens ``t_n`` and each action ``a``::

    q_a     = e_a + Linear(mean of the tokens that are present)       TokenEncoder gives the second term
    w_a     = softmax over present n of q_a . K(t_n) / sqrt(d)        for each head, of width d
    score_a = r_a . tanh(Linear(sum_n w_an V(t_n)))                   QueryLayers, then RowLinear

An ego's embedding takes the place of that second term. As it is no token, it is also added to the sum in the score.

Under a pointer, action n reads token n and no other. All such actions share one query ``q`` and one ``r``::

    score_n = r . tanh(Linear(V(t_n) + q))                            PointerLayers

Axes: B observations of D numbers, N tokens, R queries, W the width, H hidden units.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import torch as th
from torch import nn
from torch.nn import functional as F

from sb3_attention.nn.precision import in_bfloat16
from sb3_attention.nn.rows import RowLayers, RowLinear
from sb3_attention.nn.tokens import TokenEncoder, TokenSet
from sb3_attention.nn.watching import is_plain
from sb3_attention.nn.weights import AttentionWeights

#: The highest score of choosing padding. It leaves no probability, and lies above the -1e8 of MaskablePPO's forbidden actions.
PADDING_SCORE = -1e4


class QueryLayers(RowLayers):
    """
    Everything before the output layer.

    :param net_arch: The hidden layers that read what a query has gathered.
    :param asker: Who has a query: each ``"action"``, or each of some learned ``"query"``.
    :param name: The weights' key in ``attention()``.
    """

    def __init__(
        self,
        sets: Sequence[TokenSet],
        n_queries: int,
        net_arch: Sequence[int] = (64,),
        activation_fn: type[nn.Module] = nn.Tanh,
        width: int = 64,
        n_heads: int = 4,
        n_layers: int = 0,
        asker: str = "action",
        name: str = "queries",
    ) -> None:
        super().__init__()
        if min(width, n_heads) < 1 or width % n_heads:
            raise ValueError(f"width must be a positive multiple of n_heads, but width is {width} and n_heads is {n_heads}.")
        if n_layers < 0:
            raise ValueError(f"n_layers must be at least 0, not {n_layers}.")
        self.n_heads, self.latent_dim = n_heads, [width, *net_arch][-1]
        self.encoder = TokenEncoder(sets, width, n_heads, n_layers)
        self.queries = nn.Parameter(th.randn(n_queries, width))
        # A bias on the keys adds the same number to every logit, which the softmax cancels.
        self.key = nn.Linear(width, width, bias=False)
        # V. TRPO would take a parameter with "value" in its name for the critic's.
        self.content = nn.Linear(width, width)
        self.hidden = nn.Sequential()
        for n_in, n_out in zip([width, *net_arch], net_arch, strict=False):
            self.hidden.extend([nn.Linear(n_in, n_out), activation_fn()])
        self.attend = AttentionWeights("tokens", (asker, "head"), name=name, parts=self.encoder.parts, average_heads=True)

    def forward(self, flat: th.Tensor) -> th.Tensor:
        """[B, D] -> [B, R, H]"""
        return self.answers(flat, self)

    def answers(self, flat: th.Tensor, *askers: "QueryLayers | ExtraQuery") -> th.Tensor:
        """[B, D] -> [B, R, H]: a row for each query of each asker in turn, with the tokens made once."""
        rows = functools.partial(self._rows, askers)
        return in_bfloat16(rows, flat) if self.uses_bf16 and self.training else rows(flat)

    def _rows(self, askers: "Sequence[QueryLayers | ExtraQuery]", flat: th.Tensor) -> th.Tensor:
        tokens, present, question = self.encoder(flat)
        rows = []
        for asker in askers:
            weights = self._weights(asker.queries + question[:, None], tokens, present)
            gathered = self._gathered(asker.attend(weights, present[:, None, None]), tokens)
            rows.append(self.hidden(self._with_ego(gathered, question)))
        return th.cat(rows, dim=1)

    def _with_ego(self, gathered: th.Tensor, question: th.Tensor) -> th.Tensor:
        return gathered if self.encoder.ego is None else gathered + question[:, None]

    def _weights(self, queries: th.Tensor, tokens: th.Tensor, present: th.Tensor) -> th.Tensor:
        """[B, R, heads, N]. They are all zero if no token is present."""
        queries, present = self._by_head(queries), present[:, None, None]
        queries = queries / math.sqrt(self.queries.shape[1] // self.n_heads)
        if self._folds(self.key, int(queries.shape[1])):
            asked = th.einsum("brhd,hdw->brhw", queries, self.key.weight.unflatten(0, (self.n_heads, -1)))
            logits = (asked.flatten(1, 2) @ tokens.mT).unflatten(1, (-1, self.n_heads))
        else:
            logits = th.einsum("brhd,bnhd->brhn", queries, self._by_head(self.key(tokens)))
        return logits.masked_fill(~present, th.finfo(logits.dtype).min).softmax(dim=-1) * present

    def _gathered(self, weights: th.Tensor, tokens: th.Tensor) -> th.Tensor:
        """[B, R, W]"""
        if not self._folds(self.content, int(weights.shape[1])) or self.content.bias is None:
            return th.einsum("brhn,bnhd->brhd", weights, self._by_head(self.content(tokens))).flatten(2)
        mixed = (weights.flatten(1, 2) @ tokens).unflatten(1, (-1, self.n_heads))
        weight, bias = (each.unflatten(0, (self.n_heads, -1)) for each in (self.content.weight, self.content.bias))
        return (th.einsum("brhw,hdw->brhd", mixed, weight) + weights.sum(dim=-1, keepdim=True) * bias).flatten(2)

    def _folds(self, layer: nn.Module, n_queries: int) -> bool:
        """K and V are linear, so each can be applied once for every query, not for every token, where that costs less."""
        n_tokens, width = sum(each.count for each in self.encoder.sets), self.queries.shape[1]
        is_cheaper = n_queries * (width + self.n_heads * n_tokens) < n_tokens * (width + n_queries)
        return is_cheaper and is_plain(layer, nn.Linear)

    def _by_head(self, x: th.Tensor) -> th.Tensor:
        """[B, n, W] -> [B, n, heads, W / heads]"""
        return x.unflatten(2, (self.n_heads, -1))


class ExtraQuery(nn.Module):
    """One more query for :meth:`QueryLayers.answers`, whose weights go by a name of their own."""

    def __init__(self, layers: QueryLayers, name: str) -> None:
        super().__init__()
        self.queries = nn.Parameter(th.randn(1, layers.queries.shape[1]))
        self.attend = AttentionWeights("tokens", ("query", "head"), name=name, parts=layers.encoder.parts, average_heads=True)

    def forward(self, flat: th.Tensor, layers: QueryLayers) -> th.Tensor:
        """[B, D] -> [B, H]. It is given the ``layers`` that answer it, since they have a place of their own in the tree."""
        return layers.answers(flat, self)[:, 0]


class PointerLayers(QueryLayers):
    """
    Scores for the tokens of one set, and then for ``n_others`` actions with queries of their own.

    It holds its output layers, since no parameter may depend on the number of tokens.

    :param pointed: The index of that set.
    :param n_scores: K, the numbers for each action, such as quantiles.
    """

    def __init__(
        self,
        sets: Sequence[TokenSet],
        pointed: int,
        n_others: int,
        n_scores: int = 1,
        net_arch: Sequence[int] = (64,),
        activation_fn: type[nn.Module] = nn.Tanh,
        width: int = 64,
        n_heads: int = 4,
        n_layers: int = 0,
    ) -> None:
        super().__init__(sets, 1 + n_others, net_arch, activation_fn, width, n_heads, n_layers)
        self.start = sum(each.count for each in sets[:pointed])
        self.choose = nn.Linear(self.latent_dim, n_scores)
        self.others = RowLinear(self.latent_dim, n_scores * n_others) if n_others else None
        if not n_others:
            del self.key

    def output_layer(self, layer: nn.Linear) -> nn.Module:
        return nn.Identity()

    def init_orthogonal(self) -> None:
        for output in filter(None, (self.choose, self.others)):
            nn.init.orthogonal_(output.weight, 0.01)
            nn.init.zeros_(output.bias)

    def forward(self, flat: th.Tensor) -> th.Tensor:
        """[B, D] -> [B, K * A], in the order of :class:`RowLinear`."""
        with th.autocast(flat.device.type, th.bfloat16, enabled=self.uses_bf16 and self.training):
            rows, allowed = self._pointed_rows(flat)
        rows = rows.to(flat.dtype)
        count = allowed.shape[1]
        scores = self.choose(rows[:, :count]).mT
        if self.others is None:
            # With nothing else to choose, the scores stay: a Q-network needs a value for the empty set.
            return _padding_last(scores, allowed | ~allowed.any(dim=1, keepdim=True))
        others = self.others(rows[:, count:]).unflatten(1, (scores.shape[1], -1))
        return _padding_last(th.cat([scores, others], dim=2), F.pad(allowed, (0, others.shape[2]), value=True))

    def _pointed_rows(self, flat: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """[B, A, H], and which of the pointed tokens are present."""
        tokens, present, question = self.encoder(flat)
        start, count = self._pointed_span()
        queries, allowed = self.queries + question[:, None], present.narrow(1, start, count)
        others = [] if self.others is None else [self._weights(queries[:, 1:], tokens, present)]
        if self.attend.watched:
            # The N x N weights that say "its own token" are formed only for whatever watches.
            own = th.eye(tokens.shape[1], dtype=tokens.dtype, device=flat.device).narrow(0, start, count)
            weights = th.cat([(own * present[:, None])[:, :, None].expand(-1, -1, self.n_heads, -1), *others], dim=1)
            gathered = self._gathered(self.attend(weights, present[:, None, None]), tokens)
            read = list(gathered.split([count, gathered.shape[1] - count], dim=1))
        else:
            read = [self.content(tokens.narrow(1, start, count)) * allowed[..., None]]
            read += [self._gathered(weights, tokens) for weights in others]
        rows = [read[0] + queries[:, :1], *(self._with_ego(each, question) for each in read[1:])]
        return self.hidden(th.cat(rows, dim=1)), allowed

    def _pointed_span(self) -> tuple[int, int]:
        """Where the pointed tokens start in this pass, and how many they are. ``self.start`` is where they did at first."""
        pointed = list(itertools.accumulate((each.count for each in self.encoder.sets), initial=0)).index(self.start)
        return sum(self.encoder.counts[:pointed]), self.encoder.counts[pointed]


def _padding_last(scores: th.Tensor, allowed: th.Tensor) -> th.Tensor:
    """[B, K, A] -> [B, K * A]. Q-values have the scale of the rewards, so padding gets twice the lowest if that is lower."""
    lowest = scores.detach().where(allowed[:, None], 0).amin(dim=(1, 2), keepdim=True)
    return scores.where(allowed[:, None], (2 * lowest).clamp(th.finfo(scores.dtype).min, PADDING_SCORE)).flatten(1)
