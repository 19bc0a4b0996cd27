"""A trained model together with the environment that it was trained on."""

import contextlib
import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import rl_zoo3.import_envs  # noqa: F401
import yaml
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import create_test_env, get_saved_hyperparams
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import check_for_correct_spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.policies.resolve import policy_name
from sb3_attention.runs.folder import RunFolder, find_run_folders, read_record
from sb3_attention.zoo.manager import import_packages
from sb3_attention.zoo.models import load_model


@dataclass
class Agent:
    """
    :param path: The model's file.
    :param run: Its run folder, which has no records if the file lies elsewhere.
    """

    model: BaseAlgorithm
    path: Path
    run: RunFolder
    env_id: str

    @classmethod
    def load(cls, path: str | Path, env_id: str | None = None) -> "Agent":
        """
        :param path: A run folder, a folder that holds just one, or a model's zip file.
        :param env_id: The environment, in place of the run's own.
        """
        run, file = _locate(Path(path))
        import_packages(run.args.get("gym_packages") or [])
        env_id = env_id or run.args.get("env")
        if env_id is None:
            raise InputError(f"{file} is not in a zoo run folder, so its environment is unknown. Name it with --env.")
        if env_id not in gym.registry:
            raise InputError(f"Unknown environment {env_id!r}.{did_you_mean(env_id, gym.registry)}")
        return cls(load_model(file, run.args.get("algo")), file, run, env_id)

    @property
    def name(self) -> str:
        return policy_name(self.model.policy)

    @property
    def deterministic(self) -> bool:
        """As in the zoo's ``enjoy``: an agent samples its actions on Atari and MiniGrid only."""
        return not (ExperimentManager.is_atari(self.env_id) or ExperimentManager.is_minigrid(self.env_id))

    def masks(self, env: VecEnv) -> dict[str, Any]:
        """``predict``'s ``action_masks`` argument, if the model takes one."""
        masked = isinstance(self.model, MaskablePPO) and is_masking_supported(env)
        return {"action_masks": get_action_masks(env)} if masked else {}

    def make_env(self, seed: int, n_envs: int = 1, render: bool = False) -> VecEnv:
        """The environment as ``enjoy`` builds it: stock wrappers, saved normalisation and frame stack."""
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                env = BaseAlgorithm._wrap_env(self._zoo_env(seed, n_envs, render))
        except (
            ValueError,
            TypeError,
            ImportError,
            OSError,
            EOFError,
            pickle.UnpicklingError,
            AssertionError,
            AttributeError,
            gym.error.Error,
        ) as error:
            raise InputError(f"Cannot build {self.env_id} for {self.path}: {error}.{self._trained_on()}") from error
        try:
            check_for_correct_spaces(env, self.model.observation_space, self.model.action_space)
        except ValueError as error:
            env.close()
            raise InputError(f"{self.path} does not fit {self.env_id}. {error}.{self._trained_on()}") from error
        return env

    def _trained_on(self) -> str:
        known = self.run.args.get("env")
        return f" It was trained on {known}." if known else " Pass its run folder, or the environment it was trained on."

    def _zoo_env(self, seed: int, n_envs: int, render: bool) -> VecEnv:
        if self.run.records and not self.run.config:
            raise ValueError(f"{self.run.records / 'config.yml'}, which names its wrappers, is missing")
        hyperparams, stats = get_saved_hyperparams(str(self.run.records or ""), test_mode=True)
        # As in `enjoy`, which builds the Python objects in these records. So does loading the model.
        args = read_record(self.run.records / "args.yml", yaml.UnsafeLoader) if self.run.records else {}
        env_kwargs = dict(args.get("env_kwargs") or hyperparams.get("env_kwargs") or {})
        # A lone Atari model gets the zoo's usual preprocessing.
        shape = self.model.observation_space.shape or ()
        lone_atari = stats is None and ExperimentManager.is_atari(self.env_id) and shape[1:] == (84, 84)
        if lone_atari:
            hyperparams["env_wrapper"] = "stable_baselines3.common.atari_wrappers.AtariWrapper"
            env_kwargs["frameskip"] = 1
        if render:
            env_kwargs["render_mode"] = "rgb_array"
        env = create_test_env(self.env_id, n_envs, stats, seed, None, False, hyperparams, env_kwargs, DummyVecEnv)
        return VecFrameStack(env, shape[0]) if lone_atari else env


def _locate(path: Path) -> tuple[RunFolder, Path]:
    if path.is_file():
        return RunFolder.of_model(path), path
    if not path.is_dir():
        raise InputError(
            f"{path} does not exist. Give a run folder, such as logs/asf/ppo/CartPole-v1_1, or a model's zip file."
        )
    folders = list(find_run_folders(path))
    if not folders:
        raise InputError(f"{path} holds no zoo run. Give a run folder or a model's zip file.")
    if len(folders) > 1 and folders[0] != path:
        raise InputError(f"{path} holds {len(folders)} runs. Give one of them, such as {folders[-1]}.")
    run = RunFolder.read(folders[0])
    if run.final_model is None or not run.final_model.is_file():
        others = sorted(run.path.glob("*.zip"))
        hint = f"Give a model's file, such as {others[0]}." if others else "Let its training finish first."
        raise InputError(f"{run.path} has no final model. {hint}")
    return run, run.final_model
