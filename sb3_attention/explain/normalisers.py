"""Holding an environment's running statistics still, so that every episode is played on the same scale."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from gymnasium.wrappers.utils import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from sb3_attention.policies.normalisation import is_wrapped, layers_of

# Statistics of fewer observations than the first are no scale to play on. They are then gathered over the second.
_FEW, _WARM_UP = 100, 1000


class _Frozen(RunningMeanStd):
    """Both wrappers name their switch ``update_running_mean``, so a ``VecEnv`` reaches only the outer one's."""

    def __init__(self, running: RunningMeanStd) -> None:
        self.mean, self.var, self.count = running.mean, running.var, running.count

    def update(self, x: Any) -> None:
        pass


@contextlib.contextmanager
def frozen_statistics(env: VecEnv, play: Callable[[int], Any]) -> Iterator[None]:
    """
    For ``VecNormalize`` and Gymnasium's two normalisers. Afterwards they are as they were.

    :param play: Plays that many steps.
    """

    def put(name: str, values: list[Any]) -> None:
        for index, value in enumerate(values):
            env.env_method("set_wrapper_attr", name, value, indices=index)

    names = ["obs_rms"] * is_wrapped(env, NormalizeObservation)
    names += ["return_rms", "discounted_reward"] * is_wrapped(env, NormalizeReward)
    with contextlib.ExitStack() as stack:
        for layer in (layer for layer in layers_of(env) if isinstance(layer, VecNormalize)):
            # Playing rebinds these, and changes none in place.
            stack.callback(vars(layer).update, {key: getattr(layer, key) for key in ("training", "norm_reward", "returns")})
            layer.training = layer.norm_reward = False
        for name in names:
            stack.callback(put, name, originals := env.get_attr(name))
            put(name, copy.deepcopy(originals))
        if "obs_rms" in names and min(each.count for each in env.get_attr("obs_rms")) < _FEW:
            warnings.warn(
                f"This environment's NormalizeObservation has no statistics yet, so {_WARM_UP:,} steps are played to gather "
                "some. The agent may play worse than with those of its training: copy that wrapper's obs_rms into this one.",
                stacklevel=2,
            )
            play(_WARM_UP)
        for name in {"obs_rms", "return_rms"}.intersection(names):
            put(name, list(map(_Frozen, env.get_attr(name))))
        yield
