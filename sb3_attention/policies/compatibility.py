"""Refusing a policy that its algorithm cannot train, or that its environment would mislead."""

import inspect
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_attention.errors import InputError
from sb3_attention.policies.normalisation import refuse_normalised
from sb3_attention.registry import ALGORITHMS, NETWORKS, Algorithm, find_algorithm, list_algorithms, network_of_class


def check_options(algorithm: Algorithm, policy_kwargs: dict[str, Any]) -> None:
    if policy_kwargs.get("diversity_coef") and not algorithm.diversity:
        able = list_algorithms(other for other in ALGORITHMS.values() if other.diversity)
        raise InputError(
            f"{algorithm.class_name} has no loss to which diversity_coef can be added. Leave it out, or use: {able}."
        )
    if policy_kwargs.get("cuda_graphs") and not algorithm.cuda_graphs:
        able = list_algorithms(other for other in ALGORITHMS.values() if other.cuda_graphs)
        raise InputError(f"{algorithm.class_name} cannot use CUDA graphs. Leave them out, or use: {able}.")
    if policy_kwargs.get("precision") == "bf16" and not algorithm.bf16:
        raise InputError(f"{algorithm.class_name}'s second derivatives need precision='fp32'. PPO can use 'bf16'.")


def building_algorithm() -> BaseAlgorithm | None:
    """
    SB3 does not tell a policy its algorithm or environment. Without this look at the call stack, a wrong pair would end
    in an AttributeError, or silently drop a loss term, spoil the padding or misread an observation's axes.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "_setup_model":
        frame = frame.f_back
    builder = frame.f_locals.get("self") if frame else None
    return builder if isinstance(builder, BaseAlgorithm) else None


def check_not_normalised(keys: list[str | None]) -> None:
    """Refuse an environment that normalises these parts of the observation. ``None`` is all of it."""
    builder = building_algorithm()
    if builder is not None and builder.env is not None:
        refuse_normalised(builder.env, keys)


def check_builder(policy: Any, family: str, policy_kwargs: dict[str, Any]) -> None:
    """Check a policy against the algorithm that is building it, if one is."""
    builder = building_algorithm()
    if builder is None or builder.policy_class is not type(policy):
        return
    try:
        algorithm = find_algorithm(type(builder))
    except InputError:
        if type(builder).__module__.startswith("sb3_contrib."):
            raise
        # A user's own algorithm may know what to do with it.
        return
    if algorithm.family != family:
        network = network_of_class(type(policy).__name__) or NETWORKS["baseline"]
        if network.name not in algorithm.networks:
            able = list_algorithms(other for other in ALGORITHMS.values() if network.name in other.networks)
            raise InputError(f"{algorithm.class_name} cannot train {type(policy).__name__}. Use {able}.")
        raise InputError(
            f"{algorithm.class_name} cannot train {type(policy).__name__}. Use {algorithm.policy_class(network)}. "
            f"resolve_policy({network.name!r}, {algorithm.class_name}, env) gives it with its arguments."
        )
    check_options(algorithm, policy_kwargs)
