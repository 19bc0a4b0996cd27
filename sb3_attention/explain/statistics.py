"""Holding an environment's running statistics still while a model plays in it."""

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
_STATISTICS = {"obs_rms": NormalizeObservation, "return_rms": NormalizeReward, "discounted_reward": NormalizeReward}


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
