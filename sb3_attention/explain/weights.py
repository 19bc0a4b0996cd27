"""Reading a policy's attention, and placing it on the observation. Nothing here knows any one network."""

import contextlib
import functools
import itertools
import math
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.explain.probe import Probe
from sb3_attention.nn import AttentionWeights
from sb3_attention.nn.foreign import is_multihead, mark_of, tapped
from sb3_attention.policies.trained.outputs import RecurrentOutputs


def is_self_attention(weights: AttentionWeights) -> bool:
    return "position" in weights.per or "token" in weights.per


def name_of(path: str, weights: AttentionWeights) -> str:
    return weights.name.replace("{}", ["", *path.split(".")][-2]) if weights.name else path


@dataclass
class Reading:
    """
    What passed through one ``AttentionWeights`` in one forward pass.

    :param values: As they passed.
    :param grid: The height and width of the map that they lie on, if they do.
    :param span: Which of them lie on the probe's inputs. ``None`` if they lie on learned features.
    :param folded: Whether parts of each observation went through the layer as a larger batch.
    """

    marker: AttentionWeights
    values: th.Tensor
    mask: th.Tensor | None
    grid: tuple[int, ...] | None = None
    span: slice | None = None
    folded: bool = False

    @property
    def is_self_attention(self) -> bool:
        return is_self_attention(self.marker)

    @property
    def rows(self) -> th.Tensor:
        """[B, R, N]: a row for each action, position or token, or one in all. Heads are averaged."""
        per = self.marker.per
        values = self.values.mean(dim=1 + per.index("head"), keepdim=True) if "head" in per else self.values
        return values.reshape(len(values), -1, math.prod(values.shape[1 + len(per) :]))

    @property
    def differs_by_action(self) -> bool:
        return "action" in self.marker.per and self.values.shape[1 + self.marker.per.index("action")] > 1

    def as_given(self) -> th.Tensor:
        """For ``attention()``: flattened positions get their map back, unless they also ask."""
        marker = self.marker
        values = self.values.mean(dim=1 + marker.per.index("head")) if marker.average_heads else self.values
        is_flat = self.values.ndim == len(marker.per) + 2 and (marker.over == "positions" or len(marker.parts or ()) == 1)
        return values.unflatten(-1, self.grid) if is_flat and self.grid and not self.is_self_attention else values

    @property
    def present(self) -> th.Tensor | None:
        """[B, N]: which are no padding, if a mask says."""
        if self.mask is None:
            return None
        return self.mask.bool().expand_as(self.values).reshape(len(self.values), -1, self.rows.shape[2]).any(dim=1)

    def received(self) -> th.Tensor:
        """[B, R, N]: in self-attention, the mean of the rows of those that are no padding."""
        rows = self.rows
        if not self.is_self_attention:
            return rows
        asking = th.ones_like(rows[..., :1])
        if (present := self.present) is not None and rows.shape[1] == rows.shape[2]:
            asking = present[..., None]
        return (rows * asking).sum(dim=1, keepdim=True) / asking.sum(dim=1, keepdim=True).clamp_min(1)


def observe(probe: Probe, every_key: bool = False) -> dict[str, Reading]:
    """All the attention that serves the probe's target, in the order in which it ran."""
    readings = _one_pass(probe, every_key)
    # Counts alone cannot tell two keys of one shape apart.
    guessed = {
        name for name, each in readings.items() if each.span and each.marker.over != "features" and not each.marker.parts
    }
    if guessed and (other := probe.scrambled()):
        for name, changed in _one_pass(other, every_key).items():
            if name in guessed and th.equal(readings[name].values, changed.values):
                readings[name].span = None
    return readings


def _one_pass(probe: Probe, every_key: bool) -> dict[str, Reading]:
    passes: list[tuple[str, Reading, Any]] = []
    grids: list[tuple[int, ...]] = []
    inputs: dict[str, Any] = {}
    layers = dict(probe.policy.named_modules())
    searched = set((probe.policy if probe.target == "action" else probe.heads.critic).modules())
    if not every_key:
        searched -= {module for part in probe.torsos.values() if part is not probe.torso for module in part.modules()}

    def note_map(_layer: nn.Module, _args: Any, output: Any) -> None:
        if isinstance(output, th.Tensor) and output.ndim == 4:
            grids.append(tuple(output.shape[2:]))

    def note_input(holder: str, _layer: nn.Module, args: tuple) -> None:
        inputs[holder] = args[0] if args else None

    def note_weights(path: str, marker: AttentionWeights, values: th.Tensor, mask: th.Tensor | None) -> None:
        if len(values) != probe.size and is_multihead(layers[path]) and mark_of(layers[path]) is None:
            # Nobody marked it, so it is no mistake that it has another batch. Windows or agents count as heads.
            if len(values) % probe.size:
                return warnings.warn(f"{path} is left out: its batch is not that of the observations.", stacklevel=1)
            return passes.append(
                (path, Reading(marker, values.reshape(probe.size, -1, *values.shape[2:]), None, folded=True), None)
            )
        # A copy, since the block may go on in place.
        reading = Reading(marker, values.clone(), mask, _grid(path, marker, values, probe.size, grids))
        passes.append((path, reading, inputs.get(path.rpartition(".")[0])))

    with tapped(probe.policy) as found, contextlib.ExitStack() as hooks:
        found = {path: marker for path, marker in found.items() if layers[path] in searched}
        if not found:
            return {}
        for path, marker in found.items():
            holder = path.rpartition(".")[0]
            hooks.enter_context(marker.watch(functools.partial(note_weights, path, marker)))
            hooks.enter_context(layers[holder].register_forward_pre_hook(functools.partial(note_input, holder)))
        for layer in probe.torso.modules() if probe.is_image else ():
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.AvgPool2d | nn.AdaptiveAvgPool2d | nn.AdaptiveMaxPool2d):
                hooks.enter_context(layer.register_forward_hook(note_map))
        probe.outputs()

    readings: dict[str, Reading] = {}
    taken = Counter(name_of(path, found[path]) for path in {path for path, _, _ in passes})
    for path, reading, given in passes:
        if reading.marker.parts:
            reading.grid, reading.span = _part(probe, path, reading)
        elif not reading.folded:
            reading.span = _span(probe, reading, layers[path], given)
        name = name_of(path, reading.marker) if taken[name_of(path, reading.marker)] == 1 else path
        # A layer may run more than once in a pass.
        names = itertools.chain([name], (f"{name}#{count}" for count in itertools.count(2)))
        readings[next(each for each in names if each not in readings)] = reading
    return readings


def _grid(path: str, marker: AttentionWeights, values: th.Tensor, size: int, grids: list[tuple[int, ...]]) -> Any:
    """The map that the weights lie on. This also checks their axes."""
    sides = [side for side in values.shape[1 + len(marker.per) :] if side > 1]
    if values.ndim < len(marker.per) + 2 or len(values) != size or len(sides) > 1 + (marker.over == "positions"):
        axes = ", ".join(["batch", *marker.per, "height, width" if marker.over == "positions" else marker.over])
        raise InputError(
            f"For {size} observation(s), the weights of {path} have the shape {list(values.shape)}, not [{axes}]. "
            "Put the batch first, and name any axes between with per=, as in per='head'."
        )
    count = math.prod(sides)
    if marker.shape or len(sides) == 2:
        grid = marker.shape or tuple(sides)
        if count - math.prod(grid) not in (0, 1):
            raise InputError(f"{path} has {count} weights, which do not make a map of shape {grid}.")
        return grid
    # Tokens may have a class token among them. An exact fit goes first, and then the latest map.
    extras = {"positions": [0], "tokens": [0, 1]}.get(marker.over, [])
    return next((grid for extra in extras for grid in reversed(grids) if math.prod(grid) + extra == count), None)


def _part(probe: Probe, path: str, reading: Reading) -> tuple[tuple[int, ...] | None, slice | None]:
    """The map and the span that the marker states for the probe's key."""
    parts = reading.marker.parts or {}
    ends = dict(zip(parts, itertools.accumulate(map(math.prod, parts.values())), strict=True))
    if max(ends.values()) != reading.rows.shape[2]:
        raise InputError(f"{path} has {reading.rows.shape[2]} weights, and its parts add up to {max(ends.values())}.")
    if probe.key not in parts or len(shape := parts[probe.key]) != 1 + probe.is_image:
        return None, None
    return tuple(shape) if probe.is_image else None, slice(ends[probe.key] - math.prod(shape), ends[probe.key])


def _span(probe: Probe, reading: Reading, layer: nn.Module, given: Any) -> slice | None:
    """One token more than there are rows or positions is taken for a class token, which comes first by custom."""
    count, over, shape = reading.rows.shape[2], reading.marker.over, list(probe.space.shape or ())
    if probe.is_image:
        return slice(count - math.prod(reading.grid), count) if reading.grid else None
    in_torso = layer in set(probe.torso.modules())
    # In a Dict's own extractor, a vector beside the rows may be as long as they are many.
    least_axes = 1 if probe.key is None or (in_torso and probe.torso is not probe.extractor) else 2
    if over == "tokens" and len(shape) >= least_axes:
        return slice(count - shape[0], count) if count - shape[0] in (0, 1) else None
    if over != "features":
        return None
    if in_torso:
        seen = preprocess_obs(probe.inputs, probe.space, probe.policy.normalize_images)
        assert isinstance(seen, th.Tensor)
        reads_input = isinstance(given, th.Tensor) and th.equal(given.float().flatten(), seen.flatten())
        return slice(0, count) if reads_input and count == spaces.flatdim(probe.space) else None
    return _span_of_features(probe) if count == getattr(probe.extractor, "features_dim", None) else None


def _span_of_features(probe: Probe) -> slice | None:
    """Where SB3's own extractors put the inputs among their features."""
    if isinstance(probe.heads, RecurrentOutputs):
        return None
    if type(probe.extractor) is FlattenExtractor and probe.key is None:
        return slice(0, probe.extractor.features_dim)
    if not isinstance(probe.extractor, CombinedExtractor) or not isinstance(probe.torso, nn.Flatten):
        return None
    start = 0
    for key, part in probe.torsos.items():
        width = getattr(part, "features_dim", None) or spaces.flatdim(probe.policy.observation_space[key])
        if key == probe.key:
            return slice(start, start + width)
        start += width
    return None


def on_inputs(probe: Probe) -> Reading | None:
    """The attention to draw: the probe's ``layer``, or else the actions' own, a gate, or the first self-attention."""
    readings = observe(probe)
    able = {name: reading for name, reading in readings.items() if reading.span is not None}
    if probe.layer is None:
        return min(able.values(), key=lambda each: (each.is_self_attention, "action" not in each.marker.per), default=None)
    named = [reading for name, reading in able.items() if f".{probe.layer}." in f".{name}."]
    if not named:
        raise InputError(
            f"No attention called {probe.layer!r} lies on the observation.{did_you_mean(probe.layer, able)} "
            f"What does: {', '.join(able) or 'nothing'}."
        )
    return named[0]


def padding(probe: Probe, readings: dict[str, Reading]) -> th.Tensor | None:
    """[B, N]: the rows of a table that the attention takes for padding, if it says."""
    on_rows = [each for each in readings.values() if each.span] if probe.is_table else []
    masks = [present[:, each.span] for each in on_rows if (present := each.present) is not None]
    return next((~mask for mask in masks if mask.shape[1] == probe.space.shape[0]), None)


def attention_map(probe: Probe, choices: th.Tensor) -> th.Tensor:
    """[B, K, h, w] or [B, K, D]: the chosen actions' weights, or the attention that each place receives."""
    reading = on_inputs(probe)
    assert reading is not None
    rows = reading.received()[:, :, reading.span]
    if reading.differs_by_action and rows.shape[1] == choices.shape[2]:
        maps = (choices.abs() / choices.abs().sum(dim=2, keepdim=True)) @ rows
    else:
        maps = rows.mean(dim=1, keepdim=True).expand(-1, choices.shape[1], -1)
    if probe.is_image:
        return maps.unflatten(2, reading.grid)
    # A token's weight goes to each input in its row.
    return maps.repeat_interleave(spaces.flatdim(probe.space) // maps.shape[2], dim=2)
