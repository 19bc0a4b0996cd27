"""Attention in code that cannot be edited: torch's ``MultiheadAttention``, and layers marked by name."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch as th
from torch import nn
from torch.nn import functional as F

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.nn.modes import unfused_transformers
from sb3_attention.nn.weights import AttentionWeights

# Kept in a layer's __dict__, not as a child: nn.Sequential would call a child, and so change what it computes.
_MARK, _TAP = "_attention_mark", "_attention_tap"


def layers_named(root: nn.Module, name: str) -> list[nn.Module]:
    """Those whose path ends in ``name``."""
    paths = dict(root.named_modules(remove_duplicate=False))
    if found := [module for path, module in paths.items() if name and f".{path}".endswith(f".{name}")]:
        return list(dict.fromkeys(found))
    endings = {".".join(path.split(".")[-name.count(".") - 1 :]) for path in paths}
    raise InputError(f"The policy has no layer {name!r}.{did_you_mean(name, endings)} print(model.policy) lists its layers.")


def mark(layer: nn.Module, weights: AttentionWeights) -> None:
    """From now on, ``layer``'s output counts as these weights."""
    vars(layer)[_MARK] = weights


def mark_of(layer: nn.Module) -> AttentionWeights | None:
    return vars(layer).get(_MARK)


def is_multihead(layer: nn.Module) -> bool:
    """A subclass with its own ``forward`` may take other arguments, or compute something else."""
    return type(layer).forward is nn.MultiheadAttention.forward


def has_weights(layer: nn.Module) -> bool:
    return isinstance(layer, AttentionWeights) or is_multihead(layer) or mark_of(layer) is not None


@contextlib.contextmanager
def tapped(module: nn.Module) -> Iterator[dict[str, AttentionWeights]]:
    """All the attention under ``module``, by path. Within the block, foreign layers' weights pass through theirs."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(unfused_transformers())
        yield {
            path: layer if isinstance(layer, AttentionWeights) else vars(layer).get(_TAP) or stack.enter_context(_tap(layer))
            for path, layer in module.named_modules()
            if has_weights(layer)
        }


@contextlib.contextmanager
def _tap(layer: nn.Module) -> Iterator[AttentionWeights]:
    weights = vars(layer)[_TAP] = mark_of(layer) or AttentionWeights("tokens", per=("head", "token"))
    try:
        with layer.register_forward_hook(_through_multihead if is_multihead(layer) else _through_output, with_kwargs=True):
            yield weights
    finally:
        del vars(layer)[_TAP]


def _through_output(layer: nn.Module, _args: tuple, _kwargs: dict, output: Any) -> th.Tensor:
    if not isinstance(output, th.Tensor):
        raise ValueError(
            f"The marked {type(layer).__name__} returns a {type(output).__name__}. "
            "Mark a layer whose output is the weights alone, such as a Softmax or a Sigmoid."
        )
    return vars(layer)[_TAP](output)


def _through_multihead(layer: Any, args: tuple, kwargs: dict, output: Any) -> Any:
    """The layer forms its weights inside one function. So ask it again for them, and redo the rest if they change."""
    attend = vars(layer)[_TAP]
    if not attend.watched:
        return output
    given = inspect.signature(layer.forward).bind(*args, **kwargs).arguments
    # Padding that fills a whole row gives NaN.
    weights = layer.forward(**given | {"need_weights": True, "average_attn_weights": False})[1].nan_to_num()
    is_batched = weights.ndim == 4
    weights = weights if is_batched else weights[None]  # [B, heads, queries, keys]
    changed = attend(weights, _allowed(weights, given.get("key_padding_mask"), given.get("attn_mask")))
    if changed is weights:
        return output
    value = given["value"][None] if not is_batched else given["value"].transpose(0, 0 if layer.batch_first else 1)
    mixed = (changed @ _values(layer, value)).transpose(1, 2).flatten(2)
    result = F.linear(mixed, layer.out_proj.weight, layer.out_proj.bias)
    returned = changed.mean(dim=1) if given.get("average_attn_weights", True) else changed
    if not is_batched:
        result, returned = result[0], returned[0]
    elif not layer.batch_first:
        result = result.transpose(0, 1)
    return result, None if output[1] is None else returned


def _values(layer: Any, value: th.Tensor) -> th.Tensor:
    """[B, keys, E] -> [B, heads, keys, E / heads], with the keys that the layer adds."""
    weight = layer.v_proj_weight if layer.in_proj_weight is None else layer.in_proj_weight.chunk(3)[2]
    values = F.linear(value, weight, None if layer.in_proj_bias is None else layer.in_proj_bias.chunk(3)[2])
    if layer.bias_v is not None:
        values = th.cat([values, layer.bias_v.expand(values.shape[0], -1, -1)], dim=1)
    return F.pad(values, (0, 0, 0, int(layer.add_zero_attn))).unflatten(2, (layer.num_heads, -1)).transpose(1, 2)


def _allowed(weights: th.Tensor, padding: th.Tensor | None, pairs: th.Tensor | None) -> th.Tensor:
    """torch's masks are ``True``, or a huge negative number, where a key is hidden."""
    allowed = th.ones_like(weights, dtype=th.bool)
    if padding is not None:
        padding = padding.reshape(weights.shape[0], 1, 1, -1)
    if pairs is not None and pairs.ndim == 3:
        pairs = pairs.unflatten(0, weights.shape[:2])
    for mask in (mask for mask in (padding, pairs) if mask is not None):
        allowed[..., : mask.shape[-1]] &= mask > -1e3 if mask.is_floating_point() else ~mask
    return allowed
