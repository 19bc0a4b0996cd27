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
from collections import Counter
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from sb3_attention.errors import InputError
from sb3_attention.registry import find_policy, short_name

WARM_UP = 2
# Relative errors. A GPU rounds convolutions to three digits by default, and bfloat16 has two.
TOLERANCES = {"cpu": 1e-3, "gpu": 0.03, "bf16": 0.15}
# Rounding can switch a ReLU, which moves a small layer's gradient by more. One that is missing has an error of 1.
PARAMETER_TOLERANCES = {"cpu": 0.03, "gpu": 0.15, "bf16": 0.5}


def bench(
    policies: Sequence[str],
    env: str,
    repeats: int,
    zoo_flags: Sequence[str],
    speed_flags: Sequence[str],
    on_progress: Callable[[int, int], None],
) -> dict[str, Any]:
    """
    Time PPO with each policy and ``baseline``, against the stock policy on the stock environment.

    Before any is timed, each of our networks must give the results of its plain form.

    :param policies: Networks' names, or the dotted names of policy classes or extractors.
    :param zoo_flags: Flags of ``train`` for every contender.
    :param speed_flags: Flags of ``train`` for all but the stock policy.
    """
    shared = ["--env", env, "-n", str(10**9), "--seed", "0", "--eval-freq", "-1", "--verbose", "0", *zoo_flags]
    contenders: dict[str, list[str]] = {"stock": []}
    contenders |= {name: ["--policy", policy, *speed_flags] for name, policy in _by_name(["baseline", *policies]).items()}
    turns: dict[str, list[dict[str, Any]]] = {name: [] for name in contenders}
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        pipes = {}
        for name, flags in contenders.items():
            pipes[name], theirs = context.Pipe()
            process = context.Process(target=_contend, args=([*shared, *flags, "-f", os.path.join(folder, name)], theirs))
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(process.kill)
        machines = [_receive(pipe, name) for name, pipe in pipes.items()]
        order, total = list(contenders), (WARM_UP + repeats) * len(contenders)
        for done in range(total):
            # Each round starts with the next contender, so that none always follows the same one.
            name = order[(done + done // len(order)) % len(order)]
            pipes[name].send(None)
            turns[name].append(_receive(pipes[name], name))
            on_progress(done + 1, total)
    results = [_summary(name, own[WARM_UP:], turns["stock"][WARM_UP:]) for name, own in turns.items()]
    return {"env": env, "repeats": repeats, "hardware": machines[0], "results": results}


def _by_name(policies: Sequence[str]) -> dict[str, str]:
    """Each policy once, under the name for its row. Classes that share a name keep their modules."""
    distinct = dict.fromkeys(map(find_policy, policies))
    uses = Counter(["stock", *map(short_name, distinct)])
    return {short_name(policy) if uses[short_name(policy)] == 1 else policy: policy for policy in distinct}


def _summary(name: str, turns: list[dict[str, Any]], stock: list[dict[str, Any]]) -> dict[str, Any]:
    def speed(turn: dict[str, Any]) -> float:
        return turn["steps"] / (turn["rollout"] + turn["update"])

    ratios = [speed(ours) / speed(theirs) for ours, theirs in zip(turns, stock, strict=True)]
    return {
        "policy": name,
        "native_env": turns[0]["native_env"],
        "precision": turns[0]["precision"],
        **{key: turns[-1][key] for key in ("cuda_graphs", "device_buffer", "errors")},
        "steps_per_second": statistics.median(map(speed, turns)),
        "ratio": statistics.median(ratios),
        "ratio_min": min(ratios),
        "ratio_max": max(ratios),
        "rollout_seconds": statistics.median(turn["rollout"] for turn in turns),
        "update_seconds": statistics.median(turn["update"] for turn in turns),
        "peak_memory_mb": turns[-1]["memory"] / 1e6,
        "memory_ratio": turns[-1]["memory"] / stock[-1]["memory"],
    }


def _receive(pipe: Connection, name: str) -> Any:
    try:
        message = pipe.recv()
    except EOFError as error:
        raise InputError(f"The process that trains {name} has ended. Its error is above, or memory ran out.") from error
    if isinstance(message, InputError):
        raise message
    return message


def _check_against_plain(model: Any, name: str) -> dict[str, float]:
    """The relative errors of the tuned paths, if all are small. A user's own network has no plain form."""
    from sb3_attention.policies.resolve import users_class
    from sb3_attention.policies.trained.verifying import errors_of

    errors = errors_of(model, model.batch_size) if users_class(model.policy) is None else {}
    for path, error in errors.items():
        is_bf16 = model.policy.precision == "bf16" and path != "acting"
        arithmetic = "bf16" if is_bf16 else "cpu" if model.device.type == "cpu" else "gpu"
        tolerance = {"buffer": 0, "parameter": PARAMETER_TOLERANCES[arithmetic]}.get(path, TOLERANCES[arithmetic])
        if not error <= tolerance:
            what = "gradient of one parameter" if path == "parameter" else path
            raise InputError(
                f"{name}: the tuned {what} differs from the plain one by {error:.2g} of its size. Please report this."
            )
    return errors


def _contend(argv: list[str], pipe: Connection) -> None:
    """Train until killed, waiting for a turn before each rollout."""
    # Only here, since a new process counts its parent's memory towards its own peak.
    import resource

    import torch as th
    from stable_baselines3.common.callbacks import BaseCallback

    from sb3_attention.hardware import describe_machine
    from sb3_attention.policies.gpu.buffers import DeviceRolloutBuffer
    from sb3_attention.zoo.flags import parse_flags
    from sb3_attention.zoo.manager import set_up
    from sb3_attention.zoo.run import describe_run
    from sb3_attention.zoo.trial import try_out

    class TakeTurns(BaseCallback):
        def __init__(self, policy: str | None, settings: dict[str, Any]) -> None:
            super().__init__()
            self.policy, self.settings = policy, settings
            self.started, self.collected, self.steps = 0.0, 0.0, 0

        def _on_rollout_start(self) -> None:
            if self.model.device.type == "cuda":
                # The update's last kernels would otherwise run on in another contender's turn.
                th.cuda.synchronize(self.model.device)
            if self.started:
                times = {"rollout": self.collected - self.started, "update": time.perf_counter() - self.collected}
                memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
                graphs, buffer = getattr(self.model.policy, "graphs", None), self.locals["rollout_buffer"]
                self.settings["cuda_graphs"] = graphs.captured if graphs else []
                self.settings["device_buffer"] = isinstance(buffer, DeviceRolloutBuffer) and buffer.on_device
                pipe.send({**self.settings, **times, "steps": self.num_timesteps - self.steps, "memory": memory})
            else:
                pipe.send(describe_machine(self.model.device))
            pipe.recv()
            self.started, self.steps = time.perf_counter(), self.num_timesteps

        def _on_step(self) -> bool:
            return True

        def _on_rollout_end(self) -> None:
            self.collected = time.perf_counter()
            if "errors" not in self.settings:
                self.settings["errors"] = _check_against_plain(self.model, self.policy) if self.policy else {}

    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        try:
            # Left to itself, the stock contender would emulate sixteen frames a step.
            manager = set_up(try_out(describe_run(parse_flags(argv), skip_frames_once=True)).run)
            settings = {"native_env": manager.args.native_env, "precision": manager.args.precision}
            manager.callbacks.append(TakeTurns(manager.run.policy, settings))
            manager.learn(manager.model)
        except InputError as error:
            pipe.send(error)
