"""From a policy's name to its class and arguments, and back."""

from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecEnv, VecTransposeImage

import sb3_attention
from sb3_attention.errors import InputError
from sb3_attention.policies.compatibility import check_options
from sb3_attention.policies.extractors import SelfAttentionCNN
from sb3_attention.policies.focus import FocusPolicy
from sb3_attention.policies.spaces import check_image, check_image_keys, count_outputs, describe, is_image
from sb3_attention.registry import ALGORITHMS, NETWORKS, Algorithm, find_algorithm, find_network, list_algorithms


def resolve_policy(
    name: str, algo: type[BaseAlgorithm] | str, env: gym.Env | VecEnv | str, policy_kwargs: dict[str, Any] | None = None
) -> tuple[type[Any], dict[str, Any]]:
    """
    The class and the ``policy_kwargs`` with which ``algo`` trains the named policy on ``env``.

    :param name: A policy's name, in any letter case.
    :param algo: An SB3 algorithm, or the zoo's name for one.
    :param env: An environment, or its id.
    :param policy_kwargs: Merged into the result, nested ones too. Not modified.
    :raises ValueError: If the combination cannot work. The message says what would.
    """
    network = find_network(name)
    algorithm = find_algorithm(algo)
    if isinstance(env, str):
        env = gym.make(env)
        env.close()
    own: dict[str, Any] = {}
    # The other families have one class for several names, so the name's settings go in the arguments.
    if algorithm.family and network.variant:
        own["features_extractor_kwargs"] = {"variant": network.variant}
    if algorithm.family and network.gate == "state":
        own["per_action"] = False
    kwargs = merge_kwargs(own, policy_kwargs or {})
    check_options(algorithm, kwargs)
    _check_actions(algorithm, env.action_space)
    space, normalized = _as_the_policy_sees(env.observation_space), not kwargs.get("normalize_images", True)
    own_cnn = is_image(space, normalized) and kwargs.get("features_extractor_class") is None
    if network.variant and isinstance(space, gym.spaces.Dict):
        check_image_keys(space, normalized)
    elif network.variant or own_cnn:
        check_image(space)
    return getattr(sb3_attention, algorithm.policy_class(network)), kwargs


def _check_actions(algorithm: Algorithm, space: gym.Space) -> None:
    count_outputs(space)

    def takes(each: Algorithm) -> bool:
        return isinstance(space, tuple(getattr(gym.spaces, kind) for kind in each.actions))

    if not takes(algorithm):
        able = list_algorithms(other for other in ALGORITHMS.values() if takes(other))
        raise InputError(f"{algorithm.class_name} cannot act in {describe(space)}. Use one of: {able}.")


def merge_kwargs(base: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """``base`` updated with ``extra``, nested dictionaries too. Neither is modified."""
    merged = dict(base)
    for key, value in extra.items():
        if isinstance(value, dict):
            merged[key] = merge_kwargs(merged[key] if isinstance(merged.get(key), dict) else {}, value)
        elif value is not None or key not in merged:
            merged[key] = value
    return merged


def policy_name(policy: BasePolicy) -> str:
    """The name of a policy's network, from its layers. A policy with no attention is ``baseline``."""
    variant = next((module.variant for module in policy.modules() if isinstance(module, SelfAttentionCNN)), None)
    gate = ("action" if policy.per_action else "state") if isinstance(policy, FocusPolicy) else None
    names: dict[tuple, str] = {(network.variant, network.gate): name for name, network in NETWORKS.items()}
    return names.get((variant, gate)) or f"{variant}-{names[None, gate]}"


def _as_the_policy_sees(space: gym.Space) -> gym.Space:
    if isinstance(space, gym.spaces.Box) and is_image_space(space) and not is_image_space_channels_first(space):
        return VecTransposeImage.transpose_space(space)
    return space
