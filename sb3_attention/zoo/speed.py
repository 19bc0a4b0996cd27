"""``--native-env``, ``--precision`` and ``--fast``."""

import argparse
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.utils import get_device

from sb3_attention.envs.native import ale_settings, frames_per_step
from sb3_attention.errors import InputError
from sb3_attention.hardware import cpu_has_bf16
from sb3_attention.policies.spaces import image_keys, is_image
from sb3_attention.runs.atari import atari_wrapper_kwargs, wrappers


def native_env_kwargs(
    args: argparse.Namespace, hyperparams: dict[str, Any], env_kwargs: dict[str, Any]
) -> dict[str, Any] | None:
    """``NativeAtariVecEnv``'s arguments for these hyperparameters, or ``None`` to train on the zoo's own environment."""
    if not (args.native_env or args.fast):
        return None
    try:
        ale_settings(args.env, env_kwargs)
        wrapper_kwargs = atari_wrapper_kwargs(hyperparams)
        if wrapper_kwargs is None or len(wrappers(hyperparams)) > 1:
            raise InputError("The native environment replaces AtariWrapper, which must be the only env_wrapper.")
        for key in ("vec_env_wrapper", "normalize", "monitor_kwargs"):
            if hyperparams.get(key):
                raise InputError(f"The native environment does not support the hyperparameter {key!r}.")
    except InputError as error:
        if args.native_env:
            raise InputError(f"{error} Leave --native-env out.") from error
        return None
    kwargs = {"frame_stack": hyperparams.get("frame_stack") or 1, "env_kwargs": env_kwargs, **wrapper_kwargs}
    if wrapper_kwargs.get("frame_skip") == 1 and "frameskip" not in env_kwargs:
        # The wrapper leaves the skipping to the id, as it does in evaluation.
        kwargs["env_frame_skip"] = frames_per_step(args.env)
    return kwargs


def bf16_pays(algo: str, observation_space: spaces.Space, device: Any) -> bool:
    """It pays for PPO's large batches of images on a CPU that has it. GPUs and other algorithms have not been measured."""
    has_image = is_image(observation_space) or bool(image_keys(observation_space))
    return algo == "ppo" and has_image and get_device(device).type == "cpu" and cpu_has_bf16()
