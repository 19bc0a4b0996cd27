"""Saliency by removing information: Greydanus et al. 2018, *Visualizing and Understanding Atari Agents*."""

import math

import torch as th
from gymnasium import spaces
from scipy.ndimage import gaussian_filter

from sb3_attention.explain.probe import Probe

# In pixels.
BLUR_SIGMA, MASK_SIGMA, STRIDE = 3.0, 5.0, 5
# About 48 stacks of Atari frames: large enough to hide the cost of a call, small enough to stay in cache.
BATCH_VALUES = 1_400_000


def why_not(probe: Probe) -> str:
    return "" if isinstance(probe.space, spaces.Box | spaces.MultiBinary) else "a discrete observation has no parts to remove"


def perturbation(probe: Probe, choices: th.Tensor) -> th.Tensor:
    """[B, K, h, w] or [B, K, D], for each of the K choices."""
    return blurred_patches(probe, choices, 1).squeeze(2) if probe.is_image else _zeroed_inputs(probe, choices)


def blurred_patches(probe: Probe, choices: th.Tensor, n_frames: int) -> th.Tensor:
    """
    [B, K, n_frames, h, w]: how far each chosen score moves when one patch is blurred.

    The patches' centres run from the first pixel to the last. In a small grid a patch is one cell, which is set to zero.

    :param n_frames: The number of groups of channels to blur one at a time.
    """
    images = probe.images.float().permute(0, 2, 3, 1).contiguous()
    _, height, width, channels = images.shape
    rows, columns = (
        th.eye(side, device=images.device) if probe.is_grid else _bumps(side, images.device) for side in (height, width)
    )
    frame_of_channel = th.arange(channels, device=images.device) // (channels // n_frames)
    patches = th.cartesian_prod(th.arange(len(rows)), th.arange(len(columns)))
    maps = []
    for index, image in enumerate(images):
        blurred = th.as_tensor(gaussian_filter(image.cpu().numpy(), (BLUR_SIGMA, BLUR_SIGMA, 0)), device=image.device)
        blurred, outputs = blurred * (not probe.is_grid), []
        for frame in range(n_frames):
            # A patch's mask is a row's bump times a column's, so the columns are applied once.
            by_column = (blurred - image) * (frame_of_channel == frame) * columns[:, None, :, None]
            for chunk in patches.split(max(BATCH_VALUES // image.numel(), 1)):
                changed = by_column[chunk[:, 1]].mul_(rows[chunk[:, 0], :, None, None]).add_(image)
                outputs.append(_outputs(probe, index, changed.permute(0, 3, 1, 2)))
        maps.append(_change(probe, index, th.cat(outputs), choices).unflatten(1, (n_frames, len(rows), len(columns))))
    return th.stack(maps)


def _zeroed_inputs(probe: Probe, choices: th.Tensor) -> th.Tensor:
    """[B, K, D]: how far each chosen score moves when one input is set to zero."""
    vectors = probe.inputs.float().flatten(1)
    # Zero may lie outside the space's bounds, but those say nothing of what VecNormalize has made of an input.
    each = th.arange(vectors.shape[1], device=vectors.device)
    maps = []
    for index, vector in enumerate(vectors):
        changed = (th.where(chunk[:, None] == each, 0.0, vector) for chunk in each.split(256))
        outputs = th.cat([_outputs(probe, index, rows.unflatten(1, probe.space.shape)) for rows in changed])
        maps.append(_change(probe, index, outputs, choices))
    return th.stack(maps)


def _bumps(side: int, device: th.device) -> th.Tensor:
    """[centres, side]: Gaussians of height one."""
    centres = th.linspace(0, side - 1, math.ceil((side - 1) / STRIDE) + 1, device=device)
    bumps = th.exp(-((th.arange(side, device=device) - centres[:, None]) ** 2) / (2 * MASK_SIGMA**2))
    # The far tails would be denormal numbers, which are very slow on some CPUs.
    return bumps.masked_fill(bumps < 1e-6, 0)


def _outputs(probe: Probe, index: int, inputs: th.Tensor) -> th.Tensor:
    """The outputs for several versions of observation ``index``."""
    has_context = probe.key is not None or probe.state is not None
    return (probe.select([index] * len(inputs)) if has_context else probe).outputs(inputs)


def _change(probe: Probe, index: int, outputs: th.Tensor, choices: th.Tensor) -> th.Tensor:
    original = probe.select([index]).outputs()
    # Each output's own move, since those of a continuous action can be opposite.
    change = choices[index].abs() @ (outputs - original).abs().T
    # Batches of different sizes round differently, and scaling to 0..1 would turn that into a picture.
    return change.masked_fill(change < 1e-6 * original.abs().max(), 0)
