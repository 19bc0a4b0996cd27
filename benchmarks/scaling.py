"""How one update on a batch of 256 scales: ASF with the actions, self-attention with the positions, queries with the rows."""

import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_attention import ActionQueryPolicy, ASFPolicy, SANPolicy


def updater(policy_class: Callable, shape: tuple[int, ...], n_actions: int) -> Callable[[], float]:
    space = spaces.Box(0, 255, shape, np.uint8) if len(shape) == 3 else spaces.Box(-1, 1, shape)
    policy = policy_class(space, spaces.Discrete(n_actions), lambda _: 1e-4, ortho_init=False)
    obs = th.randint(0, 255, (256, *shape), dtype=th.uint8) if len(shape) == 3 else th.rand(256, *shape)

    def update() -> float:
        start = time.perf_counter()
        values, log_prob, _ = policy.evaluate_actions(obs, th.zeros(256))
        policy.optimizer.zero_grad()
        (values.mean() + log_prob.mean()).backward()
        policy.optimizer.step()
        return time.perf_counter() - start

    return update


def peak_growth_mb(*settings: object) -> float:
    update = updater(*settings)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    update()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6


def memory(*settings: object) -> float:
    # A process's peak never falls, and starts from its parent's. So each measurement gets a new child of a small server.
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(peak_growth_mb, settings)


def compare(name: str, unit: str, cases: dict[int, tuple]) -> None:
    sizes = {count: memory(*settings) for count, settings in cases.items()}
    updates = {count: updater(*settings) for count, settings in cases.items()}
    rounds = [{count: update() for count, update in updates.items()} for _ in range(17)][2:]
    for count in cases:
        ratio = statistics.median(times[count] / times[min(cases)] for times in rounds)
        print(f"{name}, {count} {unit}: {ratio:.2f} times the time of {min(cases)}, {sizes[count]:.0f} MB")


if __name__ == "__main__":
    for height, width in [(84, 84), (210, 160)]:
        positions = (height // 4 - 1) * (width // 4 - 1)
        print(f"san, {height}x{width}, {positions} positions: {memory(SANPolicy, (4, height, width), 9):.0f} MB")
    compare("asf", "actions", {count: (ASFPolicy, (4, 84, 84), count) for count in (4, 18, 100, 1000)})
    queries = partial(ActionQueryPolicy, tokens="entities")
    compare("action-queries", "rows", {rows: (queries, (rows, 8), 5) for rows in (100, 1000, 2000)})
    compare("pointer", "rows", {rows: (partial(queries, pointer=True), (rows, 8), rows) for rows in (100, 1000, 2000)})
