"""What a live environment says about itself, and holding its running statistics still."""

import contextlib
import copy
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from gymnasium.wrappers.utils import RunningMeanStd
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack, VecNormalize

from sb3_attention.envs import NativeAtariVecEnv
from sb3_attention.policies.normalisation import is_wrapped, layers_of

# Statistics of fewer observations than the first are no scale to play on. They are then gathered over the second.
_FEW, _WARM_UP = 100, 1000
_STATISTICS = {"obs_rms": NormalizeObservation, "return_rms": NormalizeReward, "discounted_reward": NormalizeReward}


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


class _FrozenMeanStd(RunningMeanStd):
    """Both wrappers name their switch ``update_running_mean``, so a ``VecEnv`` reaches only the outer one's."""

    def __init__(self, running: RunningMeanStd) -> None:
        self.mean, self.var, self.count = running.mean, running.var, running.count

    def update(self, x: Any) -> None:
        pass


@contextlib.contextmanager
def frozen_statistics(env: VecEnv, play: Callable[[int], Any]) -> Iterator[None]:
    """
    Those of ``VecNormalize`` and of Gymnasium's two normalisers. Afterwards they are as they were.

    :param play: Plays that many steps.
    """

    def put(name: str, values: list[Any]) -> None:
        for index, value in enumerate(values):
            env.env_method("set_wrapper_attr", name, value, indices=index)

    originals = {name: env.get_attr(name) for name, wrapper in _STATISTICS.items() if is_wrapped(env, wrapper)}
    with contextlib.ExitStack() as stack:
        for layer in (layer for layer in layers_of(env) if isinstance(layer, VecNormalize)):
            # Playing rebinds these, and changes none in place.
            stack.callback(vars(layer).update, {key: getattr(layer, key) for key in ("training", "norm_reward", "returns")})
            layer.training = layer.norm_reward = False
        for name, values in originals.items():
            stack.callback(put, name, values)
            put(name, copy.deepcopy(values))
        if any(each.count < _FEW for each in originals.get("obs_rms", [])):
            warnings.warn(
                f"This environment's NormalizeObservation has no statistics yet, so {_WARM_UP:,} steps are played to gather "
                "some. The agent may play worse than with those of its training: copy that wrapper's obs_rms into this one.",
                stacklevel=2,
            )
            play(_WARM_UP)
        for name in originals.keys() & {"obs_rms", "return_rms"}:
            put(name, list(map(_FrozenMeanStd, env.get_attr(name))))
        yield
