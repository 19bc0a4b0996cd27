"""What a live environment says about itself."""

import contextlib
import math
import re
from typing import Any

import numpy as np
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecFrameStack, VecTransposeImage

from sb3_attention.envs import NativeAtariVecEnv
from sb3_attention.policies.normalisation import layers_of
from sb3_attention.policies.spaces import by_key, parts_of


def has(env: VecEnv, name: str) -> bool:
    """As ``has_attr``, which raises where a ``VecEnv`` holds no Gymnasium environments, as SuperSuit's does."""
    try:
        return env.has_attr(name)
    except (AttributeError, NotImplementedError):
        return False


def attribute(env: VecEnv, name: str) -> Any:
    """The first environment's, or ``None``."""
    return env.get_attr(name, 0)[0] if has(env, name) else None


def id_of(env: VecEnv) -> str:
    """Its registered id, or else its class's name."""
    *_, inner = layers_of(env)
    if isinstance(inner, NativeAtariVecEnv):
        return inner.env_id
    if isinstance(inner, SubprocVecEnv):
        # A spec holds the wrappers' arguments, and one that cannot be pickled would end the worker.
        named = re.search(r"<([^<>]+?)( instance)?>", inner.env_method("__str__", indices=0)[0])
        return named[1] if named else type(inner).__name__
    spec = attribute(env, "spec")
    return spec.id if spec else type(innermost(env)[0]).__name__


def stacked_frames(env: VecEnv) -> int | None:
    """How many frames SB3's and Gymnasium's stackers put into an observation. ``None`` if there is neither."""
    *_, inner = layers = list(layers_of(env))
    counts = [layer.stacked_obs.n_stack for layer in layers if isinstance(layer, VecFrameStack)]
    if isinstance(inner, NativeAtariVecEnv):
        counts.append((inner.observation_space.shape or (1,))[0])
    elif size := attribute(env, "stack_size"):
        counts.append(size)
    return math.prod(counts) if counts else None


def _keeps_gymnasiums_order(env: VecEnv, key: str | None) -> bool:
    """Whether the frames of Gymnasium's stacker, if there is one, still follow each other along the first axis."""
    if (stacked := attribute(env, "stacked_obs")) is None:
        return True
    # A flattened Dict goes key by key.
    frames, shape = by_key(stacked).get(key), parts_of(env.unwrapped.observation_space).get(key, env.observation_space).shape
    return isinstance(frames, np.ndarray) and shape is not None and (len(shape) == 1 or shape[0] == len(frames))


def steps_on_first_axis(env: VecEnv, key: str | None) -> int | None:
    """How many steps are stacked along a vector, or as a table's rows. ``VecFrameStack`` only makes rows longer."""
    if not _keeps_gymnasiums_order(env, key):
        return None
    is_table = len(parts_of(env.observation_space)[key].shape or ()) == 2
    return attribute(env, "stack_size") if is_table else stacked_frames(env)


def frame_indices(env: VecEnv, key: str | None) -> list[tuple]:
    """The index of each frame that is stacked in a key, oldest first. Gymnasium's stacker and ALE's use the first axis."""
    space, count, axis, is_transposed = parts_of(env.observation_space)[key], stacked_frames(env) or 1, 0, False
    for layer in layers_of(env):
        is_transposed |= isinstance(layer, VecTransposeImage) and not layer.skip and is_image_space(space)
        if isinstance(layer, VecFrameStack):
            stacker = getattr(layer.stacked_obs, "sub_stacked_observations", {}).get(key, layer.stacked_obs)
            count, axis = stacker.n_stack, stacker.repeat_axis
            break
    else:
        count = count if _keeps_gymnasiums_order(env, key) else 1
    if count == 1 or not space.shape:
        return []
    axis = (axis + is_transposed) % len(space.shape)
    size, rest = divmod(space.shape[axis], count)
    return [] if rest else [(*[slice(None)] * axis, slice(frame * size, (frame + 1) * size)) for frame in range(count)]


def screen_of(env: VecEnv) -> np.ndarray | None:
    """The first environment's picture, if it was made with ``render_mode="rgb_array"``."""
    with contextlib.suppress(AttributeError, NotImplementedError):
        if env.render_mode == "rgb_array" and (screen := env.env_method("render", indices=0)[0]) is not None:
            return np.array(screen)
    return None


def shares_with(env: VecEnv, other: VecEnv | None) -> bool:
    """Whether stepping one steps the other."""
    return other is not None and bool(set(map(id, innermost(env))) & set(map(id, innermost(other))))


def innermost(env: VecEnv) -> list[Any]:
    """The bare environments, or the ``VecEnv`` itself if they are out of reach."""
    *_, inner = layers_of(env)
    return [each.unwrapped for each in inner.envs] if isinstance(inner, DummyVecEnv) else [inner]
