"""``--native-env``, ``--precision``, ``--cuda-graphs`` and ``--fast``."""

import argparse
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.utils import get_device

from sb3_attention.envs.native import ale_settings, frames_per_step
from sb3_attention.errors import InputError
from sb3_attention.hardware import cpu_has_bf16
from sb3_attention.policies.compatibility import check_options
from sb3_attention.policies.gpu.buffers import DeviceDictRolloutBuffer, DeviceRolloutBuffer
from sb3_attention.policies.resolve import is_ours, takes_argument, users_class
from sb3_attention.policies.spaces import image_keys, is_image
from sb3_attention.registry import find_algorithm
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
    """It pays for PPO's large batches of images on a CPU that has it, and not on a GPU. Other algorithms are unmeasured."""
    has_image = is_image(observation_space) or bool(image_keys(observation_space))
    return algo == "ppo" and has_image and get_device(device).type == "cpu" and cpu_has_bf16()


def is_cuda(device: Any) -> bool:
    return get_device(device).type == "cuda"


def gpu_settings(args: argparse.Namespace, model: BaseAlgorithm) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the flags add to the hyperparameters of this trial model, and to its ``policy_kwargs``."""
    if not args.policy:
        return {}, {}
    algorithm, is_able = find_algorithm(args.algo), is_ours(type(model.policy))
    if args.cuda_graphs:
        check_options(algorithm, {"cuda_graphs": True})
        if not (is_able and takes_argument(type(model.policy), "cuda_graphs")):
            raise InputError("--cuda-graphs needs one of this package's policies, or a subclass that passes cuda_graphs on.")
    is_fast = args.fast and is_cuda(args.device) and algorithm.cuda_graphs and is_able
    hyperparams = {}
    if is_fast and getattr(model, "rollout_buffer_class", None) in (RolloutBuffer, DictRolloutBuffer):
        is_dict = isinstance(model.observation_space, spaces.Dict)
        hyperparams["rollout_buffer_class"] = DeviceDictRolloutBuffer if is_dict else DeviceRolloutBuffer
    # A user's own layers may hold state in Python, which a graph would freeze.
    by_default = is_fast and users_class(model.policy) is None and "cuda_graphs" not in model.policy_kwargs
    return hyperparams, {"cuda_graphs": True} if args.cuda_graphs or by_default else {}
