"""The native environment against SB3's wrappers, on real games."""

from itertools import pairwise

import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import load_results
from stable_baselines3.common.vec_env import VecFrameStack, VecTransposeImage

from sb3_attention import NativeAtariVecEnv

GAMES = ["Breakout", "MsPacman", "Pong", "Freeway"]


def both(game, folder=None, env_kwargs=None, **wrapper_kwargs):
    """Without random no-ops, the two play the same game."""
    env_id, wrapper_kwargs = f"{game}NoFrameskip-v4", {"noop_max": 0, **wrapper_kwargs}
    stock = make_atari_env(env_id, 1, 0, 0, folder and str(folder / "stock"), wrapper_kwargs, env_kwargs)
    native = NativeAtariVecEnv(env_id, 1, 0, folder and folder / "native", env_kwargs=env_kwargs, **wrapper_kwargs)
    return VecTransposeImage(VecFrameStack(stock, 4)), native


def play_game(env, action):
    """Every step of one whole game."""
    env.reset()
    steps = []
    while not steps or "episode" not in steps[-1][3]:
        assert len(steps) < 3000, "the game has stalled"
        steps.append([part[0].copy() for part in env.step(np.array([action]))])
    return steps


@pytest.mark.slow
@pytest.mark.parametrize("game, action", [("Breakout", 0), ("MsPacman", 3), ("Pong", 0), ("Freeway", 1)])
def test_a_whole_game(game, action, tmp_path):
    envs = both(game, tmp_path)
    assert envs[0].observation_space == envs[1].observation_space and envs[0].action_space == envs[1].action_space
    stock, native = (play_game(env, action) for env in envs)
    assert [info["lives"] for *_, done, info in native if done] == [info["lives"] for *_, done, info in stock if done]
    assert sum(step[1] for step in native) == sum(step[1] for step in stock)
    assert not native[-1][3]["TimeLimit.truncated"]
    for (before, *_), (obs, reward, done, info) in pairwise(native):
        assert reward in (-1, 0, 1) and ("terminal_observation" in info) == done
        assert np.array_equal((info["terminal_observation"] if done else obs)[:-1], before[1:])
        assert not done or (obs[-1].any() and not obs[:-1].any())
    ends = [steps[-1][3]["terminal_observation"][-1].astype(int) for steps in (stock, native)]
    assert np.abs(ends[0] - ends[1]).mean() < 1.5
    ours, theirs = (load_results(tmp_path / name) for name in ("native", "stock"))
    assert list(ours.columns) == list(theirs.columns) and ours.r.tolist() == theirs.r.tolist()
    # After each of Breakout's four lost lives, SB3 waits a step before it serves.
    assert ours.l.tolist() == [theirs.l[0] - (16 if game == "Breakout" else 0)]


@pytest.mark.slow
@pytest.mark.parametrize("game", ["MsPacman", "Freeway", "Pong", "AirRaid"])
def test_frames_and_raw_rewards_match_step_by_step(game):
    """Pong and MsPacman move colours over colours, and AirRaid has a taller screen and another palette."""
    stock, native = both(game, clip_reward=False)
    theirs, ours = stock.reset(), native.reset()
    for _ in range(2 * ("FIRE" in stock.env_method("get_wrapper_attr", "get_action_meanings")[0]())):
        ours = native.step(np.array([0]))[0]
    assert np.array_equal(ours[:, -1], theirs[:, -1])
    for action in np.random.default_rng(0).integers(1, 3, (150, 1)):
        theirs, ours = stock.step(action), native.step(action)
        assert ours[1] == theirs[1] and np.array_equal(ours[0][:, -1], theirs[0][:, -1])


@pytest.mark.slow
@pytest.mark.parametrize("game", GAMES)
def test_truncation(game):
    stock, native = (play_game(env, 0)[-1][3] for env in both(game, env_kwargs={"max_num_frames_per_episode": 82}))
    assert native["TimeLimit.truncated"] and stock["TimeLimit.truncated"]
    assert native["episode"]["l"] == stock["episode"]["l"] and native["lives"] == stock["lives"]


@pytest.mark.slow
def test_a_game_that_waits_for_the_joystick_does_not_stall():
    stock, native = (play_game(env, 0) for env in both("BeamRider"))
    assert sum(step[2] for step in native) == sum(step[2] for step in stock) == 3


def test_lives_can_be_ignored():
    assert sum(done for _, _, done, _ in play_game(both("MsPacman", terminal_on_life_loss=False)[1], 0)) == 1


def frames(env_id, seed, **kwargs):
    env = NativeAtariVecEnv(env_id, 3, seed, **kwargs)
    env.reset()
    return np.stack([env.step(action)[0] for action in np.random.default_rng(0).integers(4, size=(150, 3))])


@pytest.mark.slow
def test_equal_seeds_give_equal_runs_with_any_number_of_threads():
    first = frames("BreakoutNoFrameskip-v4", np.int64(2**32 - 2), num_threads=1)
    assert np.array_equal(first, frames("BreakoutNoFrameskip-v4", 2**32 - 2, num_threads=3))
    assert not np.array_equal(first, frames("BreakoutNoFrameskip-v4", 2**31 - 2))


@pytest.mark.slow
def test_v5_ids_have_sticky_actions():
    plain = frames("BreakoutNoFrameskip-v4", 0)
    assert not np.array_equal(plain, frames("ALE/Breakout-v5", 0))
    assert np.array_equal(plain, frames("ALE/Breakout-v5", 0, env_kwargs={"repeat_action_probability": 0.0}))


@pytest.mark.slow
def test_plain_sb3_code_evaluates_whole_games():
    env = NativeAtariVecEnv("MsPacmanNoFrameskip-v4", 2, seed=0)
    model = PPO("CnnPolicy", env, n_steps=4, batch_size=8, n_epochs=1, seed=0).learn(8)
    scores, lengths = evaluate_policy(model, env, 2, deterministic=False, return_episode_rewards=True)
    assert all(score % 10 == 0 for score in scores) and min(lengths) > 1200


@pytest.mark.parametrize("env_id, kwargs", [("CartPole-v1", {}), ("Pong-v4", {}), ("ALE/Pong-v5", {"mode": 1})])
def test_refuses_what_it_would_play_differently(env_id, kwargs):
    with pytest.raises(ValueError, match="native environment"):
        NativeAtariVecEnv(env_id, env_kwargs=kwargs)


@pytest.mark.parametrize("action", [-1, 6])
def test_an_action_out_of_range_is_an_error(action):
    env = NativeAtariVecEnv("PongNoFrameskip-v4")
    env.reset()
    with pytest.raises(ValueError, match=r"Discrete\(6\)"):
        env.step(np.array([action]))
