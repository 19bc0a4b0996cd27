"""How long a study will take on this machine, from a few seconds of each kind of run."""

import contextlib
import heapq
import io
import math
import time
import warnings
from collections.abc import Sequence
from typing import Any

import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from sb3_attention.study.job import Job
from sb3_attention.study.manager import manager_for
from sb3_attention.zoo.seam import ALGOS

# A trial warms up with one update, and is then timed for at least this long and this many updates.
_TRIAL_SECONDS, _TRIAL_UPDATES = 1.5, 3
MAX_TRIAL_SECONDS = 60
# A replay buffer is as fast to draw from at any size, and an Atari one takes gigabytes.
_TRIAL_BUFFER = 10_000


def measure_speeds(jobs: Sequence[Job], slots: int) -> dict[str, float | None]:
    """
    Steps a second for each :attr:`Job.kind`, on a worker's share of the threads. Nothing is written.

    A speed is ``None`` if two updates take over ``MAX_TRIAL_SECONDS``.
    """
    threads = th.get_num_threads()
    th.set_num_threads(max(threads // min(slots, len(jobs)), 1))
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return {kind: _speed(job) for kind, job in {job.kind: job for job in reversed(jobs)}.items()}
    finally:
        th.set_num_threads(threads)


def total_seconds(durations: Sequence[float], slots: int) -> float:
    """When the last run ends, if each starts in the first slot that is free."""
    ends = [0.0] * min(slots, len(durations))
    for duration in durations:
        heapq.heapreplace(ends, ends[0] + duration)
    return max(ends)


def _speed(job: Job) -> float | None:
    manager = manager_for(job)
    hyperparams = manager._preprocess_hyperparams(manager.read_hyperparameters()[0])[0]
    hyperparams |= _shortened(manager.trial_model, manager.n_envs)
    with contextlib.closing(manager.create_envs(manager.n_envs, no_log=True)) as env:
        model = ALGOS[manager.algo](env=env, device=manager.device, **manager._preprocess_action_noise(hyperparams, {}, env))
        stopwatch = _Stopwatch()
        model.learn(job.total + 10**9, stopwatch)
    return stopwatch.speed


def _shortened(model: Any, n_envs: int) -> dict[str, int]:
    """Settings under which updates come soon, and a step costs what it does in the real run."""
    if isinstance(model, OffPolicyAlgorithm):
        # HER draws from whole episodes, so it cannot begin sooner.
        start = {} if hasattr(model.replay_buffer, "goal_selection_strategy") else {"learning_starts": 0}
        return {"buffer_size": _TRIAL_BUFFER, **start}
    if hasattr(model, "n_epochs"):
        # Whole minibatches, and just enough steps that the rollout's end costs little.
        minibatch = math.ceil(model.batch_size / n_envs)
        return {"n_steps": min(model.n_steps, minibatch * math.ceil(32 / minibatch))}
    return {}


class _Stopwatch(BaseCallback):
    """Times whole cycles of a rollout and an update, after the first."""

    def _on_training_start(self) -> None:
        self.deadline = time.perf_counter() + MAX_TRIAL_SECONDS
        self.first: tuple[float, int] | None = None
        self.speed: float | None = None
        self.updates = 0

    def _on_rollout_start(self) -> None:
        now, steps = time.perf_counter(), self.model.num_timesteps
        if self.first:
            self.speed = (steps - self.first[1]) / (now - self.first[0])
            self.updates += 1
            if self.updates >= _TRIAL_UPDATES and now - self.first[0] >= _TRIAL_SECONDS:
                self.deadline = now
        elif steps > getattr(self.model, "learning_starts", 0):
            self.first = now, steps

    def _on_step(self) -> bool:
        return time.perf_counter() < self.deadline
