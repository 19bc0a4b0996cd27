"""Which inputs each token of a ``MultiheadAttention`` is made from. This is measured, and not guessed."""

import weakref
from typing import Any, NamedTuple

import torch as th
from gymnasium import spaces
from torch import nn

from sb3_attention.explain.probe import PolicyInput, Probe
from sb3_attention.nn.modes import unfused_transformers
from sb3_attention.policies.spaces import random_observations

_BATCH, _SAMPLES = 64, 16
# A token that moves this much less than another has only been rounded differently.
_ROUNDING = 1e-4


class TokenInputs(NamedTuple):
    """
    :param span: The tokens that read the vector. A class token is not among them.
    :param owners: For each number, its token's index in the span, or -1. ``None`` if the tokens are equal parts, in order.
    """

    span: slice | None = None
    owners: th.Tensor | None = None


# These follow from a network's wiring, so once is enough for each layer and key.
_measured = weakref.WeakKeyDictionary[nn.Module, dict[str | None, TokenInputs]]()
_is_last = weakref.WeakKeyDictionary[nn.Module, dict[str | None, bool]]()


def token_inputs(probe: Probe, layer: nn.Module) -> TokenInputs:
    """Without a span if the observation is no vector, or if no number has a token of its own, as after an MLP."""
    if not isinstance(probe.space, spaces.Box) or len(probe.space.shape) != 1:
        return TokenInputs()
    by_key = _measured.setdefault(layer, {})
    if probe.key not in by_key:
        by_key[probe.key] = _place(_changes(probe, probe.space, layer))
    return by_key[probe.key]


def has_class_token_last(probe: Probe, layer: nn.Module) -> bool:
    """Whether the last token, and not the first, stays the same whatever the probe's inputs are."""
    by_key = _is_last.setdefault(layer, {})
    if probe.key not in by_key:
        # Several observations, since a row that is padding stays the same too. In a table of ones, none is.
        given = PolicyInput(random_observations(probe.policy.observation_space, _SAMPLES))
        some = Probe(probe.policy, given, probe.target, probe.key)
        values = th.cat([probe.inputs[:1].to(some.inputs), th.ones_like(some.inputs[:1]), some.inputs[2:]])
        keys, others = (_keys(some.replace(obs=some.obs | {probe.key: own}), layer) for own in (values, values.roll(1, 0)))
        moves = (keys - others).abs().nan_to_num().amax(dim=(0, 2)) if keys.ndim == 3 else th.zeros(1)
        by_key[probe.key] = bool(moves[-1] < _ROUNDING * moves[0])
    return by_key[probe.key]


def _keys(probe: Probe, layer: Any) -> th.Tensor:
    """[B, N, width]: the tokens to which the layer's first call attends."""
    with unfused_transformers():
        call = probe.trace([layer])[0]
    keys = call.args[1] if len(call.args) > 1 else call.kwargs["key"]
    return keys if layer.batch_first else keys.transpose(0, 1)


def _changes(probe: Probe, space: spaces.Box, layer: nn.Module) -> th.Tensor:
    """[D, N]: how far each of the layer's keys moves when one number of the first observation is changed."""
    vector = probe.inputs[0]
    low, high = (th.as_tensor(bound).to(vector) for bound in (space.low, space.high))
    moved = th.where(high - vector >= vector - low, (vector + 1).minimum(high), (vector - 1).maximum(low))
    each, changes = th.arange(len(vector), device=vector.device), []
    for chunk in each.split(_BATCH):
        vectors = th.cat([vector[None], th.where(chunk[:, None] == each, moved, vector)])
        copies = probe.select([0] * len(vectors))
        keys = _keys(copies.replace(obs=copies.obs | {probe.key: vectors}), layer)
        if keys.ndim != 3 or len(keys) != len(vectors):
            return th.zeros(len(vector), 1)
        changes.append((keys[1:] - keys[0]).abs().amax(dim=2).nan_to_num())
    return th.cat(changes)


def _place(changes: th.Tensor) -> TokenInputs:
    reads = changes > _ROUNDING * changes.amax(dim=1, keepdim=True)
    if not (is_owned := reads.sum(dim=1) == 1).any():
        return TokenInputs()
    readers = reads.any(dim=0).nonzero()
    start, stop = int(readers.min()), int(readers.max()) + 1
    owners = (changes.argmax(dim=1) - start).where(is_owned, -1)
    width, rest = divmod(len(owners), stop - start)
    is_even = not rest and (owners == th.arange(len(owners), device=owners.device) // width)[is_owned].all()
    return TokenInputs(slice(start, stop), None if is_even else owners)
