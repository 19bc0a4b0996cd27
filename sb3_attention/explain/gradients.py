"""Grad-CAM (Manchin et al. 2019, Eq. 1 and 2) and HiResCAM."""

from itertools import pairwise

import torch as th
from torch import nn

from sb3_attention.explain.probe import Probe
from sb3_attention.nn import SelfAttention2d

_ACTIVATIONS = (nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh)


def last_map_layer(probe: Probe) -> nn.Module | None:
    """The activation after the torso's last convolution, or that convolution if none follows it."""
    blocks = {part for module in probe.torso.modules() if isinstance(module, SelfAttention2d) for part in module.modules()}
    layers = [module for module in probe.torso.modules() if module not in blocks and not isinstance(module, nn.BatchNorm2d)]
    found = None
    for layer, following in pairwise([*layers, None]):
        if isinstance(layer, nn.Conv2d):
            found = following if isinstance(following, _ACTIVATIONS) else layer
    return found if probe.is_image else None


def class_activation(probe: Probe, choices: th.Tensor, pool: bool) -> th.Tensor:
    """
    [B, K, h, w], for each of the K choices.

    :param pool: Weigh a channel by its mean gradient (Grad-CAM), or each position by its own (HiResCAM).
    """
    activations = []

    def cut(_module: nn.Module, _inputs: object, output: th.Tensor) -> th.Tensor:
        if output.ndim != 4:
            return output
        # The backward pass ends here, so it is short and works on frozen networks too.
        activations.append(output.detach().requires_grad_())
        return activations[-1].clone()

    layer = last_map_layer(probe)
    assert layer is not None
    # Copies, because tensors made in inference mode cannot enter a graph.
    with layer.register_forward_hook(cut), th.enable_grad():
        outputs = probe.rows(th.arange(probe.size)).outputs()
    maps = []
    for choice in choices.unbind(1):
        (gradient,) = th.autograd.grad(outputs, activations[-1], choice, retain_graph=True)
        weight = gradient.mean(dim=(2, 3), keepdim=True) if pool else gradient
        maps.append((weight * activations[-1]).sum(dim=1).relu())
    return th.stack(maps, dim=1)
