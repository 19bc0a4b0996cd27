"""Environments that would mislead `check`, `record` or `evaluate`."""

import json
import random
import re

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper, VecNormalize

from sb3_attention import ASFPolicy, add_attention, load_agent
from sb3_attention.explain import check, record
from sb3_attention.explain.play import playing
from tests.commands import cli, refusal
from tests.envs import Noise, floats
from tests.policies.helpers import small_model


class Guess(gym.Env):
    """Name a sign. The last step pays `pay` if it is right, plus noise. `draw` says where the numbers come from."""

    observation_space, action_space = floats(1), gym.spaces.Discrete(2)

    def __init__(self, length=1, pay=1.0, noise=0.0, draw="seed"):
        self.length, self.pay, self.noise, self.draw, self.own = length, pay, noise, draw, np.random.default_rng(0)

    def uniform(self):
        return {"seed": self.np_random, "python": random, "numpy": np.random, "own": self.own}[self.draw].random()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.sign = 0, np.float32([1 if self.uniform() < 0.5 else -1])
        return self.sign, {}

    def step(self, action):
        self.steps += 1
        if self.steps != self.length:
            return self.sign, 0.0, False, False, {}
        return self.sign, self.pay * (action == (self.sign[0] > 0)) + self.noise * (2 * self.uniform() - 1), True, False, {}


@th.no_grad()
def guesser(algorithm=PPO, policy=ASFPolicy):
    """It is always right, and has no use for any gates."""
    model = algorithm(policy, Guess(), policy_kwargs=dict(net_arch=[]), seed=0)
    model.policy.action_net.weight.zero_()[:, 0] = th.tensor([-9, 9])
    return model


def many(count=10, **kwargs):
    return make_vec_env(Guess, count, env_kwargs=kwargs)


def test_it_plays_on_until_it_can_tell_and_no_further_than_its_budget():
    model, env, seen = guesser(policy="MlpPolicy"), many(noise=2), []
    found = check(model, env, 10, on_progress=lambda *pair: seen.append(pair)).to_dict()
    assert found["blind"]["answer"] == "yes" and 10 < found["episodes"] < 100
    done, total = map(list, zip(*seen, strict=True))
    assert done == sorted(done) and total == sorted(total)[::-1] and done[-1] == total[-1] == 2 * found["episodes"]
    # Later episodes are new ones, whatever the number of environments.
    assert len(set(found["returns"])) == found["episodes"]
    assert check(model, many(3, noise=2), 10, found["episodes"]).to_dict()["returns"] == found["returns"]
    short = check(model, many(noise=2, pay=0.01), 10, 2, max_episodes=7)
    assert short.to_dict()["episodes"] == 7 and "Cannot tell: shown" in str(short) and "--max-episodes" in str(short)


def test_the_default_budget_is_in_steps_and_smaller_for_images(monkeypatch):
    monkeypatch.setattr("sb3_attention.explain.trials.MOST_STEPS", 450)
    monkeypatch.setattr("sb3_attention.explain.trials.MOST_LARGE_STEPS", 1)
    for size, budget in [(5, 90), (10_001, 10)]:
        env = make_vec_env(lambda size=size: Noise(gym.spaces.Discrete(size)), 10)
        model = PPO("MlpPolicy", env, policy_kwargs=dict(net_arch=[]), n_steps=32)
        assert check(model.policy, env, 2).to_dict()["max_episodes"] == budget


def test_the_command_takes_a_budget_and_shows_progress_in_a_log(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sb3_attention.progress.FIRST_WAIT", 0)
    guesser().save(tmp_path / "m")
    cli("check", tmp_path / "m.zip", "--env", f"{__name__}:Guess", "--samples", 5, "--max-episodes", 12, "--json")
    out, err = capsys.readouterr()
    assert json.loads(out)["max_episodes"] == 12 and re.search(r"Checking: \d+ of at most 60 episodes", err)
    check(guesser(), Guess(), 2, 2)
    assert "Checking: 0 of at most 10 episodes" in capsys.readouterr().err
    assert "at least 5" in refusal("check", tmp_path / "m.zip", "--episodes", 5, "--max-episodes", 4)


def test_two_episodes_cannot_tell_and_twenty_rule_a_loss_out():
    assert check(guesser(), many(), 5, 2).verdict.startswith("Cannot tell")
    result = check(guesser(), many(), 5)
    assert result.answer == "no" and "a loss of return of" in result.verdict
    assert result.to_dict()["knock_outs"]["uniform-gates"]["loss_that_matters"] <= 0.25


def test_episodes_are_whole_by_default():
    model = guesser(policy="MlpPolicy")
    # The network would take seconds over this many steps.
    model.predict = lambda obs, *_: ((obs[:, 0] > 0).astype(int), None)
    assert check(model, DummyVecEnv([lambda: Guess(5100)] * 2), 2, 2).to_dict()["returns"] == [1, 1]


def test_cut_episodes_give_no_verdict():
    result = check(guesser(), many(length=4), 5, max_steps=3)
    assert result.verdict.startswith("Cannot tell: 20 episode(s) were cut at 3 steps") and "No sign" not in str(result)
    # Cut returns that differ are no answer either: the rest of an episode may make up for them.
    blind = check(guesser(), make_vec_env(lambda: Endless(Guess()), 10), 10, 10, 20).to_dict()["blind"]
    assert blind["return_change"]["high"] < 0 and blind["answer"] == "cannot tell"


class Endless(gym.Wrapper):
    def step(self, action):
        reward = self.env.step(action)[1]
        return self.env.reset()[0], reward, False, False, {}


def test_one_endless_episode_is_enough(monkeypatch):
    monkeypatch.setattr("sb3_attention.explain.trials.ENDLESS", 30)
    result = check(guesser(), Endless(Guess()), 2)
    assert result.to_dict()["returns"] == [30] and result.to_dict()["blind"]["returns"] == []
    assert "cut at 30 steps" in result.verdict and "episodes cut" in result.figure().axes[1].get_yticklabels()[0].get_text()


def test_a_return_that_is_no_number_is_refused():
    with pytest.raises(ValueError, match="must be finite"):
        check(guesser(), Guess(pay=np.nan), 2, 2)


def knocked_out_returns(found):
    return found["knock_outs"]["uniform-gates"]["returns"]


@pytest.mark.parametrize("draw", ["python", "numpy"])
def test_global_generators_are_paired_and_shared_by_agents_side_by_side(draw):
    found = check(guesser(), Guess(noise=1, draw=draw), 2, 5).to_dict()
    assert knocked_out_returns(found) == found["returns"] and len(set(found["returns"])) == 5 and found["paired"]
    both = record([guesser(), guesser()], [Guess(draw=draw), Guess(draw=draw)], 12)
    assert np.array_equal(both["observation_0"], both["observation_1"]) and both["observation_0"].std() > 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_are_paired_and_frozen_too():
    env = SubprocVecEnv([lambda: NormalizeReward(Guess(noise=1, draw="python"))] * 2, "fork")
    found = check(guesser(), env, 2, 4).to_dict()
    counts = [each.count for each in env.get_attr("return_rms")]
    env.close()
    assert knocked_out_returns(found) == found["returns"] and len(set(found["returns"])) == 4 and max(counts) < 1


def test_an_environment_that_ignores_its_seed_is_not_called_paired():
    result = check(guesser(), Guess(noise=1, draw="own"), 2, 2)
    assert "could not be paired" in str(result) and "could not be paired" not in str(check(guesser(), Guess(), 2, 2))


class OneGame(VecEnvWrapper):
    """Two players of one game, behind a VecEnv that answers as little as SuperSuit's."""

    def __init__(self):
        self.game, self.venv, self.num_envs = Guess(noise=1, draw="own"), object(), 2
        self.observation_space, self.action_space, self.render_mode = Guess.observation_space, Guess.action_space, "rgb_array"

    def reset(self):
        return np.stack([self.game.reset()[0]] * 2)

    def step(self, actions):
        reward = self.game.step(actions[0])[1]
        return self.reset(), np.full(2, reward), np.ones(2, bool), [{}, {}]

    step_wait = None
    unwrapped = property(lambda self: self)

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False, False]

    def __getattr__(self, name):
        raise AttributeError(name)


def test_an_environment_whose_seed_raises():
    result = check(guesser(), OneGame(), 2, 6)
    assert "could not be paired" in str(result) and len(set(result.to_dict()["returns"])) == 6
    assert len(record(guesser(), OneGame(), 3)) == 3
    with pytest.raises(ValueError, match="takes no seed"):
        record([guesser(), guesser()], [OneGame(), OneGame()], 3)


def played_in(env, steps=150):
    env.reset(seed=0)
    for _ in range(steps):
        if any(env.step(0)[2:4]):
            env.reset()
    return env


@pytest.mark.parametrize("wrappers", [[NormalizeReward], [NormalizeObservation, NormalizeReward]])
def test_gymnasiums_normalisers_stand_still(wrappers):
    env = gym.make("CartPole-v1", max_episode_steps=12)
    for wrapper in wrappers:
        env = wrapper(env)
    model = add_attention(PPO("MlpPolicy", "CartPole-v1", seed=0), "asf", "CartPole-v1")
    names = ["return_rms", "obs_rms"][: len(wrappers)]

    def statistics():
        return [repr(vars(env.get_wrapper_attr(name))) for name in names], float(env.discounted_reward[0])

    played_in(env)
    before, found = statistics(), check(model, env, 2, 3).to_dict()
    assert knocked_out_returns(found) == found["returns"] and statistics() == before
    played_in(env, 5)
    assert all(now != then for now, then in zip(statistics()[0], before[0], strict=True))


def test_a_new_observation_normaliser_gathers_statistics_before_it_is_frozen():
    env = NormalizeObservation(gym.wrappers.TransformObservation(Guess(), lambda obs: obs + 100, floats(1)))
    model = guesser()
    model.observation_space = model.policy.observation_space = env.observation_space
    with pytest.warns(UserWarning, match="no statistics yet"), playing(model, env, True) as player:
        player.reset(0)
        assert [player.step(player.act())[1][0] for _ in range(8)] == [1] * 8
    assert env.obs_rms.count < 1


def only_the_first(env):
    return np.array([True, False])


def test_a_maskable_agent_needs_its_masks_unless_there_are_none(tmp_path, capsys):
    model = guesser(MaskablePPO, "MlpPolicy")
    model.save(tmp_path / "m")
    for tool in (lambda env, **kw: record(model, env, 9, **kw), lambda env, **kw: check(model, env, 2, 2, **kw)):
        with pytest.raises(ValueError, match=r"no action_masks.*ActionMasker.*use_masking=False"):
            tool(Guess())
        tool(Guess(), use_masking=False)
    assert not record(model, ActionMasker(Guess(), only_the_first), 9)["action"].any()
    where = [tmp_path / "m.zip", "--env", f"{__name__}:Guess"]
    for command, *flags in (
        ["evaluate", "--steps", 9],
        ["explain", "-o", tmp_path / "a.npz"],
        ["check", "--samples", 2, "--episodes", 2],
    ):
        assert "--no-masking" in refusal(command, *where, *flags)
        cli(command, *where, *flags, "--no-masking")
    assert "1.00 ± 0.00" in capsys.readouterr().out


@pytest.mark.parametrize("wrap", [lambda env: VecNormalize(DummyVecEnv([lambda: env])), NormalizeObservation])
def test_entities_are_never_played_normalised(wrap, tmp_path):
    model = small_model("ppo", "action-queries", floats(4, 3), tokens="entities")
    model.save(tmp_path / "m")
    for tool in (record, lambda *pair: check(*pair, 2, 2), lambda _, env: load_agent(tmp_path / "m.zip", env)):
        with pytest.raises(ValueError, match="spoils entities"):
            tool(model, wrap(Noise(floats(4, 3))))
    assert len(record(model, VecNormalize(DummyVecEnv([lambda: Noise(floats(4, 3))]), norm_obs=False))) == 5


def test_blind_play_keeps_the_mix_of_actions_however_few_the_samples():
    """One action pays, whatever is seen. Blind on two samples, the agent would take it never, or always, half of the time."""

    class PaysOne(Guess):
        def step(self, action):
            return self.sign, float(action), True, False, {}

    for seed in range(4):
        found = check(guesser(policy="MlpPolicy"), make_vec_env(PaysOne, 20), 2, 100, seed=seed).to_dict()
        assert abs(found["blind"]["return_change"]["mean"]) < 0.2


class Fading(gym.Wrapper):
    """It pays less with each episode, as a curriculum or a bonus for novelty does, after `grace` episodes."""

    def __init__(self, env, grace):
        super().__init__(env)
        self.left, self.factor = grace, 1.0

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        self.left -= rest[0]
        self.factor *= 0.9 if rest[0] and self.left < 0 else 1
        return obs, reward * self.factor, *rest


@pytest.mark.parametrize("grace", [0, pytest.param(12, marks=pytest.mark.slow)], ids=["unpaired", "paired"])
def test_an_environment_that_changes_as_it_is_played_gives_no_false_yes(grace):
    result = check(guesser(), Fading(Guess(length=1 + grace), grace), samples=2, max_episodes=20)
    assert result.figures["paired"] == bool(grace) and result.answer == "cannot tell"
    assert "changes as it is played" in result.verdict
