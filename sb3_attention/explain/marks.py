"""Naming a policy's layers, and marking one as attention from outside."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.nn import AttentionWeights
from sb3_attention.nn.foreign import is_multihead, mark, mark_of
from sb3_attention.policies.trained.outputs import policy_of


def mark_attention(
    model: Any, layer: str, over: str, per: str | Sequence[str] = (), shape: Sequence[int] | None = None
) -> None:
    """
    Make a layer's output count as attention weights, as if it passed through :class:`~sb3_attention.nn.AttentionWeights`.

    The policy computes what it did before. ``model.save`` does not keep the mark, so repeat the call after loading.

    :param model: An SB3 model, its policy, or any other module.
    :param layer: The layer's path in ``named_modules()``, or the end of it, such as ``"cbam.spatial.sigmoid"``.
        Every layer whose path ends so is marked. See ``AttentionWeights`` for the other arguments.
    """
    for module in layers_named(policy_of(model), layer):
        try:
            mark(module, AttentionWeights(over, per or (("head", "token") if is_multihead(module) else ()), shape))
        except ValueError as error:
            raise InputError(f"Cannot mark {layer}: {error}") from error


def layers_named(root: nn.Module, name: str) -> list[nn.Module]:
    """Those whose path ends in ``name``."""
    paths = dict(root.named_modules(remove_duplicate=False))
    if found := [module for path, module in paths.items() if name and f".{path}".endswith(f".{name}")]:
        return list(dict.fromkeys(found))
    endings = {".".join(path.split(".")[-name.count(".") - 1 :]) for path in paths}
    raise InputError(f"The policy has no layer {name!r}.{did_you_mean(name, endings)} print(model.policy) lists its layers.")


def copy_marks(source: nn.Module, target: nn.Module) -> None:
    layers = dict(target.named_modules())
    for path, module in source.named_modules():
        if (weights := mark_of(module)) and path in layers:
            mark(layers[path], AttentionWeights(weights.over, weights.per, weights.shape))
