"""``attention`` and ``saliency``, and the table of the methods that make a map."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.preprocessing import is_image_space
from torch.nn import functional as F

from sb3_attention.errors import InputError
from sb3_attention.explain import gradients, perturbation, targets, weights
from sb3_attention.explain.environment import stacked_frames
from sb3_attention.explain.probe import PolicyInput, Probe, likely_keys
from sb3_attention.nn.grid import CODES
from sb3_attention.policies.trained.outputs import RecurrentOutputs, policy_of

_BATCH = 128


class Method(NamedTuple):
    """
    :param why_not: Says why it does not work on a probe. It is empty if it does.
    :param maps: From [B, K, A] choices to [B, K, h, w] or [B, K, D] maps, unscaled and at the method's own size.
    """

    why_not: Callable[[Probe], str]
    maps: Callable[[Probe, th.Tensor], th.Tensor]


METHODS = {
    "grad-cam": Method(gradients.why_not, gradients.grad_cam),
    "hires-cam": Method(gradients.why_not, gradients.hires_cam),
    "perturbation": Method(perturbation.why_not, perturbation.perturbation),
    "attention": Method(weights.why_not, weights.attention_map),
}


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
        ``"memory"``: [B, window], where index k is k steps ago, averaged over heads. A second layer is ``"memory#2"``.
        Any other weights are under their module's path, in the shape in which they passed through it.
        Those of a ``MultiheadAttention`` are [B, heads, queries, keys].
    """
    probe = Probe(model, PolicyInput(obs, state, episode_start, action_masks), key=key or likely_keys(policy_of(model))[0])
    _warn_of_missing_state(probe, episode_start)
    return {name: each.as_given().cpu().numpy() for name, each in weights.capture(probe, every_key=key is None).items()}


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
    probe = Probe(model, PolicyInput(obs, state, episode_start, action_masks), target, key, layer)
    _warn_of_missing_state(probe, episode_start)
    if per_frame and n_frames is None and getattr(model, "env", None) is not None:
        n_frames = stacked_frames(model.env)
    frames = count_frames(probe, n_frames) if per_frame else None
    check_method(probe, method, per_frame)
    return scaled(sized_maps(probe, method, targets.choose(probe, action), frames)).cpu().numpy()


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


def grey_frames(probe: Probe, n_frames: int | None = None) -> np.ndarray:
    """The first observation's stacked frames in grey, oldest first: uint8 [frames, H, W]."""
    image = probe.images[0].float().cpu().numpy()
    frames = image.reshape(count_frames(probe, n_frames), -1, *image.shape[1:])
    if probe.is_grid and not (is_image_space(probe.space) and image.max() >= CODES):
        # Its channels are kinds of thing, so each gets a brightness of its own.
        frames = np.einsum("fchw,c->fhw", frames, np.arange(frames.shape[1]) + 2.0)[:, None]
    elif is_image_space(probe.space):
        return frames.mean(axis=1).round().astype(np.uint8)
    return (255 * (frames - frames.min()) / (np.ptp(frames) or 1)).mean(axis=1).round().astype(np.uint8)


def available_methods(probe: Probe) -> list[str]:
    first = probe.select(slice(1)).replace(layer=None)
    return [name for name, method in METHODS.items() if not method.why_not(first)]


def check_method(probe: Probe, method: str, per_frame: bool = False) -> None:
    if reason := METHODS[method].why_not(probe.select(slice(1))) if method in METHODS else "it is unknown":
        available = available_methods(probe)
        instead = f"Use {' or '.join(map(repr, available))}." if available else "No method does."
        raise InputError(f"The method {method!r} does not work on this policy: {reason}. {instead}")
    if per_frame and method != "perturbation":
        raise InputError("Only the method 'perturbation' can tell the frames apart: the first convolution merges them.")
    if probe.layer is not None and method == "perturbation":
        raise InputError("The method 'perturbation' changes the observation, and takes no layer.")


def sized_maps(probe: Probe, method: str, choice: th.Tensor, n_frames: int | None = None) -> th.Tensor:
    """One choice's maps, at the size of the input and unscaled. With ``n_frames``, each frame is perturbed apart."""
    batches = [(probe.select(slice(at, at + _BATCH)), choice[at : at + _BATCH]) for at in range(0, probe.size, _BATCH)]
    if n_frames:
        maps = th.cat([perturbation.blurred_patches(*batch, n_frames)[:, 0] for batch in batches])
    else:
        maps = th.cat([METHODS[method].maps(*batch) for batch in batches])
    maps = enlarged(probe, method, maps)
    return maps if n_frames else maps[:, 0]


def enlarged(probe: Probe, method: str, maps: th.Tensor) -> th.Tensor:
    """A method's [B, K, h, w] maps at the size of the image. Those of a vector stay as they are."""
    if not probe.is_image:
        return maps
    return F.interpolate(maps, probe.images.shape[2:], mode="bilinear", align_corners=method == "perturbation")


def scaled(maps: th.Tensor) -> th.Tensor:
    """Each observation's map, divided by its maximum."""
    return maps / maps.amax(dim=tuple(range(1, maps.ndim)), keepdim=True).clamp_min(1e-30)
