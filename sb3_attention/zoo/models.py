"""Loading a model file, with one message for whatever is wrong with it."""

from pathlib import Path
from typing import Any

from rl_zoo3.utils import ALGOS
from sb3_contrib import MaskablePPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention.errors import InputError


def load_model(path: str | Path, algo: str | None, env: VecEnv | None = None) -> BaseAlgorithm:
    """
    Load a model on the CPU to look at or to play with, without the memory of a replay buffer.

    :param algo: The zoo's name for the algorithm. ``None`` works it out from the file.
    """
    try:
        algorithm = ALGOS[algo] if algo else _algorithm_of(path)
        kwargs: dict[str, Any] = {"buffer_size": 16} if issubclass(algorithm, OffPolicyAlgorithm) else {}
        if env is None and kwargs:
            # Hindsight replay cannot be built without an environment.
            kwargs.update(replay_buffer_class=None, replay_buffer_kwargs={})
        return algorithm.load(path, env=env, device="cpu", **kwargs)
    except Exception as error:  # Unpickling a damaged file can raise anything.
        raise InputError(
            f"Cannot load the model {path}: {error}\n"
            "Check that the file is whole, and that the algorithm and environment are those it was trained with."
        ) from error


def _algorithm_of(path: str | Path) -> type[BaseAlgorithm]:
    """SB3 does not store the algorithm's name, but its policy class and its settings tell."""
    data = load_from_zip_file(path, device="cpu")[0] or {}
    if "cg_max_steps" in data:
        return ALGOS["trpo"]
    others = [ALGOS[name] for name in ("dqn", "qrdqn", "sac", "tqc", "td3", "crossq", "ars")]
    algorithm: Any
    for algorithm in (ALGOS["ppo_lstm"], MaskablePPO, ALGOS["ppo" if "clip_range" in data else "a2c"], *others):
        if issubclass(
            data.get("policy_class", object),
            algorithm.policy_aliases.get("MlpPolicy") or algorithm.policy_aliases["MlpLstmPolicy"],
        ):
            return algorithm
    raise ValueError("it was not saved by an algorithm of SB3 or sb3-contrib")
