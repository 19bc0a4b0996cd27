"""Training one job from its start or from its checkpoint."""

import contextlib
import functools
import itertools
import platform
import shlex
import sys
import threading
import time
from datetime import datetime, timezone
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from sb3_attention.files import atomic
from sb3_attention.hardware import describe_machine
from sb3_attention.runs.folder import RunFolder
from sb3_attention.study import checkpoint
from sb3_attention.study.job import Job
from sb3_attention.study.manager import StudyManager
from sb3_attention.zoo.train import train as train_with_zoo


class Stopped(Exception):
    """The run was asked to stop, and has saved."""


class _AtStop(Exception):
    """The run has reached ``stop_at``, and has saved. A callback's return value could end it only in mid-rollout."""


def train(job: Job, stop: threading.Event) -> None:
    """
    Call it with the job's lock held.

    :raises Stopped: At the first rollout's start after ``stop`` is set.
    """
    # The zoo records and tracks this process's command, which is only the worker's name.
    sys.orig_argv = ["sb3-attention", "train", *job.argv, *job.params_flag]
    train_with_zoo(job.argv, functools.partial(_ResumingManager, stop, job))
    if not job.stopped_at:
        job.checkpoint.unlink(missing_ok=True)


class _ResumingManager(StudyManager):
    """The three steps of the zoo's own command, from where the run's folder left off."""

    def __init__(self, stop: threading.Event, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.stop, self.record = stop, self.job.record()
        self.stopped_at: int | None = None
        self.asked_for_fast = self.args.fast
        checkpoint.check_can_go_on(self.job)
        self.done = checkpoint.roll_back(self.job.checkpoint, Path(self.params_path))

    def setup_experiment(self) -> Any:
        if self.done:
            print(f"Resuming from step {self.done}")
            self.trained_agent, self.continue_training = str(self.job.checkpoint), True
            self.args.fast, self.args.precision, self.args.native_env = (
                False,
                self.record["precision"],
                self.record["native_env"],
            )
            # The run's own seed would replay its opening episodes.
            self.seed = int(np.random.SeedSequence([self.seed, self.done]).generate_state(1)[0])
            self.args.env_seed = None
        self.job.update_record(
            state="started", error="", settings=self.job.settings, saved_steps=self.done, conf_version=self.job.conf_version
        )
        self.job.write_progress(self.done, 0)
        return super().setup_experiment()

    def _tune_for_gpu(self, hyperparams: dict[str, Any]) -> None:
        # This part of --fast changes nothing that a run learns, so a run that moves to a GPU takes it up.
        self.args.fast = self.asked_for_fast
        super()._tune_for_gpu(hyperparams)

    def _skip_frames_once(self, hyperparams: dict[str, Any]) -> None:
        # A run keeps the length of step that it began with.
        if not self.done or "frameskip" in RunFolder.read(self.job.folder).env_kwargs:
            super()._skip_frames_once(hyperparams)

    def _save_config(self, saved_hyperparams: dict[str, Any]) -> None:
        if not self.done:
            super()._save_config(saved_hyperparams)
            Path(self.params_path, "command.txt").write_text(shlex.join(sys.orig_argv), encoding="utf-8")

    def learn(self, model: Any) -> None:
        job, done = self.job, self.done
        if done and isinstance(model, OffPolicyAlgorithm) and not checkpoint.restore_buffer(job.checkpoint, model):
            print("The replay buffer is lost. --save-replay-buffer in zoo_args would have kept it.")
            job.update_record(lost_replay_buffer=True)
        # Only now, so that a run that cannot go on keeps its final model.
        job.update_record(stopped_at=None)
        checkpoint.remove_final_model(job.folder, self.env_name)
        for callback in self.callbacks if done else []:
            _resume_callback(callback, job.folder, done // model.n_envs)
        now = datetime.now(timezone.utc).isoformat(timespec="seconds")
        segment = {
            "from_step": done,
            "seed": self.seed,
            "time": now,
            "host": platform.node(),
            **describe_machine(model.device),
        }
        segments = [*(self.record.get("segments", []) if done else []), segment]
        job.update_record(precision=self.args.precision, native_env=self.args.native_env, segments=segments)
        if self.tensorboard_log:
            folder = self._tensorboard_folder(Path(self.tensorboard_log))
            model.set_logger(configure(str(folder), [*["stdout"] * (self.verbose > 0), "tensorboard"]))

        self.callbacks.append(_Checkpoints(job, Path(self.params_path), self.stop, self.save_replay_buffer))
        # The zoo calls `learn` with no way to keep the step count. SB3 adds the steps done to those asked for.
        self.n_timesteps = job.total - done
        resumed: Any = SimpleNamespace(learn=functools.partial(model.learn, reset_num_timesteps=not done), env=model.env)
        try:
            super().learn(resumed)
        except _AtStop:
            self.stopped_at = model.num_timesteps
            print(f"stop_at ended training at step {self.stopped_at}.")
        if model.num_timesteps < job.end:
            print(f"A callback ended training at step {model.num_timesteps}.")

    def _tensorboard_folder(self, root: Path) -> Path:
        """SB3's numbering races between parallel runs, and resumes into whichever folder is newest."""
        name, numbers = self.record.get("tensorboard"), itertools.count(1)
        while name is None:
            with contextlib.suppress(FileExistsError):
                folder = root / f"{self.algo.upper()}_{self.job.label}_seed{self.job.seed}_{next(numbers)}"
                folder.mkdir(parents=True)
                name = folder.name
        self.job.update_record(tensorboard=name)
        return root / name

    def save_trained_model(self, model: Any) -> None:
        try:
            super().save_trained_model(model)
        except BaseException:
            (self.job.folder / f"{self.env_name}.zip").unlink(missing_ok=True)
            raise
        self.job.update_record(state="finished", saved_steps=model.num_timesteps, stopped_at=self.stopped_at)


def _resume_callback(callback: BaseCallback, folder: Path, calls: int) -> None:
    callback.n_calls = calls
    if isinstance(callback, EvalCallback) and (folder / "evaluations.npz").exists():
        with np.load(folder / "evaluations.npz") as past:
            callback.best_mean_reward = float(past["results"].mean(axis=1).max())
            callback.evaluations_timesteps, callback.evaluations_results = past["timesteps"].tolist(), past["results"].tolist()
            callback.evaluations_length = past["ep_lengths"].tolist()
            callback.evaluations_successes = past["successes"].tolist() if "successes" in past else []


class _Checkpoints(BaseCallback):
    def __init__(self, job: Job, records: Path, stop: threading.Event, with_buffer: bool) -> None:
        super().__init__()
        self.job, self.records, self.stop, self.with_buffer = job, records, stop, with_buffer

    def _on_training_start(self) -> None:
        self.first_step = self.saved_step = self.model.num_timesteps
        self.began = self.saved = self.reported = time.monotonic()

    def _on_rollout_start(self) -> None:
        now, steps, stopping = time.monotonic(), self.model.num_timesteps, self.stop.is_set()
        if now - self.reported > 1:
            self.job.write_progress(steps, (steps - self.first_step) / (now - self.began))
            self.reported = now
        at_stop = steps >= self.job.end
        if steps > self.saved_step and (stopping or at_stop or now - self.saved >= self.job.checkpoint_every):
            # A buffer can take minutes to save, which a planned pause can afford.
            with_buffer = isinstance(self.model, OffPolicyAlgorithm) and (self.with_buffer or at_stop)
            checkpoint.save(self.job.checkpoint, self.model, with_buffer)
            self.job.update_record(saved_steps=steps)
            if (normalisation := self.model.get_vec_normalize_env()) is not None:
                # Where `enjoy` and `explain` look, so that an unfinished run can be played.
                with atomic(self.records / "vecnormalize.pkl") as partial:
                    normalisation.save(str(partial))
            self.saved, self.saved_step = time.monotonic(), steps
        if at_stop:
            raise _AtStop
        if stopping:
            raise Stopped

    def _on_step(self) -> bool:
        return True
