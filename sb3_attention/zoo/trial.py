"""Building a run's model once, to find what cannot work before the run's folder is made."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, is_vecenv_wrapped
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.policies.resolve import users_class
from sb3_attention.policies.spaces import count_axes, parts_of
from sb3_attention.policies.torsos.axes import settled_layout


def try_building(algorithm: type[BaseAlgorithm], env: VecEnv, hyperparams: dict[str, Any]) -> BaseAlgorithm:
    """The model, after one action. Training seeds itself afresh, so this leaves no trace."""
    # SB3 writes to policy_kwargs.
    kwargs = {**hyperparams, "policy_kwargs": dict(hyperparams.get("policy_kwargs") or {})}
    if issubclass(algorithm, OffPolicyAlgorithm):
        kwargs["buffer_size"] = 16
    shape = _channels_last_floats(env.observation_space)
    try:
        model = algorithm(env=env, device="cpu", **kwargs)
        # Layers that do not fit each other show only when something passes through them.
        model.predict(env.observation_space.sample())
    except (RuntimeError, AssertionError) as error:
        # SB3's own assertions about other settings need no advice on images.
        if shape and (isinstance(error, RuntimeError) or "NatureCNN" in str(error)):
            reason = str(error).partition("\n")[0]
            raise InputError(f"The policy cannot read the observation: {reason}\n{_advice(shape, env)}") from error
        if isinstance(error, RuntimeError):
            raise ValueError(f"the policy cannot act: {error}") from error
        raise
    return model


def misread_image(model: BaseAlgorithm) -> str | None:
    """A warning if a user's convolutions seem to run across a channels-last image. With padding, that raises nothing."""
    shape, own = _channels_last_floats(model.observation_space), users_class(model.policy)
    first = next((layer for layer in model.policy.modules() if isinstance(layer, nn.Conv2d)), None)
    is_stated = model.policy_kwargs.get("channels_first") is not None
    if shape and own and first and model.env and not is_stated and first.in_channels == shape[0] != shape[2]:
        return f"Warning: {own.__name__} seems to take the image's {shape[0]} rows for channels. {_advice(shape, model.env)}"
    return None


def _channels_last_floats(space: spaces.Space) -> tuple[int, ...] | None:
    """The shape of an image that SB3 leaves with its channels last, if the observation has one."""
    for part in parts_of(space).values():
        if count_axes(part) == 3 and not is_image_space(part) and (layout := settled_layout(part)) and layout.axes == "HWC":
            return part.shape
    return None


def _advice(shape: tuple[int, ...], env: VecEnv) -> str:
    normalises = is_vecenv_wrapped(env, VecNormalize)
    return (
        f"The image, of shape {shape}, has its channels last. SB3 puts them first only for uint8 pixels from 0 to 255"
        f"{', which `normalize` turns into floats unless it has norm_obs=False' * normalises}. "
        "Give it such pixels. Or wrap the environment so that it returns obs.transpose(2, 0, 1), in a Box of shape "
        f"{(shape[2], *shape[:2])}, and put normalize_images=False in policy_kwargs. "
        "This package's own networks, such as --policy baseline, read either order."
    )
