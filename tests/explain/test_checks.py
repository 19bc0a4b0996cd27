import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack

from sb3_attention.explain import CheckResult, attention, check, knocked_out
from sb3_attention.explain.play import playing
from tests.commands import cli
from tests.envs import Noise, batch, floats, pixels
from tests.policies.helpers import assert_identical, outputs, small_ppo


def test_knocking_out_self_attention_equals_zero_queries():
    policy = small_ppo("sadn").policy
    intact = outputs(policy)
    with knocked_out(policy, "self-attention"):
        without = outputs(policy)
    assert_identical(outputs(policy), intact)
    for block in policy.features_extractor.attention.values():
        th.nn.init.zeros_(block.f1.weight)
    th.testing.assert_close(without, outputs(policy), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name, axes", [("action-gates", 1), ("uniform-gates", (2, 3))])
def test_knocking_out_gates(name, axes):
    model, obs = small_ppo("asf"), batch(pixels())
    gates = attention(model, obs)["focus"]
    with knocked_out(model.policy, name):
        np.testing.assert_allclose(attention(model, obs)["focus"] - gates.mean(axes, keepdims=True), 0, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("through_gate", [True, False])
def test_tells_an_agent_that_needs_its_gates_from_one_that_does_not(trained, tmp_path, capsys, through_gate):
    run = shutil.copytree(trained("asf", "CartPole-v1", "policy_kwargs:dict(net_arch=[])"), tmp_path / "run")
    model = PPO.load(run / "CartPole-v1.zip")
    with th.no_grad():
        gate, output = model.policy.mlp_extractor.policy_net.gate.linear, model.policy.action_net
        for parameter in model.policy.parameters():
            parameter.zero_()
        # Pushing right when the pole turns right balances it for a while. Only action 1's gate lets that input in.
        gate.weight[0, 4] = gate.weight[3, 5] = 20
        if through_gate:
            output.weight[:, 4 + 3] = 20
        else:
            output.weight[:, 3] = th.tensor([-10, 10])
    model.save(run / "CartPole-v1.zip")
    capsys.readouterr()
    cli("check", run, "--json", "--samples", 30, "--env-kwargs", "max_episode_steps:110")
    result = json.loads(capsys.readouterr().out)
    knocked = result["knock_outs"]["action-gates"]
    assert min(result["returns"]) > 100
    assert result["blind"]["answer"] == "yes"
    if through_gate:
        assert result["verdict"].startswith("Yes") and max(knocked["returns"]) < 15 and knocked["decision_change"] > 0.2
    else:
        assert result["methods"]["perturbation"]["area_over_random"]["low"] > 0
        assert (
            result["verdict"].startswith("No") and knocked["returns"] == result["returns"] and knocked["decision_change"] == 0
        )


@pytest.mark.slow
def test_in_words_on_images(trained, capsys):
    cli("check", trained("san-asf", "Quadrants-v0"), "--samples", 4, "--episodes", 2, "--stochastic")
    out = capsys.readouterr().out
    assert all(words in out for words in ["hires-cam", "untrained", "attending equally", "Does this agent use its attention?"])
    assert "Cannot tell: shown observations from other moments" in out


@th.no_grad()
def timid_balancer():
    """It follows the pole, but by so little that its probabilities are all but even."""
    model = PPO("MlpPolicy", "CartPole-v1", policy_kwargs=dict(net_arch=[]))
    model.policy.action_net.weight.copy_(1e-3 * th.tensor([[0, 0, 0, 0], [0, 0, 1, 0.5]]))
    return model


@pytest.mark.slow
def test_an_agent_is_judged_by_the_way_it_acts_and_played_blind():
    model, env = timid_balancer(), make_vec_env("CartPole-v1", 10, env_kwargs=dict(max_episode_steps=150))
    greedy, sampling = (check(model, env, 30, deterministic=each) for each in (True, False))
    assert min(greedy.to_dict()["returns"]) == 150 > 80 > max(greedy.to_dict()["blind"]["returns"])
    assert greedy.to_dict()["methods"]["perturbation"]["deletion_curve"][-1] > 0.3
    assert "Yes: shown observations" in str(greedy) and "No: shown observations" in str(sampling)
    assert sampling.to_dict()["methods"]["perturbation"]["deletion_curve"][-1] < 0.001


@pytest.mark.parametrize("size, shown", [(1e-5, False), (0.004, True)])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_effect_too_small_to_print_is_no_answer(size, shown, sign):
    def steady(mean):
        return {"mean": mean, "low": mean - abs(mean) / 10, "high": mean + abs(mean) / 10}

    figures = check(timid_balancer(), gym.make("CartPole-v1"), 2, 2, 3).to_dict()
    figures["methods"]["perturbation"]["area_over_random"] = steady(sign * size)
    result = CheckResult(figures)
    assert (("yes: area +0.004" if sign > 0 else "no, less: area -0.004") in str(result)) == shown
    assert ("cannot tell: area" in str(result)) != shown


@pytest.mark.parametrize("scales, alike", [([1, 1e2, 1e4, 1e6], True), ([1] * 32, False)])
def test_an_untrained_network_gives_the_same_map_where_the_input_makes_it(scales, alike):
    """With inputs of very different sizes, any linear network's map points at the largest."""
    space = spaces.Box(np.float32(0), np.float32(scales))
    model = PPO("MlpPolicy", Noise(space, floats(1)), policy_kwargs=dict(net_arch=[]), seed=0)
    result = check(model, Noise(space, floats(1)), 20, 2, 1)
    assert (result.to_dict()["methods"]["perturbation"]["untrained_correlation"] > 0.7) == alike
    assert ("says more of the input" in str(result)) == alike


def test_inputs_that_are_zero_already_do_not_make_a_map_look_like_an_untrained_one():
    """Setting them to zero changes no network's output, as with most of a one-hot code."""
    env = gym.wrappers.TransformObservation(Noise(floats(256), floats(1)), lambda _: np.float32([1, 0, 0, 0] * 64), None)
    policy = PPO("MlpPolicy", env, policy_kwargs=dict(net_arch=[]), seed=0).policy
    assert abs(check(policy, env, 4, 2, 1).to_dict()["methods"]["perturbation"]["untrained_correlation"]) < 0.3


def test_returns_are_the_same_in_one_environment_or_many_and_are_evaluate_policys():
    model = PPO("MlpPolicy", "CartPole-v1", seed=1)
    one, many = (check(model, make_vec_env("CartPole-v1", count), 2, 5, seed=3).to_dict()["returns"] for count in (1, 3))
    expected = [evaluate_policy(model, make_vec_env("CartPole-v1", seed=seed), 1)[0] for seed in range(3, 8)]
    assert one == many == expected and len(set(expected)) > 1


@pytest.mark.slow
def test_a_game_that_was_cut_short_starts_afresh():
    env = VecFrameStack(make_atari_env("ale_py:BreakoutNoFrameskip-v4"), 4)
    with playing(
        PPO("CnnPolicy", VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4"), 4), n_steps=64), env, False
    ) as player:
        assert player.fingerprint(40, 0) == player.fingerprint(40, 0) != player.fingerprint(40, 1)
