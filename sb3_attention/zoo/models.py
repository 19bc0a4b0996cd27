"""Loading a model file, with one message for whatever is wrong with it."""

from pathlib import Path
from typing import Any

from rl_zoo3.utils import ALGOS
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention.errors import InputError


def load_model(path: str | Path, algo: str, env: VecEnv | None = None, device: str = "cpu") -> BaseAlgorithm:
    """Load a model to look at or to play with, without the memory of a replay buffer."""
    algorithm = ALGOS[algo]
    kwargs: dict[str, Any] = {"buffer_size": 16} if issubclass(algorithm, OffPolicyAlgorithm) else {}
    try:
        return algorithm.load(path, env=env, device=device, **kwargs)
    except Exception as error:  # Unpickling a damaged file can raise anything.
        raise InputError(
            f"Cannot load {path} as a {algorithm.__name__} model: {error}\n"
            "Check that the file is whole, and that the algorithm and environment are those it was trained with."
        ) from error
