"""What the policies need to know about observation and action spaces."""

import copy
import math
import warnings
from typing import Any, Literal, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.preprocessing import is_image_space

from sb3_attention.errors import InputError

Layout = Literal["CHW", "HWC", "WCH", "HW"]
# The smallest side from which the three convolutions leave one position.
MIN_SIDE = 36
CHANNELS_FIRST = (
    "SB3 moves the channels to the front only for uint8 pixels from 0 to 255. Have the environment give such pixels, "
    "or floats as obs.transpose(2, 0, 1), in a space of that shape and with normalize_images=False in policy_kwargs."
)


class ImageLayout(NamedTuple):
    """
    How a network reads an image or a grid. ``axes.py`` decides it.

    :param axes: Channels, height and width, in the order in which the policy gets them.
    :param is_grid: Whether it gets the grid's convolutions in place of the Atari torso's.
    """

    axes: Layout
    is_grid: bool


def count_axes(space: spaces.Space) -> int:
    """SB3 hands a discrete observation over one-hot, so that has none of its own."""
    return len(space.shape or ()) if isinstance(space, spaces.Box | spaces.MultiBinary) else 0


def is_large(space: spaces.Space) -> bool:
    """Whether it has three axes, and with its channels at one end or the other is large enough for the Atari torso."""
    return isinstance(space, spaces.Box) and len(space.shape) == 3 and min(space.shape[1], max(space.shape[::2])) >= MIN_SIDE


def is_image(space: spaces.Space, normalized_image: bool = False) -> bool:
    """Whether SB3 calls it an image, or it is large enough to be one."""
    return is_image_space(space, normalized_image=normalized_image) or is_large(space)


def image_keys(space: spaces.Space, normalized_image: bool = False) -> list[str]:
    """The keys of a Dict observation to which SB3's ``MultiInputPolicy`` gives a CNN."""
    if not isinstance(space, spaces.Dict):
        return []
    return [key for key, part in space.spaces.items() if is_image_space(part, normalized_image=normalized_image)]


def parts_of(space: spaces.Space) -> dict[Any, Any]:
    """A Dict's spaces by key, or any other space under ``None``."""
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}


def space_of(parts: dict[Any, spaces.Space]) -> spaces.Space:
    """The reverse of :func:`parts_of`. The keys keep their order."""
    return parts[None] if None in parts else spaces.Dict(list(parts.items()))


def by_key(obs: Any) -> dict[Any, Any]:
    """A Dict observation as it is, or any other under the key ``None``."""
    return obs if isinstance(obs, dict) else {None: obs}


def observation_of(parts: dict[Any, Any]) -> Any:
    """The reverse of :func:`by_key`."""
    return parts.get(None, parts)


def random_observations(space: spaces.Space, count: int) -> Any:
    """A batch, which is the same at every call."""
    batched = batch_space(copy.deepcopy(space), count)
    batched.seed(0)
    return batched.sample()


def is_grid(space: spaces.Space) -> bool:
    """Whether it could be a map, but is too small for the Atari torso."""
    if count_axes(space) == 2:
        return min(space.shape or ()) < MIN_SIDE
    return count_axes(space) == 3 and not is_large(space)


def to_channels_first(images: th.Tensor, axes: Layout) -> th.Tensor:
    """A batch as [B, C, H, W]."""
    return images[:, None] if axes == "HW" else images.permute(0, *(1 + axes.index(axis) for axis in "CHW"))


def from_channels_first(images: th.Tensor, axes: Layout) -> th.Tensor:
    return images[:, 0] if axes == "HW" else images.permute(0, *(1 + "CHW".index(axis) for axis in axes))


def check_image(space: spaces.Space) -> None:
    """Refuse what the convolutions cannot read."""
    check_not_misshapen_image(space)
    if not (is_image(space) or is_grid(space)):
        raise InputError(
            f"Self-attention needs an image or a grid, but the observation is {describe(space)}. "
            "Use 'action-queries', 'asf', 'state-attention' or 'baseline', which also take vectors. "
            "If a wrapper flattens a grid, as the zoo's MiniGrid entry does, leave it out: see -conf action-queries."
        )


def flattened_images(space: spaces.Dict, normalized_image: bool = False) -> str:
    """A message if SB3 would take one of these images for a huge vector."""
    images = image_keys(space, normalized_image)
    return " ".join(
        f"SB3 flattens the key {key!r}, as it does not hold uint8 pixels from 0 to 255. "
        "If it is an image that is already normalised, pass normalize_images=False in policy_kwargs."
        for key, part in space.spaces.items()
        if is_image(part) and key not in images
    )


def attended_keys(space: spaces.Dict, normalized_image: bool = False) -> list[str]:
    """The keys that get self-attention: the images, or else the grids. A Dict with none, or with one missed, is refused."""
    if missed := flattened_images(space, normalized_image):
        raise InputError(missed)
    grids = [key for key, part in space.spaces.items() if is_grid(part)]
    found = image_keys(space, normalized_image) or [key for key in grids if len(space[key].shape or ()) == 3] or grids
    if not found:
        keys = "; ".join(f"{key!r} is {describe(part)}" for key, part in space.spaces.items())
        raise InputError(f"Self-attention needs an image, but no key holds one ({keys}). Use 'asf' or 'baseline'.")
    return found


def check_not_misshapen_image(space: spaces.Space) -> None:
    """Refuse pixels on two or four axes, which SB3 would take for a huge unscaled vector."""
    if space.dtype == np.uint8 and count_axes(space) in (2, 4):
        _refuse_frames(space)


def check_not_stacked_frames(space: spaces.Space) -> None:
    """Refuse frames on an axis of their own, as Gymnasium's ``FrameStackObservation`` gives, of any type and in any key."""
    for part in parts_of(space).values():
        if count_axes(part) > 3:
            _refuse_frames(part)


def _refuse_frames(space: spaces.Space) -> None:
    if isinstance(space, spaces.Box) and sum(side >= MIN_SIDE for side in space.shape) >= 2:
        raise InputError(
            f"The observation looks like an image, but its shape {space.shape} does not have three axes. Give it one axis "
            "of channels: keep_dim=True in GrayscaleObservation, and SB3's VecFrameStack in place of FrameStackObservation "
            "to stack frames. If it is no image, Gymnasium's FlattenObservation makes it a vector."
        )


def count_outputs(space: spaces.Space) -> int:
    """The number of logits or means that describe an action. ASF gives each one a row."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.Box):
        return math.prod(space.shape)
    if isinstance(space, spaces.MultiDiscrete) and len(space.shape) == 1:
        return int(space.nvec.sum())
    if isinstance(space, spaces.MultiBinary) and isinstance(space.n, int):
        return space.n
    raise InputError(
        f"The action space {describe(space)} is not supported. "
        "Wrap the environment so that it is Discrete, Box, or a flat MultiDiscrete or MultiBinary."
    )


def check_fit(trained: spaces.Space, given: spaces.Space, what: str) -> None:
    """
    Refuse an environment's space that a model cannot have been trained on.

    Bounds alone do not rule one out: releases of Gym and Gymnasium have changed them, and a network never reads them.
    """
    if isinstance(trained, spaces.Dict) and isinstance(given, spaces.Dict) and trained.keys() == given.keys():
        for key in trained:
            check_fit(trained[key], given[key], f"{what} under {key!r}")
    elif isinstance(trained, spaces.Box) and isinstance(given, spaces.Box) and trained.shape == given.shape:
        if is_image_space(trained) != is_image_space(given):
            raise InputError(f"Its {what} are {given.dtype} up to {given.high.max():g}, and the model's {trained.dtype}")
        bounds = np.array([[trained.low, trained.high], [given.low, given.high]], dtype=float)
        # Gym wrote the largest float32 for no bound.
        bounded = (np.abs(bounds) < 1e38).all(axis=0)
        if not np.allclose(bounds[0][bounded], bounds[1][bounded]):
            warnings.warn(f"The environment's {what} have other bounds than the model's. Is it the right one?", stacklevel=2)
    elif trained != given:
        shape = given.shape or ()
        last = len(shape) == 3 and (shape[2], *shape[:2]) == trained.shape
        advice = f". {CHANNELS_FIRST[:-1]}" if last else ""
        raise InputError(f"Its {what} are {describe(given)}, and the model's {describe(trained)}{advice}")


def describe(space: spaces.Space) -> str:
    """A space in a few words: its ``repr`` can list every bound."""
    return f"a Box of shape {space.shape}" if isinstance(space, spaces.Box) else str(space)
