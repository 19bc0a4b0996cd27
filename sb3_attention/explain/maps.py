"""``attention`` and ``saliency``."""

import warnings
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch.nn import functional as F

from sb3_attention.errors import InputError
from sb3_attention.explain import gradients, perturbation, weights
from sb3_attention.explain.environment import stacked_frames
from sb3_attention.explain.probe import Probe, likely_keys
from sb3_attention.nn.grid import CODES
from sb3_attention.policies.trained.outputs import RecurrentOutputs, policy_of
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
        ``"queries"``: [B, A, N] over N tokens or [B, A, h, w] over positions, averaged over heads.
        Any other weights are under their module's path, in the shape in which they passed through it.
        Those of a ``MultiheadAttention`` are [B, heads, queries, keys].
    """
    space = policy_of(model).observation_space
    every_key = key is None and isinstance(space, spaces.Dict)
    key = default_key(policy_of(model)) if every_key else key
    probe = Probe(model, obs, "action", state, episode_start, action_masks, key)
    _warn_of_missing_state(probe, episode_start)
    with probe.undisturbed():
        return {name: reading.as_given().cpu().numpy() for name, reading in weights.observe(probe, every_key).items()}


def saliency(
    model: Any,
    obs: Any,
    *,
    method: str = "hires-cam",
    action: Any = None,
    target: str = "action",
    per_frame: bool = False,
    n_frames: int | None = None,
    state: Any = None,
    episode_start: np.ndarray | None = None,
    action_masks: np.ndarray | None = None,
    key: str | None = None,
    layer: str | None = None,
) -> np.ndarray:
    """
    Which parts of an observation matter to a score. The model is left exactly as it was.

    :param model: An SB3 model or its policy, with or without attention.
    :param obs: Whatever ``model.predict`` accepts. A single observation gives B = 1.
    :param method: ``"hires-cam"``, ``"grad-cam"``, ``"perturbation"`` or ``"attention"``.
    :param action: The index of the action to explain, or one for each observation. The default is the most likely.
        In other spaces than Discrete it is the index of one logit or dimension.
    :param target: ``"action"``, or ``"value"`` for the value estimate.
    :param per_frame: Perturb each of the stacked frames apart.
    :param n_frames: How many frames are stacked. The default is what the model's environment stacks. Without one, it is
        a third of the channels if that is whole, and else all of them. A small grid is one frame.
    :param state: A recurrent policy's state, as in ``predict``. So are ``episode_start`` and ``action_masks``.
    :param key: The key of a Dict observation. The default is its only image, or its only key.
    :param layer: For Grad-CAM and HiResCAM, the layer whose map to weigh, by the end of its path. For ``"attention"``,
        a key of :func:`attention`.
    :return: [B, H, W], [B, frames, H, W] with ``per_frame``, or [B, D] over a vector.
        Each observation's map is divided by its maximum.
    """
    probe = Probe(model, obs, target, state, episode_start, action_masks, key, layer)
    _warn_of_missing_state(probe, episode_start)
    if per_frame and n_frames is None and getattr(model, "env", None) is not None:
        n_frames = stacked_frames(model.env)
    with probe.undisturbed():
        frames = count_frames(probe, n_frames) if per_frame else None
        check_method(probe, method, per_frame)
        return saliency_of(probe, method, probe.choose(action), frames).cpu().numpy()


def default_key(policy: Any) -> str | None:
    return likely_keys(policy)[0] if isinstance(policy.observation_space, spaces.Dict) else None


def _warn_of_missing_state(probe: Probe, episode_start: np.ndarray | None) -> None:
    if isinstance(probe.heads, RecurrentOutputs) and probe.state is None and not np.all(episode_start):
        warnings.warn(
            "A recurrent policy with no state= is explained as at an episode's first step. Pass the state that went "
            "into predict, or use record(), which keeps it along the episode.",
            stacklevel=3,
        )


def count_frames(probe: Probe, n_frames: int | None = None) -> int:
    if not probe.is_image:
        raise InputError("per_frame needs an image. A vector's map already has a weight for each input.")
    channels = probe.images.shape[1]
    if n_frames is not None and (n_frames < 1 or channels % n_frames):
        raise InputError(f"The image has {channels} channels, which do not make {n_frames} frames.")
    return n_frames or (1 if probe.is_grid else channels // 3 if channels % 3 == 0 else channels)


def frames_of(probe: Probe, n_frames: int | None = None) -> np.ndarray:
    """The first observation's stacked frames in grey, oldest first: uint8 [frames, H, W]."""
    image = probe.images[0].float().cpu().numpy()
    if probe.is_grid and not (is_image_space(probe.space) and image.max() >= CODES):
        # Its channels are kinds of thing, so each gets a brightness of its own.
        frames = image.reshape(count_frames(probe, n_frames), -1, *image.shape[1:])
        image = np.einsum("fchw,c->fhw", frames, np.arange(frames.shape[1]) + 2.0)
        return (255 * (image - image.min()) / (np.ptp(image) or 1)).round().astype(np.uint8)
    if not is_image_space(probe.space):
        image = 255 * (image - image.min()) / (np.ptp(image) or 1)
    return image.reshape(count_frames(probe, n_frames), -1, *image.shape[1:]).mean(axis=1).round().astype(np.uint8)


def _why_not(probe: Probe, method: str) -> str:
    """Empty if the method works on this policy, observation and target."""
    if method == "perturbation":
        return (
            "" if isinstance(probe.space, spaces.Box | spaces.MultiBinary) else "a discrete observation has no parts to remove"
        )
    if method in ("grad-cam", "hires-cam"):
        return gradients.why_not(probe)
    if method != "attention":
        return "it is unknown"
    first = probe.rows(slice(1))
    if weights.on_inputs(first):
        return ""
    if others := weights.observe(first):
        unplaced = probe.is_image and any(
            each.marker.over in ("positions", "tokens") and not each.grid for each in others.values()
        )
        advice = ". If it lies on patches, mark it with over='positions' and their shape=(rows, columns)" * unplaced
        return f"its attention ({', '.join(others)}) lies on channels or learned features, not on its input{advice}"
    if probe.target == "value":
        return "no attention serves the value (the critic never sees a gate, and a Q-network has no critic)"
    return "it has no attention, or none that is marked with AttentionWeights or mark_attention"


def available_methods(probe: Probe) -> list[str]:
    return [method for method in METHODS if not _why_not(probe.at_layer(None), method)]


def check_method(probe: Probe, method: str, per_frame: bool = False) -> None:
    if reason := _why_not(probe, method):
        available = available_methods(probe)
        instead = f"Use {' or '.join(map(repr, available))}." if available else "No method does."
        raise InputError(f"The method {method!r} does not work on this policy: {reason}. {instead}")
    if per_frame and method != "perturbation":
        raise InputError("Only the method 'perturbation' can tell the frames apart: the first convolution merges them.")
    if probe.layer is not None and method == "perturbation":
        raise InputError("The method 'perturbation' changes the observation, and takes no layer.")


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
    maps = sized_maps(probe, method, choice, n_frames)
    return maps / maps.amax(dim=tuple(range(1, maps.ndim)), keepdim=True).clamp_min(1e-30)


def sized_maps(probe: Probe, method: str, choice: th.Tensor, n_frames: int | None = None) -> th.Tensor:
    chunks = [slice(start, start + _BATCH) for start in range(0, probe.size, _BATCH)]
    maps = th.cat([coarse_maps(probe.rows(chunk), method, choice[chunk], n_frames)[:, 0] for chunk in chunks])
    if probe.is_image:
        stacked = maps if n_frames else maps[:, None]
        maps = F.interpolate(stacked, probe.images.shape[2:], mode="bilinear", align_corners=method == "perturbation")
        maps = maps if n_frames else maps[:, 0]
    return maps
