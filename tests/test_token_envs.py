"""The small tasks, against answers worked out another way."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import sb3_attention.envs  # noqa: F401

ANSWERS = {
    "NearestKind-v0": lambda obs: min(
        (row for row in range(len(obs)) if obs[row].any()), key=lambda row: np.hypot(*obs[row, :2])
    ),
    "JobOrder-v0": lambda obs: min(
        (row for row in range(len(obs)) if obs[row].any()), key=lambda row: obs[row, 1] / obs[row, 0]
    ),
    "LastCue-v0": lambda obs: max(row for row in range(len(obs)) if obs[row, 0]),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_follows_gymnasiums_rules(name):
    check_env(gym.make(name, render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("name", ANSWERS)
@pytest.mark.parametrize("rows", [2, 30])
def test_acting_on_the_deciding_row_returns_one(name, rows):
    env = gym.make(name, rows=rows).unwrapped
    for seed in range(5):
        obs, total, over = env.reset(seed=seed)[0], 0, False
        while not over:
            assert env.deciding_row == ANSWERS[name](obs)
            obs, reward, over, *_ = env.step(
                env.deciding_row if name == "JobOrder-v0" else obs[env.deciding_row, -4:].argmax()
            )
            total += reward
        assert total == pytest.approx(1)


def test_an_order_of_jobs_returns_its_cost_between_the_worst_and_the_best():
    env, costs, returns = gym.make("JobOrder-v0", rows=4), [], []
    for order in map(list, itertools.permutations(range(4))):
        weights, durations = env.reset(seed=0)[0][order].T
        costs.append(weights @ durations.cumsum())
        returns.append(sum(env.step(job)[1] for job in order))
    np.testing.assert_allclose(returns, (max(costs) - np.array(costs)) / np.ptp(costs), atol=1e-5)


def test_a_finished_job_is_masked_and_choosing_it_runs_the_worst():
    env = gym.make("JobOrder-v0", rows=4).unwrapped
    weights, durations = env.reset(seed=0)[0].T
    worst, *_, best = np.argsort(weights / durations)
    env.step(best), env.step(best)
    assert set(np.flatnonzero(~env.action_masks())) == {worst, best}
