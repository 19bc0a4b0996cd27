"""``attention`` and ``saliency``."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from torch.nn import functional as F

from sb3_attention.errors import InputError
from sb3_attention.explain import gradients, perturbation, weights
from sb3_attention.explain.probe import Probe
from sb3_attention.registry import METHODS

_BATCH = 128


def attention(
    model: Any,
    obs: Any,
    *,
    state: Any = None,
    episode_start: np.ndarray | None = None,
    action_masks: np.ndarray | None = None,
    key: str | None = None,
) -> dict[str, np.ndarray]:
    """
    The attention inside a policy, for B observations and A actions. It is empty for a policy that has none.

    See :func:`saliency` for the arguments.

    :return: ``"focus"``: [B, A, D] over features or [B, A, h, w] over positions, with A = 1 for State Attention.
        ``"conv1"`` and ``"conv2"``: [B, N, N] for each self-attention block, with a row for each query position.
    """
    policy = getattr(model, "policy", model)
    if (
        key is None
        and isinstance(policy.observation_space, spaces.Dict)
        and "self-attention" not in weights.knock_outs(policy)
    ):
        # The gates cover every key.
        key = next(iter(policy.observation_space.spaces))
    probe = Probe(model, obs, "action", state, episode_start, action_masks, key)
    with probe.undisturbed():
        return read_attention(probe)


def saliency(
    model: Any,
    obs: Any,
    *,
    method: str = "grad-cam",
    action: Any = None,
    target: str = "action",
    per_frame: bool = False,
    n_frames: int | None = None,
    state: Any = None,
    episode_start: np.ndarray | None = None,
    action_masks: np.ndarray | None = None,
    key: str | None = None,
) -> np.ndarray:
    """
    Which parts of an observation matter to a score. The model is left exactly as it was.

    :param model: An SB3 model or its policy, with or without attention.
    :param obs: Whatever ``model.predict`` accepts. A single observation gives B = 1.
    :param method: ``"grad-cam"``, ``"hires-cam"``, ``"perturbation"`` or ``"attention"``.
    :param action: The index of the action to explain, or one for each observation. The default is the most likely.
        In other spaces than Discrete it is the index of one logit or dimension.
    :param target: ``"action"``, or ``"value"`` for the value estimate.
    :param per_frame: Perturb each of the stacked frames apart.
    :param n_frames: How many frames are stacked. The default is a third of the channels if that is whole, else all.
    :param state: A recurrent policy's state, as in ``predict``. So are ``episode_start`` and ``action_masks``.
    :param key: The key of a Dict observation. The default is its only image, or its only key.
    :return: [B, H, W], [B, frames, H, W] with ``per_frame``, or [B, D] over a vector.
        Each observation's map is divided by its maximum.
    """
    probe = Probe(model, obs, target, state, episode_start, action_masks, key)
    with probe.undisturbed():
        frames = count_frames(probe, n_frames) if per_frame else None
        return saliency_of(probe, method, probe.choose(action), frames).cpu().numpy()


def read_attention(probe: Probe) -> dict[str, np.ndarray]:
    blocks = weights.blocks(probe)
    return {
        name: (blocks[name].weights(x) if name in blocks else x).cpu().numpy() for name, x in weights.observe(probe).items()
    }


def count_frames(probe: Probe, n_frames: int | None = None) -> int:
    if not probe.is_image:
        raise InputError("per_frame needs an image. A vector's map already has a weight for each input.")
    channels = probe.images.shape[1]
    if n_frames is not None and (n_frames < 1 or channels % n_frames):
        raise InputError(f"The image has {channels} channels, which do not make {n_frames} frames.")
    return n_frames or (channels // 3 if channels % 3 == 0 else channels)


def frames_of(probe: Probe, n_frames: int | None = None) -> np.ndarray:
    """The first observation's stacked frames in grey, oldest first: uint8 [frames, H, W]."""
    image = probe.images[0].float().cpu().numpy()
    if probe.inputs.is_floating_point():
        image = 255 * (image - image.min()) / (np.ptp(image) or 1)
    return image.reshape(count_frames(probe, n_frames), -1, *image.shape[1:]).mean(axis=1).round().astype(np.uint8)


def available_methods(probe: Probe) -> list[str]:
    """The methods that work on this policy, observation and target."""
    has_map = gradients.last_map_layer(probe) is not None
    works = {
        "grad-cam": has_map,
        "hires-cam": has_map,
        "perturbation": isinstance(probe.space, spaces.Box | spaces.MultiBinary),
        "attention": weights.gates_on_inputs(probe) is not None or bool(weights.blocks(probe)),
    }
    return [method for method in METHODS if works[method]]


def check_method(probe: Probe, method: str, per_frame: bool = False) -> None:
    available = available_methods(probe)
    if method not in available:
        reasons = {
            "perturbation": "a discrete observation has no parts to remove",
            "attention": "no attention lies on its input"
            + (
                " (the critic never sees a gate)"
                if probe.target == "value"
                else " (there is none, or it is on learned features)"
            ),
            **dict.fromkeys(["grad-cam", "hires-cam"], "it needs an image and a convolution"),
        }
        instead = f"Use {' or '.join(map(repr, available))}." if available else "No method does."
        raise InputError(
            f"The method {method!r} does not work on this policy: {reasons.get(method, 'it is unknown')}. {instead}"
        )
    if per_frame and method != "perturbation":
        raise InputError("Only the method 'perturbation' can tell the frames apart: the first convolution merges them.")


def coarse_maps(probe: Probe, method: str, choices: th.Tensor, n_frames: int | None = None) -> th.Tensor:
    """A method's maps as it computes them, unscaled: [B, K, h, w], [B, K, n_frames, h, w] or [B, K, D]."""
    if method == "attention":
        return weights.attention_map(probe, choices)
    if method != "perturbation":
        return gradients.class_activation(probe, choices, pool=method == "grad-cam")
    if not probe.is_image:
        return perturbation.zeroed_inputs(probe, choices)
    maps = perturbation.blurred_patches(probe, choices, n_frames or 1)
    return maps if n_frames else maps.squeeze(2)


def saliency_of(probe: Probe, method: str, choice: th.Tensor, n_frames: int | None = None) -> th.Tensor:
    """One choice's maps, at the size of the input and from 0 to 1."""
    check_method(probe, method, n_frames is not None)
    chunks = [slice(start, start + _BATCH) for start in range(0, probe.size, _BATCH)]
    maps = th.cat([coarse_maps(probe.rows(chunk), method, choice[chunk], n_frames)[:, 0] for chunk in chunks])
    if probe.is_image:
        stacked = maps if n_frames else maps[:, None]
        maps = F.interpolate(stacked, probe.images.shape[2:], mode="bilinear", align_corners=method == "perturbation")
        maps = maps if n_frames else maps[:, 0]
    return maps / maps.amax(dim=tuple(range(1, maps.ndim)), keepdim=True).clamp_min(1e-30)
