"""``--native-env``, ``--precision``, ``--cuda-graphs`` and ``--fast``."""

import argparse
from typing import Any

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
    flags: argparse.Namespace, hyperparams: dict[str, Any], env_kwargs: dict[str, Any]
) -> dict[str, Any] | None:
    """``NativeAtariVecEnv``'s arguments for these hyperparameters, or ``None`` to train on the zoo's own environment."""
    if not (flags.native_env or flags.fast):
        return None
    try:
        ale_settings(flags.env, env_kwargs)
        wrapper_kwargs = atari_wrapper_kwargs(hyperparams)
        if wrapper_kwargs is None or len(wrappers(hyperparams)) > 1:
            raise InputError("The native environment replaces AtariWrapper, which must be the only env_wrapper.")
        for key in ("vec_env_wrapper", "normalize", "monitor_kwargs"):
            if hyperparams.get(key):
                raise InputError(f"The native environment does not support the hyperparameter {key!r}.")
    except InputError as error:
        if flags.native_env:
            raise InputError(f"{error} Leave --native-env out.") from error
        return None
    kwargs = {"frame_stack": hyperparams.get("frame_stack") or 1, "env_kwargs": env_kwargs, **wrapper_kwargs}
    if wrapper_kwargs.get("frame_skip") == 1 and "frameskip" not in env_kwargs:
        # The wrapper leaves the skipping to the id, as it does in evaluation.
        kwargs["env_frame_skip"] = frames_per_step(flags.env)
    return kwargs


def choose_precision(flags: argparse.Namespace, model: BaseAlgorithm) -> str:
    """That of ``--precision``, or else that of ``--fast``, or else the model's own."""
    own = getattr(model.policy, "precision", "fp32")
    if not takes_argument(type(model.policy), "precision"):
        if flags.precision == "bf16":
            raise InputError(f"{type(model.policy).__name__} is not one of our policies, and needs --precision fp32.")
        return own
    if flags.precision or not flags.fast:
        return flags.precision or own
    # It pays for PPO's large batches of images on a CPU that has it, and not on a GPU. Other algorithms are unmeasured.
    has_image = is_image(model.observation_space) or image_keys(model.observation_space)
    return (
        "bf16" if flags.algo == "ppo" and has_image and get_device(flags.device).type == "cpu" and cpu_has_bf16() else "fp32"
    )


def uses_cuda_graphs(flags: argparse.Namespace, model: BaseAlgorithm) -> bool:
    """Whether the flags turn them on for this model."""
    if not flags.cuda_graphs:
        # A user's own layers may hold state in Python, which a graph would freeze.
        return _is_fast_on_gpu(flags, model) and users_class(model.policy) is None and "cuda_graphs" not in model.policy_kwargs
    check_options(find_algorithm(flags.algo), {"cuda_graphs": True})
    if not (is_ours(type(model.policy)) and takes_argument(type(model.policy), "cuda_graphs")):
        raise InputError("--cuda-graphs needs one of this package's policies, or a subclass that passes cuda_graphs on.")
    if not is_cuda(flags.device):
        print("--cuda-graphs has no effect without a CUDA GPU.")
    return True


def device_buffer_class(flags: argparse.Namespace, model: Any) -> type[RolloutBuffer] | None:
    """The rollout buffer that ``--fast`` puts in place of SB3's own, if any."""
    on_device: dict[type, Any] = {RolloutBuffer: DeviceRolloutBuffer, DictRolloutBuffer: DeviceDictRolloutBuffer}
    return on_device.get(model.rollout_buffer_class) if _is_fast_on_gpu(flags, model) else None


def _is_fast_on_gpu(flags: argparse.Namespace, model: BaseAlgorithm) -> bool:
    return flags.fast and is_cuda(flags.device) and find_algorithm(flags.algo).cuda_graphs and is_ours(type(model.policy))


def is_cuda(device: str) -> bool:
    return get_device(device).type == "cuda"
