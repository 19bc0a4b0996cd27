"""
Training speed, side by side.

Each contender trains through the zoo in a process of its own, so that its peak memory is its own.
They take turns, one rollout and update at a time, so that a noisy machine slows them all alike.
"""

import contextlib
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from sb3_attention.errors import InputError
from sb3_attention.registry import find_network

WARM_UP = 2


def bench(
    policies: Sequence[str],
    env: str,
    repeats: int = 5,
    speed_flags: Sequence[str] = (),
    zoo_flags: Sequence[str] = (),
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """
    Time PPO with each policy and ``baseline``, against the stock policy on the stock environment.

    :param speed_flags: ``--fast`` and the like, for our policies alone.
    :param zoo_flags: For every contender.
    """
    names = dict.fromkeys(find_network(name).name for name in ["baseline", *policies])
    # Without this the stock contender would emulate sixteen frames a step.
    flags = {"stock": ["--env-kwargs", "frameskip:1"] if _skips_frames(env) else []}
    flags |= {name: ["--policy", name, *speed_flags] for name in names}
    common = ["--env", env, "--seed", "0", "--eval-freq", "-1", "--verbose", "0", "-n", str(10**9), *zoo_flags]
    turns: dict[str, list[dict[str, Any]]] = {name: [] for name in flags}
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        pipes = {}
        for name, own in flags.items():
            pipes[name], theirs = context.Pipe()
            process = context.Process(target=_contend, args=([*common, "-f", os.path.join(folder, name), *own], theirs))
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(process.kill)
        machines = [_receive(pipe) for pipe in pipes.values()]
        order, total = list(flags), (WARM_UP + repeats) * len(flags)
        for done in range(total):
            # Each round starts with the next contender, so that none always follows the same one.
            name = order[(done + done // len(order)) % len(order)]
            pipes[name].send(None)
            turns[name].append(_receive(pipes[name]))
            on_progress(done + 1, total)
    results = [_summary(name, own[WARM_UP:], turns["stock"][WARM_UP:]) for name, own in turns.items()]
    return {"env": env, "repeats": repeats, "hardware": machines[0], "results": results}


def _skips_frames(env: str) -> bool:
    import ale_py  # noqa: F401
    import gymnasium as gym

    spec = gym.registry.get(env)
    return spec is not None and "AtariEnv" in str(spec.entry_point) and spec.kwargs.get("frameskip") != 1


def _summary(name: str, turns: list[dict[str, Any]], stock: list[dict[str, Any]]) -> dict[str, Any]:
    def speed(turn: dict[str, Any]) -> float:
        return turn["steps"] / (turn["rollout"] + turn["update"])

    ratios = [speed(ours) / speed(theirs) for ours, theirs in zip(turns, stock, strict=True)]
    return {
        "policy": name,
        "native_env": turns[0]["native_env"],
        "precision": turns[0]["precision"],
        "steps_per_second": statistics.median(map(speed, turns)),
        "ratio": statistics.median(ratios),
        "ratio_min": min(ratios),
        "ratio_max": max(ratios),
        "rollout_seconds": statistics.median(turn["rollout"] for turn in turns),
        "update_seconds": statistics.median(turn["update"] for turn in turns),
        "peak_memory_mb": turns[-1]["memory"] / 1e6,
        "memory_ratio": turns[-1]["memory"] / stock[-1]["memory"],
    }


def _receive(pipe: Connection) -> Any:
    message = pipe.recv()
    if isinstance(message, InputError):
        raise message
    return message


def _contend(argv: list[str], pipe: Connection) -> None:
    """Train until killed, waiting for a turn before each rollout."""
    import resource

    import torch as th
    from stable_baselines3.common.callbacks import BaseCallback

    from sb3_attention.hardware import describe_machine
    from sb3_attention.zoo.manager import PolicyManager
    from sb3_attention.zoo.train import train

    class TakeTurns(BaseCallback):
        def __init__(self, settings: dict[str, Any]) -> None:
            super().__init__()
            self.settings, self.started, self.collected, self.steps = settings, 0.0, 0.0, 0

        def _on_rollout_start(self) -> None:
            if self.model.device.type == "cuda":
                # The update's last kernels would otherwise run on in another contender's turn.
                th.cuda.synchronize(self.model.device)
            if self.started:
                times = {"rollout": self.collected - self.started, "update": time.perf_counter() - self.collected}
                memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
                pipe.send({**self.settings, **times, "steps": self.num_timesteps - self.steps, "memory": memory})
            else:
                pipe.send(describe_machine(self.model.device))
            pipe.recv()
            self.started, self.steps = time.perf_counter(), self.num_timesteps

        def _on_step(self) -> bool:
            return True

        def _on_rollout_end(self) -> None:
            self.collected = time.perf_counter()

    class Manager(PolicyManager):
        def create_callbacks(self) -> None:
            self.callbacks.append(TakeTurns({"native_env": self.args.native_env, "precision": self.args.precision}))

    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        try:
            train(argv, Manager)
        except InputError as error:
            pipe.send(error)
