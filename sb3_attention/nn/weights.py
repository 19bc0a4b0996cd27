"""The one module that every attention weight passes through."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import torch as th
from torch import nn
from torch.utils.hooks import RemovableHandle

from sb3_attention.nn.watching import is_watched

OVER = ("positions", "features", "channels", "tokens", "steps")
ASKERS = ("action", "position", "token", "query", "head")

#: Gets the weights and their mask. Returns other weights, or ``None`` to leave them.
Watcher = Callable[[th.Tensor, th.Tensor | None], th.Tensor | None]


class AttentionWeights(nn.Module):
    """
    Marks a tensor as attention weights, and returns it as it is. It has no parameters, so saved models still load.

    The weights' axes are the batch, then one for each entry of ``per``, then what they lie over: one axis, or
    the height and width of positions. Further axes of size one do not matter.

    :param over: ``"positions"`` of a map, ``"features"`` of a vector, ``"channels"``, ``"tokens"``, or the
        ``"steps"`` of an episode, where index k is k steps ago.
    :param per: Who has weights of their own: each ``"action"``, ``"position"``, ``"token"``, learned ``"query"``
        or ``"head"``. Give several in the order of their axes. By default there is one set of weights for each observation.
    :param shape: The height and width of positions that come flattened. The default is those of the last
        map before them that has as many.
    :param name: Their key in ``attention()``, in place of this module's path. ``{}`` stands for the name of
        the module that holds this one.
    :param parts: Says outright where tokens lie on the observation. For each key of a Dict in turn, or for ``None``
        if there is no Dict, it gives the number of tokens as ``(N,)``, or the height and width of their map.
    :param average_heads: Whether ``attention()`` gives the mean of the heads.
    """

    __jit_unused_properties__: ClassVar[list[str]] = ["watched", "is_self_attention"]

    def __init__(
        self,
        over: str,
        per: str | Sequence[str] = (),
        shape: Sequence[int] | None = None,
        name: str | None = None,
        parts: Mapping[str | None, Sequence[int]] | None = None,
        average_heads: bool = False,
    ) -> None:
        super().__init__()
        self.over, self.per = over, (per,) if isinstance(per, str) else tuple(per or ())
        self.shape, self.name = shape and tuple(shape), name
        self.parts = parts and {key: tuple(sides) for key, sides in parts.items()}
        self.average_heads = average_heads and "head" in self.per
        if over not in OVER:
            raise ValueError(f"over must be one of {', '.join(map(repr, OVER))}, not {over!r}.")
        if not set(self.per) <= set(ASKERS) or len(set(self.per)) < len(self.per):
            raise ValueError(f"per takes {', '.join(map(repr, ASKERS))}, each at most once, not {per!r}.")
        if shape is not None and (len(shape) != 2 or over != "positions"):
            raise ValueError("shape is the height and width of the map, for over='positions'.")

    def forward(self, weights: th.Tensor, mask: th.Tensor | None = None) -> th.Tensor:
        """:param mask: ``False`` for padding, which keeps no weight in a knock-out. It broadcasts to ``weights``."""
        return weights

    @property
    def watched(self) -> bool:
        """Whether anything wants the weights. Until then, a block may use a fused kernel that never forms them."""
        return is_watched(self)

    @property
    def is_self_attention(self) -> bool:
        """Whether positions or tokens attend to each other."""
        return "position" in self.per or "token" in self.per

    def name_at(self, path: str) -> str:
        """Their key in ``attention()``, if this module has that path."""
        return self.name.replace("{}", ["", *path.split(".")][-2]) if self.name else path

    def watch(self, watcher: Watcher, first: bool = False) -> RemovableHandle:
        """
        Call ``watcher`` on every pass, until the handle is removed or its ``with`` block ends.

        :param first: Run it before the other watchers, so that they see what it returns.
        """

        def hook(_module: nn.Module, args: tuple, kwargs: dict, weights: th.Tensor) -> th.Tensor | None:
            return watcher(weights, args[1] if len(args) > 1 else kwargs.get("mask"))

        return self.register_forward_hook(hook, with_kwargs=True, prepend=first)

    def uniform(self, weights: th.Tensor, mask: th.Tensor | None = None) -> th.Tensor:
        """Each asker's weights replaced by their mean. Padding keeps its own."""
        kept = th.ones_like(weights, dtype=th.bool) if mask is None else mask.bool().expand_as(weights)
        axes = tuple(range(1 + len(self.per), weights.ndim))
        mean = weights.where(kept, 0).sum(axes, keepdim=True) / kept.sum(axes, keepdim=True).clamp_min(1)
        return mean.where(kept, weights)

    def shared(self, weights: th.Tensor, mask: th.Tensor | None = None) -> th.Tensor:
        """Every action given the mean of the actions' weights."""
        return weights.mean(dim=1 + self.per.index("action"), keepdim=True).expand_as(weights)

    def latest(self, weights: th.Tensor, mask: th.Tensor | None = None, count: int = 1) -> th.Tensor:
        """Over steps: all the weight moved to the ``count`` latest, in proportion. If they have none, the present gets it."""
        ages = th.arange(weights.shape[-1], device=weights.device)
        kept = weights * (ages < count) + th.finfo(weights.dtype).tiny * (ages == 0)
        return kept / kept.sum(dim=-1, keepdim=True)

    def extra_repr(self) -> str:
        return f"over={self.over!r}, per={self.per}"
