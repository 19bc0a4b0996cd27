"""Grad-CAM (Manchin et al. 2019, Eq. 1 and 2) and HiResCAM."""

import contextlib
import itertools
from typing import Any, NamedTuple

import torch as th
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.explain.marks import layers_named
from sb3_attention.explain.probe import Probe
from sb3_attention.nn.foreign import has_weights

_ACTIVATIONS = (nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Mish, nn.Tanh)


class Output(NamedTuple):
    """One call of a layer, which may have several in a pass, and the [C, h, w] that it gave."""

    layer: nn.Module
    call: int
    values: th.Tensor


def last_map(probe: Probe) -> Output | None:
    """The probe's ``layer``, or else the last convolution, activation or attention block that gives more than one position."""
    if not probe.is_image:
        return None
    if probe.layer is not None:
        named = _outputs(probe, layers_named(probe.policy, probe.layer))
        if not named or named[-1].values.shape[1:] == (1, 1):
            raise InputError(f"The layer {probe.layer!r} gives no map with more than one position for this {probe.target}.")
        return named[-1]
    layers = list(probe.torso.modules())
    blocks = [layer for layer in layers[1:] if _is_block(layer)]
    watched = list(dict.fromkeys([*(layer for layer in layers if isinstance(layer, (nn.Conv2d, *_ACTIVATIONS))), *blocks]))
    outputs = _outputs(probe, watched)
    if probe.torso is probe.extractor and (other := probe.scrambled()):
        pairs = zip(outputs, _outputs(other, watched), strict=False)
        outputs = [output for output, changed in pairs if not th.equal(output.values, changed.values)]
    # A block's own convolutions make scores, keys and queries, unless they are all that there is.
    inside = {part for block in blocks for part in block.modules()} - set(blocks)
    return _last([output for output in outputs if output.layer not in inside]) or _last(outputs)


def _last(outputs: list[Output]) -> Output | None:
    found = None
    for output in outputs:
        # One channel is a gate's score. An activation with other channels than its convolution has them last.
        channels = len(output.values) if isinstance(output.layer, nn.Conv2d) else found and len(found.values)
        if len(output.values) == channels != 1 and output.values.shape[1:] != (1, 1):
            found = output
    return found


def _is_block(layer: nn.Module) -> bool:
    return not isinstance(layer, nn.Sequential) and any(map(has_weights, layer.children()))


def _outputs(probe: Probe, layers: list[nn.Module]) -> list[Output]:
    outputs, calls = [], {layer: itertools.count() for layer in layers}

    def note(layer: nn.Module, _inputs: Any, output: Any) -> None:
        call = next(calls[layer])
        if isinstance(output, th.Tensor) and output.ndim == 4 and len(output) == 1:
            outputs.append(Output(layer, call, output[0]))

    with contextlib.ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(note))
        probe.rows(slice(1)).outputs()
    return outputs


def why_not(probe: Probe) -> str:
    """Empty if there is a map, and the outputs have a gradient with respect to it."""
    first = probe.rows(slice(1))
    if (chosen := last_map(first)) is None:
        return "it needs an image, and a convolution that leaves more than one position"
    outputs, activation = _cut_at(first, chosen)
    if not outputs.requires_grad or th.autograd.grad(outputs, activation, th.ones_like(outputs), allow_unused=True)[0] is None:
        return "no gradient reaches its map, as under torch.no_grad"
    return ""


def class_activation(probe: Probe, choices: th.Tensor, pool: bool) -> th.Tensor:
    """
    [B, K, h, w], for each of the K choices.

    :param pool: Weigh a channel by its mean gradient (Grad-CAM), or each position by its own (HiResCAM).
    """
    chosen = last_map(probe)
    assert chosen is not None
    outputs, activation = _cut_at(probe, chosen)
    maps = []
    for choice in choices.unbind(1):
        (gradient,) = th.autograd.grad(outputs, activation, choice, retain_graph=True)
        weight = gradient.mean(dim=(2, 3), keepdim=True) if pool else gradient
        maps.append((weight * activation).sum(dim=1).relu())
    return th.stack(maps, dim=1)


def _cut_at(probe: Probe, chosen: Output) -> tuple[th.Tensor, th.Tensor]:
    """The outputs and the map. The backward pass ends at the map, so it is short and works on frozen networks too."""
    calls, activations = itertools.count(), []

    def cut(_module: nn.Module, _inputs: object, output: th.Tensor) -> th.Tensor:
        if next(calls) != chosen.call:
            return output
        activations.append(output.detach().requires_grad_())
        return activations[0].clone()

    # Copies, because tensors made in inference mode cannot enter a graph.
    with chosen.layer.register_forward_hook(cut), th.enable_grad():
        return probe.rows(th.arange(probe.size)).outputs(), activations[0]
