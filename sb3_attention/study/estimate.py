"""How long a study will take on this machine, from a few seconds of each kind of run."""

import contextlib
import heapq
import io
import math
import time
from collections.abc import Sequence
from typing import Any

import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from sb3_attention.loading.models import ALGOS
from sb3_attention.study.description import building_rules, describe_job
from sb3_attention.study.job import Job
from sb3_attention.zoo.manager import scratch_env
from sb3_attention.zoo.trial import try_out

# A trial warms up with one update, and is then timed for at least this long and this many updates.
_TRIAL_SECONDS, _TRIAL_UPDATES = 1.5, 3
MAX_TRIAL_SECONDS = 60
# A replay buffer is as fast to draw from at any size, and an Atari one takes gigabytes.
_TRIAL_BUFFER = 10_000


def measure_speed(job: Job, workers: int) -> float | None:
    """
    Steps a second, or ``None`` if two updates take over ``MAX_TRIAL_SECONDS``. Nothing is written.

    :param workers: How many share out the threads.
    """
    with contextlib.redirect_stdout(io.StringIO()), building_rules(job):
        run, model = try_out(describe_job(job))
    threads, stopwatch = th.get_num_threads(), _Stopwatch()
    th.set_num_threads(run.flags.num_threads if run.flags.num_threads > 0 else max(threads // workers, 1))
    try:
        with scratch_env(run, run.n_envs, run.flags.vec_env) as (env, kwargs), building_rules(job):
            kwargs |= _shortened(model, run.n_envs)
            ALGOS[run.flags.algo](env=env, device=job.device, **kwargs).learn(job.total + 10**9, stopwatch)
    finally:
        th.set_num_threads(threads)
    return stopwatch.speed


def total_seconds(durations: Sequence[float], slots: int) -> float:
    """When the last run ends, if each starts in the first slot that is free."""
    ends = [0.0] * min(slots, len(durations))
    for duration in durations:
        heapq.heapreplace(ends, ends[0] + duration)
    return max(ends)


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
