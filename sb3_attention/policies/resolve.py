"""From a policy's name to its class and arguments, and back."""

import importlib
import inspect
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv, VecTransposeImage

import sb3_attention
from sb3_attention.errors import InputError
from sb3_attention.padding import check_padded
from sb3_attention.policies.compatibility import check_options
from sb3_attention.policies.dotted import import_class
from sb3_attention.policies.families.base import AttentionPolicy
from sb3_attention.policies.spaces import attended_keys, check_image, count_outputs, describe, is_image
from sb3_attention.policies.torsos.cnn import SelfAttentionCNN
from sb3_attention.policies.torsos.tokens import TokenAttention
from sb3_attention.registry import (
    ALGORITHMS,
    NETWORKS,
    Algorithm,
    Network,
    find_algorithm,
    find_policy,
    is_dotted,
    is_users,
    list_algorithms,
    name_network,
)


def resolve_policy(
    name: str, algo: type[BaseAlgorithm] | str, env: gym.Env | VecEnv | str, policy_kwargs: dict[str, Any] | None = None
) -> tuple[type[Any], dict[str, Any]]:
    """
    The class and the ``policy_kwargs`` with which ``algo`` trains the named policy on ``env``.

    :param name: A policy's name, in any letter case. Or the dotted name of a policy class or a features extractor,
        such as ``"my_nets.CBAM"``. An extractor gets the policy and the layers behind it that ``baseline`` has.
    :param algo: An SB3 algorithm, or the zoo's name for one.
    :param env: An environment, or its id.
    :param policy_kwargs: Merged into the result, nested ones too. Not modified.
    :raises ValueError: If the combination cannot work. The message says what would.
    """
    name, algorithm, kwargs = find_policy(name), find_algorithm(algo), merge_kwargs({}, policy_kwargs or {})
    named = import_class(name) if is_dotted(name) else None
    if named and issubclass(named, BasePolicy):
        _check_policy_class(named, algorithm, kwargs)
        return named, kwargs
    if isinstance(env, str):
        env = gym.make(env)
        env.close()
    check_padded(env.observation_space)
    space = _as_the_policy_sees(env.observation_space)
    check_options(algorithm, kwargs)
    _check_actions(algorithm, env.action_space)
    if named:
        return _for_network(NETWORKS["baseline"], algorithm, space, _with_extractor(named, algorithm, space, kwargs))
    return _for_network(NETWORKS[name], algorithm, space, kwargs)


def policy_class(network: Network, algorithm: Algorithm) -> type[AttentionPolicy]:
    module = importlib.import_module(f"sb3_attention.policies.heads.{network.kind.module}")
    able = [
        each for each in ALGORITHMS.values() if network.name in each.networks and hasattr(module, each.policy_class(network))
    ]
    if algorithm not in able:
        raise InputError(f"{algorithm.class_name} cannot train {network.name!r}. Use {list_algorithms(able)}.")
    return getattr(module, algorithm.policy_class(network))


def dotted_name(policy: type) -> str:
    """The name by which the zoo imports one of our policy classes."""
    return f"{'sb3_attention' if policy.__name__ in dir(sb3_attention) else policy.__module__}.{policy.__name__}"


def _for_network(
    network: Network, algorithm: Algorithm, space: gym.Space, policy_kwargs: dict[str, Any]
) -> tuple[type[Any], dict[str, Any]]:
    own: dict[str, Any] = {}
    # The other families have one class for several names, so the name's settings go in the arguments.
    if algorithm.policy_class(network) != network.class_name:
        own |= network.kind.preset
        own |= {"features_extractor_kwargs": {"variant": network.variant}} if network.variant else {}
    kwargs = merge_kwargs(own, policy_kwargs)
    normalized = not kwargs.get("normalize_images", True)
    own_cnn = is_image(space, normalized) and kwargs.get("features_extractor_class") is None
    if network.variant and isinstance(space, gym.spaces.Dict):
        attended_keys(space, normalized)
    elif network.variant or own_cnn:
        check_image(space)
    return policy_class(network, algorithm), kwargs


def _with_extractor(
    extractor: type[BaseFeaturesExtractor], algorithm: Algorithm, space: gym.Space, kwargs: dict[str, Any]
) -> dict[str, Any]:
    if (other := kwargs.get("features_extractor_class")) not in (None, extractor):
        raise InputError(
            f"policy_kwargs has features_extractor_class={getattr(other, '__name__', other)}, "
            f"which would replace {extractor.__name__}. Leave it out."
        )
    own: dict[str, Any] = {"features_extractor_class": extractor}
    if is_image(space, not kwargs.get("normalize_images", True)):
        # SB3 would put other layers behind any extractor but NatureCNN itself.
        own["net_arch"] = list(policy_class(NETWORKS["baseline"], algorithm).cnn_net_arch)
    return merge_kwargs(own, kwargs)


def _check_policy_class(policy: type[BasePolicy], algorithm: Algorithm, kwargs: dict[str, Any]) -> None:
    stock = [base.__name__ for base in policy.__mro__ if base.__module__.startswith(("stable_baselines3.", "sb3_contrib."))]
    # The first, since a recurrent policy is an ActorCriticPolicy too.
    kind = next((name for name in stock if name in {each.family for each in ALGORITHMS.values()}), stock[0])
    # One written from scratch may suit any algorithm.
    if kind not in (algorithm.family, "BasePolicy", "BaseModel"):
        able = list_algorithms(other for other in ALGORITHMS.values() if other.family == kind)
        raise InputError(
            f"{algorithm.class_name} cannot train {policy.__name__}, which derives from {kind}. "
            f"Derive it from {algorithm.family}{f', or use: {able}' if able else ''}."
        )
    if is_ours(policy):
        check_options(algorithm, kwargs)
    if kwargs.get("precision") == "bf16" and not takes_argument(policy, "precision"):
        raise InputError(
            f"{policy.__name__} has no argument 'precision', so it cannot train in bf16. Use fp32, "
            f"or derive it from sb3_attention.{algorithm.policy_class(NETWORKS['baseline'])} and pass that argument on."
        )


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
    """
    The name of a policy's network. SB3's own policies and extractors are ``baseline``.

    A user's policy class or extractor goes by its class's name, and with our gates behind it as ``CBAM-asf``.
    """
    own = users_class(policy)
    if own is None:
        return network_of(policy)
    return own.__name__ if own is type(policy) else name_network(own.__name__, _head_name(policy))


def network_of(policy: BasePolicy) -> str:
    """The name that our layers in a policy give it, whatever else it holds."""
    variant = next((module.variant for module in policy.modules() if isinstance(module, SelfAttentionCNN)), None)
    if _head_name(policy) != "action-queries" and any(isinstance(module, TokenAttention) for module in policy.modules()):
        variant = TokenAttention.__name__
    return name_network(variant, _head_name(policy))


def users_class(policy: BasePolicy) -> type | None:
    """The policy's class if it is a user's, or else its extractor's if that is."""
    return next((cls for cls in (type(policy), extractor_class(policy)) if cls and is_users(cls.__module__)), None)


def extractor_class(policy: BasePolicy) -> type | None:
    """An off-policy algorithm keeps its extractors in its actor or its Q-network."""
    extractors = (getattr(module, "features_extractor", None) for module in policy.modules())
    return next((type(extractor) for extractor in extractors if extractor is not None), None)


def is_ours(policy: type) -> bool:
    """Whether it is one of our policy classes, or derives from one."""
    return issubclass(policy, AttentionPolicy)


def takes_argument(policy: type, name: str) -> bool:
    """Whether a policy class has one of our policies' arguments, or passes it on to one of ours."""
    arguments = inspect.signature(policy).parameters
    return name in arguments or (is_ours(policy) and any(each.kind is each.VAR_KEYWORD for each in arguments.values()))


def _head_name(policy: BasePolicy) -> str | None:
    return policy.attention_head.name if isinstance(policy, AttentionPolicy) else None


def _as_the_policy_sees(space: gym.Space) -> gym.Space:
    if isinstance(space, gym.spaces.Box) and is_image_space(space) and not is_image_space_channels_first(space):
        return VecTransposeImage.transpose_space(space)
    return space
