"""Training one job from its start or from its checkpoint."""

import contextlib
import itertools
import platform
import sys
import threading
import time
from datetime import datetime, timezone
from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from sb3_attention.hardware import describe_machine
from sb3_attention.runs.folder import EVALUATION
from sb3_attention.study import checkpoint
from sb3_attention.study.description import building_rules, command_of, describe_job
from sb3_attention.study.job import Job
from sb3_attention.zoo.manager import Resume, RunManager, set_up
from sb3_attention.zoo.trial import try_out


class Stopped(Exception):
    """The run was asked to stop, and has saved."""


class _AtStop(Exception):
    """The run has reached ``stop_at``, and has saved. A callback's return value could end it only in mid-rollout."""


def train(job: Job, stop: threading.Event) -> None:
    """
    Call it with the job's lock held.

    :raises Stopped: At the first rollout's start after ``stop`` is set.
    """
    manager = _set_up(job)
    model, stopped_at = manager.model, None
    # Only now, so that a run that cannot go on keeps its final model.
    job.update_record(stopped_at=None)
    for path in (job.final_model, job.folder / "replay_buffer.pkl", job.folder / EVALUATION):
        path.unlink(missing_ok=True)
    _record_segment(job, manager)
    manager.callbacks.append(_Checkpoints(job, stop, manager.save_replay_buffer))
    try:
        manager.learn(model)
    except _AtStop:
        stopped_at = model.num_timesteps
        print(f"stop_at ended training at step {stopped_at}.")
    if model.num_timesteps < job.end:
        print(f"A callback ended training at step {model.num_timesteps}.")
    try:
        manager.save_trained_model(model)
    except BaseException:
        job.final_model.unlink(missing_ok=True)
        raise
    job.update_record(state="finished", saved_steps=model.num_timesteps, stopped_at=stopped_at)
    if not stopped_at:
        job.checkpoint.unlink(missing_ok=True)


def _set_up(job: Job) -> RunManager:
    """The zoo's manager, with the model and the folder as they were at the checkpoint."""
    checkpoint.check_can_go_on(job)
    done = checkpoint.roll_back(job)
    if done:
        print(f"Resuming from step {done}")
    rules = {"conf_version": job.conf_version, "rules_version": job.rules_version}
    job.update_record(state="started", error="", settings=job.settings, saved_steps=done, **rules)
    job.write_progress(done, 0)
    run = describe_job(job, resumed=done > 0)
    # The zoo records and tracks this process's command, which is only the worker's name.
    sys.orig_argv = command_of(job, run)
    with building_rules(job):
        manager = set_up(try_out(run).run, Resume(job.folder, done))
    if done and isinstance(manager.model, OffPolicyAlgorithm) and not checkpoint.restore_buffer(job, manager.model):
        print("The replay buffer is lost. --save-replay-buffer in zoo_args would have kept it.")
        job.update_record(lost_replay_buffer=True)
    if manager.tensorboard_log:
        folder = _tensorboard_folder(job, Path(manager.tensorboard_log), manager.algo)
        manager.model.set_logger(configure(str(folder), ["stdout", "tensorboard"] if manager.verbose > 0 else ["tensorboard"]))
    return manager


def _record_segment(job: Job, manager: RunManager) -> None:
    """A segment is one stretch of training, on one machine."""
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    segment = {"from_step": manager.steps_done, "seed": manager.seed, "time": now, "host": platform.node()}
    earlier = job.record().get("segments", []) if manager.steps_done else []
    segments = [*earlier, segment | describe_machine(manager.model.device)]
    job.update_record(precision=manager.args.precision, native_env=manager.args.native_env, segments=segments)


def _tensorboard_folder(job: Job, root: Path, algo: str) -> Path:
    """SB3's numbering races between parallel runs, and resumes into whichever folder is newest."""
    name, numbers = job.record().get("tensorboard"), itertools.count(1)
    while name is None:
        with contextlib.suppress(FileExistsError):
            folder = root / f"{algo.upper()}_{job.label}_seed{job.seed}_{next(numbers)}"
            folder.mkdir(parents=True)
            name = folder.name
    job.update_record(tensorboard=name)
    return root / name


class _Checkpoints(BaseCallback):
    """Reports progress and saves between rollouts, and ends training there."""

    def __init__(self, job: Job, stop: threading.Event, with_buffer: bool) -> None:
        super().__init__()
        self.job, self.stop, self.with_buffer = job, stop, with_buffer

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
            checkpoint.save(self.job, self.model, self.with_buffer or at_stop)
            self.saved, self.saved_step = time.monotonic(), steps
        if at_stop:
            raise _AtStop
        if stopping:
            raise Stopped

    def _on_step(self) -> bool:
        return True
