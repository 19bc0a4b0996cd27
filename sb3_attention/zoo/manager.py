"""The zoo's experiment manager, with the network that ``--policy`` names."""

import contextlib
import io
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from pprint import pprint
from typing import Any

import optuna
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from sb3_attention.envs import NativeAtariVecEnv
from sb3_attention.envs.native import frames_per_step
from sb3_attention.errors import InputError
from sb3_attention.hardware import keep_freed_memory
from sb3_attention.loading.models import load_model
from sb3_attention.policies.resolve import merge_kwargs, network_of, policy_name, resolve_policy, takes_argument, users_class
from sb3_attention.registry import NETWORKS, is_dotted
from sb3_attention.runs.atari import atari_wrapper_kwargs
from sb3_attention.zoo.classes import with_extractor_class
from sb3_attention.zoo.hyperparams import evaluated, read_hyperparams, read_policy_kwargs
from sb3_attention.zoo.seam import ALGOS, MASKABLE, evaluating_for, sampling_with
from sb3_attention.zoo.search import open_options, sample_options, save_best, with_trial
from sb3_attention.zoo.settings import SettingsManager
from sb3_attention.zoo.speed import bf16_pays, gpu_settings, is_cuda, native_env_kwargs
from sb3_attention.zoo.trial import misread_image, try_building


class PolicyManager(SettingsManager):
    """Swaps the policy in, and tries the settings out before the run's folder is made."""

    always_skips_frames_once = False

    def setup_experiment(self) -> Any:
        if self.args.policy:
            keep_freed_memory()
        made: Any = super().setup_experiment()
        if made and made[0] and self.args.env_seed is not None:
            # Only now, since building the model seeds its environments with the run's own seed.
            made[0].env.seed(self.args.env_seed)
        return made

    def read_hyperparameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        print(f"Loading hyperparameters from: {self.config}")
        env_id = self.env_name.gym_id
        with self._blaming_the_settings():
            typed = self._typed_hyperparams()
            hyperparams = read_hyperparams(typed, self.algo, env_id, self.continue_training, self.args.policy)
            self._settle_env_kwargs(hyperparams)
            self._native_kwargs = native_env_kwargs(self.args, hyperparams, self.env_kwargs)
            self.args.native_env = self._native_kwargs is not None
            if self.args.policy or self.args.native_env or self.always_skips_frames_once:
                self._skip_frames_once(hyperparams)
        self.saved_hyperparams = OrderedDict(sorted(hyperparams.items()))
        print("Default hyperparameters for environment (ones being tuned will be overridden):")
        pprint(self.saved_hyperparams)
        return hyperparams, self.saved_hyperparams

    def _preprocess_hyperparams(self, hyperparams: dict[str, Any]) -> Any:
        with self._blaming_the_settings():
            if hyperparams.get("policy_kwargs"):
                # Before the zoo evaluates them, since it knows no extractor by name.
                kwargs = read_policy_kwargs(
                    evaluated(hyperparams["policy_kwargs"]), self.algo, self.args.policy or hyperparams.get("policy")
                )
                hyperparams["policy_kwargs"] = with_extractor_class(kwargs)
            hyperparams, self.env_wrapper, callbacks, self.vec_env_wrapper = super()._preprocess_hyperparams(hyperparams)
            with self._trial_env() as env:
                if self.algo == MASKABLE and not is_masking_supported(env):
                    raise InputError(
                        f"MaskablePPO needs an environment with an action_masks() method, and {self.env_name.gym_id} "
                        "has none. Add it, or use --algo ppo."
                    )
                if self.args.policy:
                    self._choose_policy(hyperparams, env)
                self.trial_model = (self._try_loading if self.continue_training else self._try_building)(hyperparams, env)
        if warning := misread_image(self.trial_model):
            print(warning)
        if self.optimize_hyperparameters:
            self._open_options = open_options(self.trial_model.policy, self.algo, hyperparams.get("policy_kwargs") or {})
        self.args.precision = self.args.precision or getattr(self.trial_model.policy, "precision", "fp32")
        own = users_class(self.trial_model.policy)
        # The stock zoo trains a `policy: my.Class` too, so reports call that by its dotted name whoever trained it.
        if own and (self.args.policy or own is not type(self.trial_model.policy)):
            self.args.policy_name = policy_name(self.trial_model.policy)
        self._tune_for_gpu(hyperparams)
        if self.args.fast:
            chosen = ["--native-env" if self.args.native_env else "stock environment", f"--precision {self.args.precision}"]
            chosen += ["--cuda-graphs"] * self.args.cuda_graphs + ["rollouts on the device"] * self.args.device_buffer
            print(f"--fast: {', '.join(chosen)}")
        if self.args.policy:
            print(f"Policy: {policy_name(self.trial_model.policy)} ({self.saved_hyperparams['policy']})")
        return hyperparams, self.env_wrapper, callbacks, self.vec_env_wrapper

    def create_log_folder(self) -> None:
        # Training begins here, and has no use for the trial's memory.
        del self.trial_model
        super().create_log_folder()

    def create_callbacks(self) -> None:
        with evaluating_for(self.algo):
            super().create_callbacks()

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> VecEnv:
        # Evaluation stays on the stock wrappers, so that its scores compare with any other run's.
        if eval_env or self._native_kwargs is None:
            env = super().create_envs(n_envs, eval_env, no_log)
            if self.args.env_seed is not None:
                env.seed(self.args.env_seed)
            return env
        warnings.filterwarnings("ignore", "Training and eval env are not of the same type")
        return NativeAtariVecEnv(
            self.env_name.gym_id, n_envs, self.seed, None if no_log else self.save_path, **self._native_kwargs
        )

    def hyperparameters_optimization(self) -> None:
        sample, studies = HYPERPARAMS_SAMPLER[self.algo], set()

        def sample_for_policy(trial: optuna.Trial, *args: Any) -> dict[str, Any]:
            studies.add(trial.study)
            # What the zoo samples would replace the policy_kwargs whole.
            sampled = sample(trial, *args)
            kwargs = merge_kwargs(self._hyperparams.get("policy_kwargs") or {}, sample_options(trial, self._open_options))
            return sampled | {"policy_kwargs": kwargs | sampled.get("policy_kwargs", {})}

        with sampling_with(self.algo, sample_for_policy), evaluating_for(self.algo):
            super().hyperparameters_optimization()
        # A stored search may have had all its trials already.
        best = (
            studies.pop().best_params if studies else self.load_trial(self.args.storage, self.args.study_name, convert=False)
        )
        entry = with_trial(dict(self.saved_hyperparams), best, self.algo)
        save_best(Path(self.save_path, "best.yml"), self.env_name.gym_id, entry)

    def _choose_policy(self, hyperparams: dict[str, Any], env: VecEnv) -> None:
        name, kwargs = self.args.policy, hyperparams.get("policy_kwargs") or {}
        if self.args.fast and self.args.precision is None:
            able = takes_argument(resolve_policy(name, self.algo, env, kwargs)[0], "precision")
            self.args.precision = "bf16" if able and bf16_pays(self.algo, env.observation_space, self.device) else "fp32"
        if self.args.precision and (self.args.precision == "bf16" or "precision" in kwargs):
            kwargs = kwargs | {"precision": self.args.precision}
        policy, kwargs = resolve_policy(name, self.algo, env, kwargs)
        hyperparams.update(policy=policy, policy_kwargs=kwargs)
        self.saved_hyperparams["policy"] = name if is_dotted(name) else f"sb3_attention.{policy.__name__}"

    def _tune_for_gpu(self, hyperparams: dict[str, Any]) -> None:
        """The run's ``config.yml`` leaves these out, as they change nothing that it learns."""
        added, kwargs = gpu_settings(self.args, self.trial_model)
        hyperparams |= added
        if kwargs:
            holder = hyperparams.setdefault("custom_objects", {}) if self.continue_training else hyperparams
            holder["policy_kwargs"] = holder.get("policy_kwargs", self.trial_model.policy_kwargs) | kwargs
        if self.args.cuda_graphs and not is_cuda(self.device):
            print("--cuda-graphs has no effect without a CUDA GPU.")
        self.args.cuda_graphs, self.args.device_buffer = bool(kwargs), bool(added)

    def _try_loading(self, hyperparams: dict[str, Any], env: VecEnv) -> BaseAlgorithm:
        """Check that the model to continue fits the environment, and give it the precision asked for."""
        model = load_model(self.trained_agent, self.algo, env)
        if self.args.precision not in (None, getattr(model.policy, "precision", "fp32")):
            hyperparams["custom_objects"] = {"policy_kwargs": {**model.policy_kwargs, "precision": self.args.precision}}
        return model

    def _try_building(self, hyperparams: dict[str, Any], env: VecEnv) -> BaseAlgorithm:
        model = try_building(ALGOS[self.algo], env, self._preprocess_action_noise(dict(hyperparams), {}, env))
        found = network_of(model.policy)
        if self.args.policy in NETWORKS and found in NETWORKS and found != self.args.policy:
            raise InputError(f"These policy_kwargs turn {self.args.policy!r} into {found!r}. Ask for that policy by name.")
        return model

    def _skip_frames_once(self, hyperparams: dict[str, Any]) -> None:
        """Ids like ``ALE/Pong-v5`` and ``Pong-v4`` skip frames, and ``AtariWrapper`` would skip four of those."""
        wrapper, env_kwargs = atari_wrapper_kwargs(hyperparams), self.env_kwargs
        skips = self._is_atari and frames_per_step(self.env_name.gym_id) != 1 and "frameskip" not in env_kwargs
        if not skips or wrapper is None or wrapper.get("frame_skip", 4) == 1:
            return
        print(
            f"{self.env_name.gym_id} and AtariWrapper would both skip frames. Setting frameskip=1, so that a step is "
            f"{wrapper.get('frame_skip', 4)} frames in training, evaluation and replay."
        )
        # `enjoy` reads these from args.yml.
        self.env_kwargs = self.args.env_kwargs = {**env_kwargs, "frameskip": 1}
        self.eval_env_kwargs = {"frameskip": 1, **(self.eval_env_kwargs or env_kwargs)}
        if "env_kwargs" in hyperparams:
            hyperparams["env_kwargs"] = self.env_kwargs

    @contextlib.contextmanager
    def _trial_env(self) -> Iterator[VecEnv]:
        """A small, silent copy of the training environment."""
        asked_for, self.vec_env_class = self.vec_env_class, DummyVecEnv
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                if self.eval_env_kwargs and self.eval_env_kwargs != self.env_kwargs:
                    self.create_envs(1, eval_env=True).close()
                env = self.create_envs(1 if self.algo == "ars" else min(self.n_envs, 2), no_log=True)
        finally:
            self.vec_env_class = asked_for
        with contextlib.closing(env), warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            yield env
