"""Grad-CAM (Manchin et al. 2019, Eq. 1 and 2) and HiResCAM."""

import itertools

import torch as th
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.explain import targets
from sb3_attention.explain.probe import LayerCall, Probe
from sb3_attention.nn.foreign import has_weights, layers_named
from sb3_attention.nn.modes import without_cudnn

_ACTIVATIONS = (nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Mish, nn.Tanh)


def why_not(probe: Probe) -> str:
    """Empty if there is a map, and the outputs have a gradient with respect to it."""
    if not probe.is_image or _target_layer(probe) is None:
        return "it needs an image, and a convolution that leaves more than one position"
    if _gradients(probe, targets.choose(probe, 0))[1][0] is None:
        return "no gradient reaches its map, as under torch.no_grad"
    return ""


def grad_cam(probe: Probe, choices: th.Tensor) -> th.Tensor:
    """[B, K, h, w], for each of the K choices: each channel weighted by its mean gradient."""
    activation, gradients = _gradients(probe, choices)
    return th.stack([(each.mean(dim=(2, 3), keepdim=True) * activation).sum(dim=1).relu() for each in gradients], dim=1)


def hires_cam(probe: Probe, choices: th.Tensor) -> th.Tensor:
    """The same, with each value weighted by its own gradient."""
    activation, gradients = _gradients(probe, choices)
    return th.stack([(each * activation).sum(dim=1).relu() for each in gradients], dim=1)


def _gradients(probe: Probe, choices: th.Tensor) -> tuple[th.Tensor, list]:
    """The map, and each choice's gradient or ``None``. The backward pass ends at the map, so frozen networks work too."""
    target = _target_layer(probe)
    assert target is not None
    calls, activations = itertools.count(), []

    def cut(_layer: nn.Module, _args: tuple, output: th.Tensor) -> th.Tensor:
        if next(calls) != target[1]:
            return output
        activations.append(output.detach().requires_grad_())
        return activations[0].clone()

    with target[0].register_forward_hook(cut), without_cudnn(), th.inference_mode(False):
        # Copies, because tensors made in inference mode cannot enter a graph.
        outputs, each_choice = probe.select(th.arange(probe.size)).outputs(grad=True), choices.clone().unbind(1)
        if not outputs.requires_grad:
            return activations[0], [None]
        gradients = [
            th.autograd.grad(outputs, activations, each, retain_graph=True, allow_unused=True) for each in each_choice
        ]
    return activations[0].detach(), [gradient for (gradient,) in gradients]


def _target_layer(probe: Probe) -> tuple[nn.Module, int] | None:
    """
    The layer whose map to weigh, and the number of that call of it.

    It is the probe's ``layer``, or else the last convolution, activation or attention block with more than one position.
    """
    first = probe.select(slice(1))
    if probe.layer is not None:
        calls = first.trace(layers_named(probe.policy, probe.layer))
        last = next(filter(_is_map, reversed(calls)), None)
        if last is None or last.output.shape[2:] == (1, 1):
            raise InputError(f"The layer {probe.layer!r} gives no map with more than one position for this {probe.target}.")
    else:
        layers = list(probe.torso.modules())
        blocks = [
            each for each in layers[1:] if not isinstance(each, nn.Sequential) and any(map(has_weights, each.children()))
        ]
        watched = [*blocks, *(layer for layer in layers if isinstance(layer, (nn.Conv2d, *_ACTIVATIONS)))]
        maps = list(filter(_is_map, calls := first.trace(watched)))
        if probe.torso is probe.extractor and (other := first.scrambled()):
            pairs = zip(maps, filter(_is_map, other.trace(watched)), strict=False)
            maps = [call for call, changed in pairs if not th.equal(call.output, changed.output)]
        # A block's own convolutions make scores, keys and queries, unless they are all that there is.
        inside = {part for block in blocks for part in block.modules()} - set(blocks)
        last = _last_features([call for call in maps if call.layer not in inside]) or _last_features(maps)
    return last and (last.layer, [call is last for call in calls if call.layer is last.layer].index(True))


def _is_map(call: LayerCall) -> bool:
    return call.gives_map and len(call.output) == 1


def _last_features(maps: list[LayerCall]) -> LayerCall | None:
    found = None
    for call in maps:
        # One channel is a gate's score. An activation with other channels than its convolution has them last.
        channels = call.output.shape[1] if isinstance(call.layer, nn.Conv2d) else found and found.output.shape[1]
        if call.output.shape[1] == channels != 1 and call.output.shape[2:] != (1, 1):
            found = call
    return found
