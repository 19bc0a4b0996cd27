"""Training one job from its start or from its checkpoint."""

import functools
import platform
import threading
import time
from datetime import datetime, timezone
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from sb3_attention.files import atomic
from sb3_attention.hardware import describe_machine
from sb3_attention.study import checkpoint
from sb3_attention.study.job import Job
from sb3_attention.study.manager import StudyManager, manager_for


class Stopped(Exception):
    """The run was asked to stop, and has saved."""


def train(job: Job, stop: threading.Event) -> None:
    """
    Call it with the job's lock held.

    :raises Stopped: At the first rollout's start after ``stop`` is set.
    """
    manager, record = manager_for(job), job.record()
    done = checkpoint.roll_back(job.checkpoint, Path(manager.params_path))
    if done:
        _resume(manager, record, done)
    job.update_record(state="started", error="", settings=job.settings, saved_steps=done)
    job.write_progress(done, 0)
    model: Any = manager.setup_experiment()[0]  # type: ignore[index]

    off_policy = isinstance(model, OffPolicyAlgorithm)
    if done and off_policy and not checkpoint.restore_buffer(job.checkpoint, model):
        print("The replay buffer is lost. --save-replay-buffer in zoo_args would have kept it.")
        job.update_record(lost_replay_buffer=True)
    for callback in manager.callbacks if done else []:
        _resume_callback(callback, job.folder, done // model.n_envs)
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    segment = {"from_step": done, "seed": manager.seed, "time": now, "host": platform.node(), **describe_machine(model.device)}
    segments = [*(record.get("segments", []) if done else []), segment]
    job.update_record(precision=manager.args.precision, native_env=manager.args.native_env, segments=segments)

    manager.callbacks.append(_Checkpoints(job, Path(manager.params_path), stop, off_policy and manager.save_replay_buffer))
    # The zoo calls `learn` with no way to keep the step count. SB3 adds the steps done to those asked for.
    manager.n_timesteps = job.total - done
    resumed: Any = SimpleNamespace(learn=functools.partial(model.learn, reset_num_timesteps=not done), env=model.env)
    manager.learn(resumed)
    if model.num_timesteps < job.total:
        print(f"A callback ended training at step {model.num_timesteps}.")
    try:
        manager.save_trained_model(model)
    except BaseException:
        (job.folder / f"{manager.env_name}.zip").unlink(missing_ok=True)
        raise
    job.update_record(state="finished", saved_steps=model.num_timesteps)
    job.checkpoint.unlink(missing_ok=True)


def _resume(manager: StudyManager, record: dict[str, Any], done: int) -> None:
    print(f"Resuming from step {done}")
    manager.trained_agent, manager.continue_training = str(manager.job.checkpoint), True
    manager.args.fast, manager.args.precision, manager.args.native_env = False, record["precision"], record["native_env"]
    # The run's own seed would replay its opening episodes.
    manager.seed = int(np.random.SeedSequence([manager.seed, done]).generate_state(1)[0])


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
        if steps > self.saved_step and (stopping or now - self.saved >= self.job.checkpoint_every):
            checkpoint.save(self.job.checkpoint, self.model, self.with_buffer)
            self.job.update_record(saved_steps=steps)
            if (normalisation := self.model.get_vec_normalize_env()) is not None:
                # Where `enjoy` and `explain` look, so that an unfinished run can be played.
                with atomic(self.records / "vecnormalize.pkl") as partial:
                    normalisation.save(str(partial))
            self.saved, self.saved_step = time.monotonic(), steps
        if stopping:
            raise Stopped

    def _on_step(self) -> bool:
        return True
