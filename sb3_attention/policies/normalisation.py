"""What a model and an environment say about ``VecNormalize``."""

from collections.abc import Iterator
from typing import Any

from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize


def layers_of(env: VecEnv) -> Iterator[VecEnv]:
    """From the outermost wrapper to the environment itself."""
    yield env
    if isinstance(env, VecEnvWrapper):
        yield from layers_of(env.venv)


def statistics_of(model: Any) -> VecNormalize | None:
    """The wrapper of the environment that the model was built, or loaded by ``load_agent``, with."""
    return getattr(model, "_vec_normalize_env", None)


def was_normalised(model: Any) -> bool:
    """Whether the model shows that it trained under ``VecNormalize``. An off-policy model's file does not."""
    if (wrapper := statistics_of(model)) is not None:
        return wrapper.norm_obs
    return isinstance(model, OnPolicyAlgorithm) and model._last_original_obs is not None


def has_statistics(wrapper: VecNormalize) -> bool:
    """A new wrapper has seen nothing, and so leaves observations as they are."""
    if not wrapper.norm_obs:
        return True
    return all(
        rms.count >= 1 for rms in (wrapper.obs_rms.values() if isinstance(wrapper.obs_rms, dict) else [wrapper.obs_rms])
    )
