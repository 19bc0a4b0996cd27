"""Which axis of an image or a grid holds its channels. Every network and every tool goes by this."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecTransposeImage

from sb3_attention.errors import InputError
from sb3_attention.policies.compatibility import building_algorithm
from sb3_attention.policies.migrations import is_loading, released_layout
from sb3_attention.policies.normalisation import layers_of
from sb3_attention.policies.spaces import MIN_SIDE, ImageLayout, Layout, count_axes, is_large, parts_of

#: Whether the environment's own observation has its channels first. For a Dict, one answer or one for each key.
ChannelsFirst = bool | dict[str, bool] | None

# By `channels_first`, and by whether SB3 has moved the environment's last axis to the front.
_AXES: dict[tuple[bool, bool], Layout] = {
    (True, False): "CHW",
    (False, False): "HWC",
    (True, True): "WCH",
    (False, True): "CHW",
}
_TRANSPOSED = "_transposed_by_sb3"


def image_layout(
    space: spaces.Space, channels_first: bool | None = None, normalized_image: bool = False, as_grid: bool = False
) -> ImageLayout:
    """
    How to read a space of two or three axes, as a policy is given it. If the shape leaves that open, the error asks.

    ``normalized_image`` and ``as_grid``, which says that ``GridCNN`` reads it, matter only to an earlier release's guess.
    """
    if count_axes(space) == 2:
        return ImageLayout("HW", is_grid=True)
    if channels_first is not None:
        return _stated_layout(space, channels_first)
    if is_loading():
        return released_layout(space, normalized_image, as_grid)
    if layout := settled_layout(space):
        return layout
    shape = _environments_shape(space, _was_transposed(space))
    raise InputError(
        f"An observation of shape {shape} could have its channels at either end. Pass channels_first=True if it has "
        f"{shape[0]} channels, or channels_first=False if it has {shape[2]}. That goes in policy_kwargs, or under one of "
        "SB3's own policies in features_extractor_kwargs. For a Dict it can be by key: channels_first={'grid': True}."
    )


def settled_layout(space: spaces.Space) -> ImageLayout | None:
    """The layout of a space of three axes, if its shape alone settles it."""
    transposed = _was_transposed(space)
    first, middle, last = _environments_shape(space, transposed)
    shortest, second, _ = sorted([first, middle, last])
    # Only one order makes it an image, or two neighbouring axes make a square, or an end is grey or RGB.
    if middle >= MIN_SIDE and (first >= MIN_SIDE) != (last >= MIN_SIDE):
        channels_first = last >= MIN_SIDE
    elif (first == middle) != (middle == last):
        channels_first = middle == last
    elif shortest < second and shortest != middle and (shortest == 1 or (shortest == 3 and is_image_space(space))):
        channels_first = first == shortest
    else:
        return None
    layout = _layout(space, _AXES[channels_first, transposed])
    # A file does not say which release saved it, so without channels_first a model must be built as it will be loaded.
    return layout if layout == released_layout(space) else None


def channels_first_by_key(space: spaces.Space, channels_first: ChannelsFirst) -> dict[Any, bool]:
    """The argument for each key that it speaks of, or under ``None`` if there is no Dict."""
    if channels_first is None:
        return {}
    parts = parts_of(space)
    keys = [key for key, part in parts.items() if count_axes(part) == 3]
    if not keys:
        raise InputError(
            "channels_first is for an image or a grid with three axes, and the observation has none. Leave it out."
        )
    if not isinstance(channels_first, Mapping):
        # A camera beside a grid need not have the grid's order.
        channels_first = dict.fromkeys([key for key in keys if not is_large(parts[key])] or keys, channels_first)
    elif None in parts:
        raise InputError("channels_first by key is for Dict observations. Give True or False.")
    for key, value in channels_first.items():
        if key not in keys:
            raise InputError(f"channels_first names {key!r}, but the keys with three axes are: {', '.join(map(repr, keys))}.")
        if not isinstance(value, int | np.bool_) or value not in (0, 1):
            raise InputError(f"channels_first must be True or False, not {value!r}.")
    return {key: bool(value) for key, value in channels_first.items()}


def _stated_layout(space: spaces.Space, channels_first: bool) -> ImageLayout:
    # A model loads without its environment, and every kind of file holds the space. So the space keeps this fact.
    transposed = vars(space)[_TRANSPOSED] = _was_transposed(space)
    layout = _layout(space, _AXES[channels_first, transposed])
    if transposed and layout.is_grid and not _layout(space, "CHW").is_grid:
        raise InputError(
            f"channels_first is about the environment's own observation, before SB3 transposes it. That is an image of "
            f"shape {_environments_shape(space, transposed)}, with its channels last. Leave channels_first out."
        )
    return layout


def _layout(space: spaces.Space, axes: Layout) -> ImageLayout:
    sides = [side for side, axis in zip(space.shape or (), axes, strict=True) if axis != "C"]
    return ImageLayout(axes, is_grid=min(sides) < MIN_SIDE or isinstance(space, spaces.MultiBinary))


def _environments_shape(space: spaces.Space, transposed: bool) -> tuple[int, ...]:
    shape = space.shape or ()
    return (*shape[1:], shape[0]) if transposed else shape


def _was_transposed(space: spaces.Space) -> bool:
    """SB3 moves the last axis of ``uint8`` pixels to the front unless the first is the shortest. It tells no policy."""
    if _TRANSPOSED in vars(space):
        return vars(space)[_TRANSPOSED]
    algorithm = building_algorithm()
    if algorithm is None or algorithm.env is None:
        return False
    keys = [key for key, part in parts_of(algorithm.observation_space).items() if part is space]
    wrappers = [layer for layer in layers_of(algorithm.env) if isinstance(layer, VecTransposeImage) and not layer.skip]
    return any(
        is_image_space(part) for each in wrappers for key, part in parts_of(each.observation_space).items() if key in keys
    )
