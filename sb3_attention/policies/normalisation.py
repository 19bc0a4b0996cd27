"""What a model and an environment say about normalisation."""

from collections.abc import Iterator
from typing import Any

from gymnasium import Wrapper
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from sb3_attention.errors import InputError
from sb3_attention.policies.spaces import by_key


def layers_of(env: VecEnv) -> Iterator[VecEnv]:
    """From the outermost wrapper to the environment itself."""
    yield env
    if isinstance(env, VecEnvWrapper):
        yield from layers_of(env.venv)


def is_wrapped(env: VecEnv, wrapper: type[Wrapper]) -> bool:
    """A ``VecEnv`` that holds no Gymnasium environments need not be able to say."""
    try:
        return any(env.env_is_wrapped(wrapper))
    except (AttributeError, NotImplementedError):
        return False


def refuse_normalised(env: VecEnv, keys: list[str | None]) -> None:
    """Refuse an environment that normalises these entities or masks. ``None`` is the whole observation."""
    why = "would turn rows of zeros into other values and scale each row apart, which spoils entities and masks"
    scale = "Scale each column by a fixed number in the environment instead."
    for layer in layers_of(env):
        if isinstance(layer, VecNormalize) and layer.norm_obs and set(keys) & set(layer.norm_obs_keys or keys):
            remedy = "norm_obs=False" + (f", or norm_obs_keys without {', '.join(map(repr, keys))}" if keys != [None] else "")
            raise InputError(
                f"VecNormalize {why}. Give it {remedy}. In the zoo, that is normalize: {{norm_obs: false}}, "
                f"or -params 'normalize:dict(norm_obs=False)'. {scale}"
            )
    if keys and is_wrapped(env, NormalizeObservation):
        raise InputError(f"NormalizeObservation {why}. {scale}")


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
    return not wrapper.norm_obs or all(rms.count >= 1 for rms in by_key(wrapper.obs_rms).values())
