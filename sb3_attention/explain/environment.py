"""What a live environment says about itself."""

import math

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack

from sb3_attention.envs import NativeAtariVecEnv
from sb3_attention.policies.normalisation import layers_of


def has(env: VecEnv, name: str) -> bool:
    """As ``has_attr``, which raises where a ``VecEnv`` holds no Gymnasium environments, as SuperSuit's does."""
    try:
        return env.has_attr(name)
    except (AttributeError, NotImplementedError):
        return False


def id_of(env: VecEnv) -> str:
    """Its registered id, or else its class's name."""
    *_, inner = layers_of(env)
    if isinstance(inner, NativeAtariVecEnv):
        return inner.env_id
    if spec := has(env, "spec") and env.get_attr("spec", 0)[0]:
        return spec.id
    return type(inner.envs[0].unwrapped if isinstance(inner, DummyVecEnv) else inner).__name__


def stacked_frames(env: VecEnv) -> int | None:
    """How many frames SB3's and Gymnasium's stackers put into an observation. ``None`` if there is neither."""
    *_, inner = layers = list(layers_of(env))
    counts = [layer.stacked_obs.n_stack for layer in layers if isinstance(layer, VecFrameStack)]
    if isinstance(inner, NativeAtariVecEnv):
        counts.append((inner.observation_space.shape or (1,))[0])
    elif has(env, "stack_size"):
        counts.append(env.get_attr("stack_size", 0)[0])
    return math.prod(counts) if counts else None


def screen_of(env: VecEnv) -> np.ndarray | None:
    """The first environment's picture, if it was made with ``render_mode="rgb_array"``."""
    if getattr(env, "render_mode", None) != "rgb_array":
        return None
    try:
        screen = env.env_method("render", indices=0)[0]
    except (AttributeError, NotImplementedError):
        return None
    return None if screen is None else np.array(screen)


def shares_with(env: VecEnv, other: VecEnv | None) -> bool:
    """Whether stepping one steps the other."""

    def cores(each: VecEnv) -> set[int]:
        *_, inner = layers_of(each)
        return {id(part.unwrapped) for part in inner.envs} if isinstance(inner, DummyVecEnv) else {id(inner)}

    return other is not None and bool(cores(env) & cores(other))
