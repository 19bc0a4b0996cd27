"""Loading a model file, with one message for whatever is wrong with it."""

import base64
import inspect
import json
import re
import sys
import warnings
import zipfile
from pathlib import Path
from typing import Any

from rl_zoo3.utils import ALGOS as ALGOS
from rl_zoo3.utils import linear_schedule
from sb3_contrib import MaskablePPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import json_to_data
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention.errors import InputError

MASKABLE = "maskable_ppo"
# Adding to this table is the zoo's own way to take another algorithm.
ALGOS.setdefault(MASKABLE, MaskablePPO)


def load_model(
    path: str | Path,
    algo: str | None,
    env: VecEnv | None = None,
    device: str = "cpu",
    config: dict[str, Any] | None = None,
    spaces: dict[str, Any] | None = None,
) -> BaseAlgorithm:
    """
    Load a model to look at or to play with, without the memory of a replay buffer.

    :param algo: The zoo's name for the algorithm. ``None`` works it out from the file.
    :param config: The run's hyperparameters, for schedules that another version of Python saved.
    :param spaces: An ``observation_space`` and an ``action_space`` to build it for, in place of its own.
    """
    try:
        with zipfile.ZipFile(path) as file:
            data = json.loads(file.read("data"))
            info = file.read("system_info.txt").decode() if "system_info.txt" in file.namelist() else ""
        algorithm = ALGOS[algo] if algo else _algorithm_of(data)
        kwargs: dict[str, Any] = {"buffer_size": 16} if issubclass(algorithm, OffPolicyAlgorithm) else {}
        if env is None and kwargs:
            # Hindsight replay cannot be built without an environment. Old files may ask for a pair that SB3 now refuses.
            kwargs.update(replay_buffer_class=None, replay_buffer_kwargs={}, optimize_memory_usage=False)
        schedules = _schedules(data, algorithm, config or {}, info)
        return algorithm.load(path, env=env, device=device, custom_objects=schedules | (spaces or {}), **kwargs)
    except Exception as error:  # Unpickling a damaged file can raise anything.
        if isinstance(error, ModuleNotFoundError):
            raise InputError(f"Cannot load the model {path}: {what_to_install(error)}") from error
        raise InputError(
            f"Cannot load the model {path}: {error}\n"
            "Check that the file is whole, and that the algorithm and environment are those it was trained with."
        ) from error


def what_to_install(error: ModuleNotFoundError) -> str:
    if str(error.name).partition(".")[0] == "gym":
        return "it was saved with OpenAI's gym. Install that to read it: pip install gym==0.26.2"
    return f"it needs the module {error.name}. Install it, or set PYTHONPATH."


def _schedules(data: dict[str, Any], algorithm: type, config: dict[str, Any], system_info: str) -> dict[str, Any]:
    """A function that another version of Python pickled may fail to load, or crash it. The run's settings stand in."""
    version = re.search(r"Python: (\d+\.\d+)", system_info)
    # A file from before SB3 1.3 does not name its Python.
    is_foreign = not version or version[1] != "{}.{}".format(*sys.version_info)
    pickled = {key for key, value in data.items() if isinstance(value, dict) and _holds_code(value)} if is_foreign else set()
    if is_foreign and data.get("learning_rate") == 0:
        # Some of the zoo's agents were saved again by `enjoy`, which sets this.
        pickled.add("learning_rate")
    # SB3 builds these two afresh.
    found: dict[str, Any] = dict.fromkeys(pickled & {"lr_schedule", "exploration_schedule"})
    for key in pickled & {"learning_rate", "clip_range", "clip_range_vf"}:
        default = getattr(inspect.signature(algorithm).parameters.get(key), "default", None)
        setting = config.get(key, default)
        found[key] = linear_schedule(setting.split("_")[-1]) if isinstance(setting, str) else setting
        if not config:
            warnings.warn(
                f"Another version of Python saved this model's {key}. Training on would use {default}.", stacklevel=3
            )
    return found


def _holds_code(entry: dict[str, Any]) -> bool:
    return b"CodeType" in base64.b64decode(entry.get(":serialized:", ""))


def _algorithm_of(data: dict[str, Any]) -> type[BaseAlgorithm]:
    """SB3 does not store the algorithm's name, but its policy class and its settings tell."""
    policy_class = json_to_data(json.dumps({"": data["policy_class"]})).get("", object)
    if "cg_max_steps" in data:
        return ALGOS["trpo"]
    others = [ALGOS[name] for name in ("dqn", "qrdqn", "sac", "tqc", "td3", "crossq", "ars")]
    algorithm: Any
    for algorithm in (ALGOS["ppo_lstm"], ALGOS[MASKABLE], ALGOS["ppo" if "clip_range" in data else "a2c"], *others):
        if issubclass(
            policy_class,
            algorithm.policy_aliases.get("MlpPolicy") or algorithm.policy_aliases["MlpLstmPolicy"],
        ):
            return algorithm
    raise ValueError("it was not saved by an algorithm of SB3 or sb3-contrib")
