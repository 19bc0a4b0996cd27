"""Capturing a policy's attention, and placing it on the observation. Nothing here knows any one network."""

import itertools
import math
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn
from torch.nn import functional as F

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.explain.probe import LayerCall, Probe
from sb3_attention.explain.token_inputs import TokenInputs, has_class_token_last, token_inputs
from sb3_attention.nn import AttentionWeights
from sb3_attention.nn.foreign import is_multihead, layers_named, mark, mark_of, tapped
from sb3_attention.policies.torsos.tokens import is_ego
from sb3_attention.policies.trained.outputs import RecurrentOutputs, policy_of

_MAP_LAYERS = (nn.Conv2d, nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d)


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


@dataclass
class CapturedWeights:
    """
    What passed through one ``AttentionWeights`` in one call.

    :param grid: The height and width of the map that they lie on, if they do.
    :param span: Which of them lie on the probe's inputs. ``None`` if they lie on learned features.
    :param owners: For each number of a vector, its token in the span, or -1. ``None`` if the tokens are equal parts of it.
    """

    marker: AttentionWeights
    values: th.Tensor
    mask: th.Tensor | None = None
    grid: tuple[int, ...] | None = None
    span: slice | None = None
    owners: th.Tensor | None = None

    @property
    def count(self) -> int:
        """N, the number of things that they lie over."""
        return math.prod(self.values.shape[1 + len(self.marker.per) :])

    @property
    def rows(self) -> th.Tensor:
        """[B, R, N]: a row for each action, position or token, or one in all. Heads are averaged."""
        per = self.marker.per
        values = self.values.mean(dim=1 + per.index("head")) if "head" in per else self.values
        return values.reshape(len(values), -1, self.count)

    @property
    def differs_by_action(self) -> bool:
        return "action" in self.marker.per and self.values.shape[1 + self.marker.per.index("action")] > 1

    @property
    def n_heads(self) -> int:
        return self.values.shape[1 + self.marker.per.index("head")] if "head" in self.marker.per else 1

    def of_head(self, head: int) -> "CapturedWeights":
        axis = 1 + self.marker.per.index("head")
        mask = None if self.mask is None else self.mask.expand_as(self.values).narrow(axis, head, 1)
        return replace(self, values=self.values.narrow(axis, head, 1), mask=mask)

    @property
    def present(self) -> th.Tensor | None:
        """[B, N]: which are no padding, if a mask says."""
        if self.mask is None:
            return None
        return self.mask.bool().expand_as(self.values).reshape(len(self.values), -1, self.count).any(dim=1)

    def as_given(self) -> th.Tensor:
        """For ``attention()``: flattened positions get their map back, unless they attend to each other."""
        marker = self.marker
        values = self.values.mean(dim=1 + marker.per.index("head")) if marker.average_heads else self.values
        is_flat = self.values.ndim == len(marker.per) + 2 and (marker.over == "positions" or len(marker.parts or ()) == 1)
        return values.unflatten(-1, self.grid) if is_flat and self.grid and not marker.is_self_attention else values


def capture(probe: Probe, every_key: bool = False) -> dict[str, CapturedWeights]:
    """All the attention that serves the probe's target, by name and in the order in which it ran."""
    captured = _one_pass(probe, every_key)
    # Counts alone cannot tell two keys of one shape apart.
    guessed = {
        name for name, each in captured.items() if each.span and each.marker.over != "features" and not each.marker.parts
    }
    if guessed and (other := probe.scrambled()):
        for name, changed in _one_pass(other, every_key).items():
            if name in guessed and th.equal(captured[name].values, changed.values):
                captured[name].span = None
    return captured


def _one_pass(probe: Probe, every_key: bool) -> dict[str, CapturedWeights]:
    layers = probe.modules
    searched = set(layers.values() if probe.target == "action" else probe.heads.critic.modules())
    if not every_key:
        searched -= {module for part in probe.torsos.values() if part is not probe.torso for module in part.modules()}
    with tapped(probe.policy) as markers:
        paths: dict[Any, str] = {marker: path for path, marker in markers.items() if layers[path] in searched}
        holders = {marker: layers[path.rpartition(".")[0]] for marker, path in paths.items()}
        maps = {layer for layer in probe.torso.modules() if isinstance(layer, _MAP_LAYERS)} if probe.is_image else set()
        calls = probe.trace([*paths, *holders.values(), *maps]) if paths else []

    captured: dict[str, CapturedWeights] = {}
    names = {marker: marker.name_at(paths[marker]) for marker in paths.keys() & {call.layer for call in calls}}
    for index, call in ((index, call) for index, call in enumerate(calls) if call.layer in paths):
        marker = markers[path := paths[call.layer]]
        weights = CapturedWeights(marker, call.output, call.args[1] if len(call.args) > 1 else call.kwargs.get("mask"))
        earlier = sum(each.marker is marker for each in captured.values())
        if len(call.output) == probe.size or not is_multihead(layers[path]) or mark_of(layers[path]):
            grids = [tuple(each.output.shape[2:]) for each in calls[:index] if each.layer in maps and each.gives_map]
            weights.grid = _grid(path, weights, probe.size, grids)
            if marker.parts:
                weights.grid, weights.span = _stated_place(probe, path, weights)
            else:
                holder = next((each for each in calls[index:] if each.layer is holders[marker]), None)
                weights.span = _inferred_span(probe, weights, layers[path], holder)
                if is_multihead(layers[path]):
                    alike = [each for each in captured.values() if each.span and each.count == weights.count]
                    weights.span, weights.owners = _measured_place(probe, weights, layers[path], alike, is_first=not earlier)
        elif len(call.output) % probe.size == 0:
            # Nobody marked it, so it is no mistake that it has another batch. Windows or agents count as heads.
            weights = CapturedWeights(marker, call.output.reshape(probe.size, -1, *call.output.shape[2:]))
        else:
            warnings.warn(f"{path} is left out: its batch is not that of the observations.", stacklevel=1)
            continue
        name = names[marker] if Counter(names.values())[names[marker]] == 1 else path
        captured[f"{name}#{earlier + 1}" if earlier else name] = weights
    return captured


def _grid(path: str, weights: CapturedWeights, size: int, grids: list[tuple[int, ...]]) -> tuple[int, ...] | None:
    """The map that the weights lie on, given those that came before them. This also checks their axes."""
    marker, shape = weights.marker, list(weights.values.shape)
    sides = [side for side in shape[1 + len(marker.per) :] if side > 1]
    if len(shape) < len(marker.per) + 2 or shape[0] != size or len(sides) > 1 + (marker.over == "positions"):
        axes = ", ".join(["batch", *marker.per, "height, width" if marker.over == "positions" else marker.over])
        raise InputError(
            f"For {size} observation(s), the weights of {path} have the shape {shape}, not [{axes}]. "
            "Put the batch first, and name any axes between with per=, as in per='head'."
        )
    if marker.shape or len(sides) == 2:
        grid = tuple(marker.shape or sides)
        if weights.count - math.prod(grid) not in (0, 1):
            raise InputError(f"{path} has {weights.count} weights, which do not make a map of shape {grid}.")
        return grid
    # Tokens may have a class token among them. An exact fit goes first, and then the latest map.
    extras = {"positions": [0], "tokens": [0, 1]}.get(marker.over, [])
    return next((grid for extra in extras for grid in reversed(grids) if math.prod(grid) + extra == weights.count), None)


def _stated_place(probe: Probe, path: str, weights: CapturedWeights) -> tuple[tuple[int, ...] | None, slice | None]:
    """The map and the span that the marker's ``parts`` give the probe's key."""
    parts = weights.marker.parts or {}
    ends = dict(zip(parts, itertools.accumulate(map(math.prod, parts.values())), strict=True))
    if max(ends.values()) != weights.count:
        raise InputError(f"{path} has {weights.count} weights, and its parts add up to {max(ends.values())}.")
    if probe.key not in parts or len(shape := parts[probe.key]) != 1 + probe.is_image:
        return None, None
    return tuple(shape) if probe.is_image else None, slice(ends[probe.key] - math.prod(shape), ends[probe.key])


def _measured_place(
    probe: Probe, weights: CapturedWeights, layer: nn.Module, alike: list[CapturedWeights], is_first: bool
) -> TokenInputs:
    """
    Where the tokens of a ``MultiheadAttention`` lie, if their count leaves that open.

    :param alike: Earlier weights on as many tokens. A later layer's tokens are mixed, and keep the places of those.
    :param is_first: Whether this is the layer's first call in the pass.
    """
    earlier = TokenInputs(alike[0].span, alike[0].owners) if alike else TokenInputs()
    if not weights.span:
        own = token_inputs(probe, layer) if is_first else TokenInputs()
        return own if own.span or len(probe.space.shape or ()) != 1 else earlier
    if weights.span.start == 0:
        return TokenInputs(weights.span)
    if alike:
        return earlier
    return TokenInputs(slice(0, weights.count - 1) if has_class_token_last(probe, layer) else weights.span)


def _inferred_span(probe: Probe, weights: CapturedWeights, layer: nn.Module, holder: LayerCall | None) -> slice | None:
    """One token more than there are rows or positions is taken for a class token, which comes first by custom."""
    count, over, shape = weights.count, weights.marker.over, list(probe.space.shape or ())
    if probe.is_image:
        return slice(count - math.prod(weights.grid), count) if weights.grid else None
    in_torso = layer in set(probe.torso.modules())
    # In a Dict's own extractor, a vector beside the rows may be as long as they are many.
    least_axes = 1 if probe.key is None or (in_torso and probe.torso is not probe.extractor) else 2
    if over == "tokens" and len(shape) >= least_axes:
        return slice(count - shape[0], count) if count - shape[0] in (0, 1) else None
    if over != "features":
        return None
    if in_torso:
        obs: Any = preprocess_obs(probe.inputs, probe.space, probe.policy.normalize_images)
        given = holder.args[0] if holder and holder.args else None
        reads_input = isinstance(given, th.Tensor) and th.equal(given.float().flatten(), obs.flatten())
        return slice(0, count) if reads_input and count == spaces.flatdim(probe.space) else None
    # SB3's own extractors hand flat inputs on among their features.
    if isinstance(probe.heads, RecurrentOutputs) or count != getattr(probe.extractor, "features_dim", None):
        return None
    if type(probe.extractor) is FlattenExtractor and probe.key is None:
        return slice(0, count)
    if not isinstance(probe.extractor, CombinedExtractor) or not isinstance(probe.torso, nn.Flatten):
        return None
    before = itertools.takewhile(lambda pair: pair[0] != probe.key, probe.torsos.items())
    start = sum(
        getattr(part, "features_dim", 0) or spaces.flatdim(probe.policy.observation_space[key]) for key, part in before
    )
    return slice(start, start + spaces.flatdim(probe.space))


def weights_to_draw(probe: Probe, captured: dict[str, CapturedWeights] | None = None) -> CapturedWeights | None:
    """
    Of those on the inputs: the probe's ``layer``, or else the actions' own, a gate, or the first self-attention.

    :param captured: The probe's weights, if they are at hand.
    """
    able = {name: each for name, each in (capture(probe) if captured is None else captured).items() if each.span}
    if probe.layer is None:
        return min(
            able.values(), key=lambda each: (each.marker.is_self_attention, "action" not in each.marker.per), default=None
        )
    if named := [each for name, each in able.items() if f".{probe.layer}." in f".{name}."]:
        return named[0]
    raise InputError(
        f"No attention called {probe.layer!r} lies on the observation.{did_you_mean(probe.layer, able)} "
        f"What does: {', '.join(able) or 'nothing'}."
    )


def why_not(probe: Probe) -> str:
    """Empty if some attention lies on the inputs."""
    if weights_to_draw(probe):
        return ""
    if is_ego(probe.policy, probe.key):
        return f"{probe.key!r} is the ego, which asks and gets no weight"
    if others := capture(probe):
        reason = (
            f"its attention ({', '.join(others)}) lies on channels or learned features, or on earlier steps, not on its input"
        )
        if probe.is_image and any(each.marker.over in ("positions", "tokens") and not each.grid for each in others.values()):
            reason += ". If it lies on patches, mark it with over='positions' and their shape=(rows, columns)"
        return reason
    if probe.target == "value":
        return "no attention serves the value (the critic never sees a gate, and a Q-network has no critic)"
    return "it has no attention, or none that is marked with AttentionWeights or mark_attention"


def attention_map(probe: Probe, choices: th.Tensor, weights: CapturedWeights | None = None) -> th.Tensor:
    """
    [B, K, h, w] or [B, K, D]: the chosen actions' weights, or the attention that each place receives.

    :param weights: In place of :func:`weights_to_draw`.
    """
    weights = weights or weights_to_draw(probe)
    assert weights is not None
    rows = weights.rows
    if weights.marker.is_self_attention:
        # Padding does not ask.
        asks = weights.present if rows.shape[1] == rows.shape[2] else None
        asks = th.ones_like(rows[..., :1]) if asks is None else asks[..., None]
        rows = (rows * asks).sum(dim=1, keepdim=True) / asks.sum(dim=1, keepdim=True).clamp_min(1)
    if weights.differs_by_action and rows.shape[1] == choices.shape[2]:
        maps = (choices.abs() / choices.abs().sum(dim=2, keepdim=True)) @ rows[:, :, weights.span]
    else:
        maps = rows[:, :, weights.span].mean(dim=1, keepdim=True).expand(-1, choices.shape[1], -1)
    if probe.is_image:
        return maps.unflatten(2, weights.grid)
    # A token's weight goes to each of its inputs.
    if weights.owners is not None:
        return F.pad(maps, (0, 1))[:, :, weights.owners.to(maps.device)]
    if isinstance(probe.space, spaces.MultiDiscrete) and maps.shape[2] == len(probe.space):
        return maps
    return maps.repeat_interleave(spaces.flatdim(probe.space) // maps.shape[2], dim=2)


def padding(probe: Probe, captured: dict[str, CapturedWeights], n_rows: int | None = None) -> th.Tensor | None:
    """
    [B, N]: the rows of a table that the attention takes for padding, if it says.

    :param n_rows: How many there are, if the table comes as a flat vector.
    """
    masks = [present[:, each.span] for each in captured.values() if each.span and (present := each.present) is not None]
    return next((~mask for mask in masks if mask.shape[1] == (n_rows or probe.space.shape[0])), None)
