"""The zoo's experiment manager, for a run that is already described."""

import contextlib
import copy
import functools
import io
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from pprint import pprint
from types import SimpleNamespace
from typing import Any

import numpy as np
import optuna
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention.envs import NativeAtariVecEnv
from sb3_attention.hardware import keep_freed_memory
from sb3_attention.loading.environment import checking_padding
from sb3_attention.policies.resolve import merge_kwargs
from sb3_attention.zoo.patches import masked_evaluation, replaced, run_zoo
from sb3_attention.zoo.run import RunDescription
from sb3_attention.zoo.search import load_trial, sample_options, save_best, with_trial


@dataclass(frozen=True)
class Resume:
    """
    Where a run goes on. Unlike the zoo's ``-i``, this keeps its folder, step count, schedules and evaluations.

    :param folder: In place of the zoo's next number, which races between parallel runs.
    :param steps: Those that the run's ``model_file`` has trained for, or 0 to begin.
    """

    folder: Path
    steps: int


class RunManager(ExperimentManager):
    """
    The other arguments are ``ExperimentManager``'s.

    :ivar model: The model to train, once it is set up. A search has none.
    """

    def __init__(self, run: RunDescription, resume: Resume | None, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.run, self.env_seed = run, run.flags.env_seed
        self.model: Any = None
        self.steps_done = resume.steps if resume else 0
        if resume:
            self.save_path, self.params_path = str(resume.folder), str(resume.folder / self.env_name)
        if self.steps_done:
            # The run's own seeds would replay its opening episodes.
            self.seed, self.env_seed = int(np.random.SeedSequence([self.seed, self.steps_done]).generate_state(1)[0]), None

    def setup_experiment(self) -> Any:
        made = super().setup_experiment()
        if made is None:
            return None
        self.model, saved_hyperparams = made
        if self.env_seed is not None:
            # Again, since building the model seeds its environments with the run's own seed.
            self.model.env.seed(self.env_seed)
        # Given no model, the zoo's `train()` leaves the learning to its caller.
        return None, saved_hyperparams

    def read_hyperparameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        hyperparams = _writable(self.run.hyperparams)
        saved_hyperparams = OrderedDict(sorted(hyperparams.items()))
        print(f"Hyperparameters, from {self.run.conf} and the command line:")
        pprint(saved_hyperparams)
        return hyperparams, saved_hyperparams

    def _preprocess_hyperparams(self, hyperparams: dict[str, Any]) -> Any:
        # The zoo cannot evaluate an extractor's name.
        hyperparams.pop("policy_kwargs", None)
        kwargs, *others = super()._preprocess_hyperparams(hyperparams)
        return kwargs | _writable(self.run.model_kwargs), *others

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> VecEnv:
        # Evaluation stays on the stock wrappers, so that its scores compare with any other run's.
        if self.run.native_kwargs is not None and not eval_env:
            warnings.filterwarnings("ignore", "Training and eval env are not of the same type")
            monitor_dir = None if no_log else self.save_path
            return NativeAtariVecEnv(self.env_name.gym_id, n_envs, self.seed, monitor_dir, **self.run.native_kwargs)
        env = super().create_envs(n_envs, eval_env, no_log)
        if self.env_seed is not None:
            env.seed(self.env_seed)
        return env

    def create_callbacks(self) -> None:
        with masked_evaluation(self.algo):
            super().create_callbacks()
        for callback in self.callbacks if self.steps_done else []:
            callback.n_calls = self.steps_done // self.n_envs
            if isinstance(callback, EvalCallback):
                _restore_evaluations(callback, Path(self.save_path, "evaluations.npz"))

    def _save_config(self, saved_hyperparams: dict[str, Any]) -> None:
        if not self.steps_done:
            super()._save_config(saved_hyperparams)

    def learn(self, model: BaseAlgorithm) -> None:
        if self.steps_done:
            # The zoo calls `learn` with no way to keep the step count. SB3 adds the steps done to those asked for.
            self.n_timesteps -= self.steps_done
            learn = functools.partial(model.learn, reset_num_timesteps=False)
            model = SimpleNamespace(learn=learn, env=model.env)  # type: ignore[assignment]
        super().learn(model)

    def hyperparameters_optimization(self) -> None:
        sample, studies = HYPERPARAMS_SAMPLER[self.algo], set()

        def sample_with_options(trial: optuna.Trial, *args: Any) -> dict[str, Any]:
            studies.add(trial.study)
            # What the zoo samples would replace the policy_kwargs whole.
            sampled = sample(trial, *args)
            kwargs = merge_kwargs(self._hyperparams["policy_kwargs"], sample_options(trial, self.run.searched))
            return sampled | {"policy_kwargs": kwargs | sampled.get("policy_kwargs", {})}

        with replaced(HYPERPARAMS_SAMPLER, {self.algo: sample_with_options}), masked_evaluation(self.algo):
            super().hyperparameters_optimization()
        # A stored search may have had all its trials already.
        best = studies.pop().best_params if studies else load_trial(self.run.flags, None)
        save_best(Path(self.save_path, "best.yml"), self.env_name.gym_id, with_trial(self.run.hyperparams, best, self.algo))


def _writable(settings: dict[str, Any]) -> dict[str, Any]:
    """A copy, down to the dictionaries that the zoo and SB3 write to: ``normalize`` and ``policy_kwargs``."""
    return {key: copy.copy(value) if isinstance(value, dict) else value for key, value in settings.items()}


def _restore_evaluations(callback: EvalCallback, path: Path) -> None:
    if path.exists():
        with np.load(path) as past:
            callback.best_mean_reward = float(past["results"].mean(axis=1).max())
            callback.evaluations_timesteps, callback.evaluations_results = past["timesteps"].tolist(), past["results"].tolist()
            callback.evaluations_length = past["ep_lengths"].tolist()
            callback.evaluations_successes = past["successes"].tolist() if "successes" in past else []


def set_up(run: RunDescription, resume: Resume | None = None) -> RunManager:
    """
    Have the zoo make the run's folder, environments and model. With ``-optimize``, it runs the whole search.

    :param run: From ``try_out``.
    """
    if run.policy:
        keep_freed_memory()
    made: list[RunManager] = []

    def make_manager(*args: Any, **kwargs: Any) -> RunManager:
        made.append(RunManager(run, resume, *args, **kwargs))
        return made[0]

    run_zoo(run.zoo_args(), make_manager)
    return made[0]


@contextlib.contextmanager
def scratch_env(
    run: RunDescription, n_envs: int, vec_env: str = "dummy", eval_env: bool = False
) -> Iterator[tuple[VecEnv, dict]]:
    """The run's environment and its algorithm's arguments. Within it nothing is written, printed or warned of."""
    settings: dict[str, Any] = {"env_kwargs": run.env_kwargs, "eval_env_kwargs": run.eval_env_kwargs, "vec_env_type": vec_env}
    manager = RunManager(run, None, run.flags, run.flags.algo, run.flags.env, "", trained_agent=run.model_file, **settings)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        hyperparams = manager.read_hyperparameters()[0]
        kwargs, wrap, _, manager.vec_env_wrapper = manager._preprocess_hyperparams(hyperparams)
        manager.env_wrapper = checking_padding(wrap)
        with contextlib.closing(manager.create_envs(n_envs, eval_env, no_log=True)) as env:
            yield env, manager._preprocess_action_noise(kwargs, {}, env)
