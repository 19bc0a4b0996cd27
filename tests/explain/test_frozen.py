"""The fixed pattern in an agent's attention, and the knock-out that leaves only that."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize

from sb3_attention import load_agent
from sb3_attention.explain import CheckResult, attention, check, knocked_out, record
from sb3_attention.explain.frozen import FixedPattern, fixed_patterns
from sb3_attention.explain.knock_outs import frozen
from sb3_attention.explain.probe import PolicyInput, Probe
from tests import equations
from tests.envs import Noise, batch, floats
from tests.policies.helpers import small_model, small_ppo

SMALL = dict(width=8, n_heads=2, net_arch=[])


@pytest.fixture(autouse=True)
def few_states(monkeypatch):
    monkeypatch.setattr("sb3_attention.explain.knock_outs.SAMPLES", 4)


def gated(activation="softmax"):
    model = small_ppo("asf", floats(), net_arch=[], gate_activation=activation)
    equations.scrambled(model.policy, 0.5).float()
    return model


def padded(size=40):
    """Tables of six rows, of which the first one to five are real."""
    return batch(floats(6, 3), size) * (np.arange(6) <= np.arange(size)[:, None] % 5)[..., None].astype(np.float32)


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
def test_the_pattern_is_the_mean_and_its_share_that_of_the_variance(activation):
    model, obs = gated(activation), batch(floats(), 50)
    gates = attention(model, obs)["focus"]
    patterns, shares = fixed_patterns(Probe(model, PolicyInput(obs)))
    assert shares["focus"] == pytest.approx(1 - gates.var(axis=0, ddof=1).mean() / gates.var(), abs=1e-5)
    assert 0.1 < shares["focus"] < 0.9
    with frozen(model, patterns):
        np.testing.assert_allclose(attention(model, -obs)["focus"] - gates.mean(axis=0), 0, atol=1e-6)


def test_the_states_are_those_of_the_agents_own_play(tmp_path):
    def showing(value):
        return gym.wrappers.TransformObservation(Noise(floats()), lambda obs: 0 * obs + value, floats())

    def assert_frozen_at(value, model, *env):
        expected = attention(model, np.full(5, value, np.float32))["focus"]
        with knocked_out(model, "frozen", *env):
            for obs in batch(floats(), 2):
                np.testing.assert_allclose(attention(model, obs)["focus"], expected, atol=1e-6)
        assert not np.allclose(attention(model, obs)["focus"], expected, atol=0.01)

    gated().save(tmp_path / "m")
    with pytest.warns(UserWarning, match="own training environment"):
        assert_frozen_at(0.5, PPO.load(tmp_path / "m", showing(0.5)))
    assert_frozen_at(-1, load_agent(tmp_path / "m.zip", showing(-1))[0])
    bare = PPO.load(tmp_path / "m")
    with pytest.raises(ValueError, match=r"no environment.*'frozen', env"):
        assert_frozen_at(0, bare)
    assert_frozen_at(1, bare, showing(1))


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_training_model_is_frozen_at_its_own_states_and_its_environment_is_left_alone(algo):
    env = VecNormalize(make_vec_env(lambda: gym.wrappers.TransformObservation(Noise(floats()), np.ones_like, floats())))
    env.training, env.obs_rms.mean[:] = False, 2
    model = small_model(algo, "asf", env=env, net_arch=[]).learn(8)
    equations.scrambled(model.policy, 0.5).float()
    expected = attention(model, -np.ones(5, np.float32))["focus"]
    with knocked_out(model, "frozen"):
        np.testing.assert_allclose(attention(model, np.ones(5, np.float32))["focus"], expected, atol=1e-6)
    assert env.get_attr("total_steps") == [8]


def test_a_memory_is_frozen_at_the_states_that_it_had_in_training(monkeypatch):
    monkeypatch.setattr("sb3_attention.explain.knock_outs.SAMPLES", 16)
    env = make_vec_env(lambda: Noise(floats()), 2)
    model, seen = small_model("ppo_lstm", "transformer", env=env, window=4, **SMALL), []
    hook = model.policy.register_forward_pre_hook(lambda _, given: seen.append(given))
    model.learn(16), hook.remove()
    obs, states, starts = zip(*seen, strict=True)
    state = tuple(th.cat(half, dim=1) for half in zip(*(each.pi for each in states), strict=True))
    given = PolicyInput(th.cat(obs).numpy(), state, th.cat(starts).numpy())
    with frozen(model, fixed_patterns(Probe(model, given))[0]):
        expected = attention(model, *given[:1], state=state)
    with knocked_out(model, "frozen"):
        th.testing.assert_close(attention(model, *given[:1], state=state), expected, atol=1e-4, rtol=0)


def test_an_environment_that_is_training_or_closed_is_not_played_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr("sb3_attention.explain.knock_outs.SAMPLES", 50)
    model, env = gated().learn(16), Monitor(Noise(floats()), str(tmp_path))
    with pytest.raises(ValueError, match=r"too few.*'frozen', env"), knocked_out(model, "frozen"):
        pass
    record(model, env, 1), env.close()
    with pytest.raises(ValueError, match=r"closed.*'frozen', env"), knocked_out(model, "frozen"):
        pass


def test_shares_are_renormalised_over_what_is_present_and_gates_are_not():
    weights, mask = th.tensor([[[0.9, 0.1, 0]], [[0, 0, 0]]]), th.tensor([[[True, True, False]], [[False] * 3]])
    mean = th.tensor([[0.125, 0.375, 0.5]])
    assert FixedPattern("", mean, True).replace(weights, mask).tolist() == [[[0.25, 0.75, 0]], [[0, 0, 0]]]
    assert FixedPattern("", mean, False).replace(weights, mask).tolist() == [[[0.125, 0.375, 0]], [[0, 0, 0]]]


def test_padding_gets_no_weight_and_a_row_that_was_never_real_gets_some():
    model, full = small_ppo("action-queries", floats(6, 3), tokens="entities", n_layers=1, **SMALL), batch(floats(6, 3))
    equations.scrambled(model.policy, 0.5).float()
    with frozen(model, fixed_patterns(Probe(model, PolicyInput(padded())))[0]):
        found, others, of_full = (attention(model, obs) for obs in (padded(), -padded(), full))
    assert len(found) == 2
    for name, weights in found.items():
        np.testing.assert_allclose(weights.sum(axis=-1), 1, atol=1e-5)
        assert np.array_equal(weights, others[name]) and (of_full[name] > 0).all()
        assert np.array_equal(weights.reshape(40, -1, 6).any(axis=1), padded().any(axis=2))


def test_a_pointer_is_fixed_whatever_its_padding():
    env = Noise(floats(6, 3), gym.spaces.Discrete(6))
    model = small_model("ppo", "action-queries", env=env, tokens="entities", pointer=True, width=8)
    assert fixed_patterns(Probe(model, PolicyInput(padded())))[1] == {"queries": pytest.approx(1)}


@th.no_grad()
def test_a_memory_that_goes_by_age_alone_is_its_own_pattern_in_each_layer():
    """Early in an episode few steps share the weight, so a plain mean would favour the latest."""
    policy = small_model("ppo_lstm", "transformer", floats(), window=6, n_layers=2, **SMALL).policy
    for layer in policy.lstm_actor.layers:
        layer.query.weight.zero_(), layer.query.bias.zero_(), layer.age_bias.normal_(0, 0.1)
    states = [policy.lstm_actor(th.randn(steps, 1, 5))[1] for steps in range(1, 7)]
    obs, given = batch(floats(), 6), dict(state=tuple(th.cat(half, dim=1) for half in zip(*states, strict=True)))
    patterns, shares = fixed_patterns(Probe(policy, PolicyInput(obs, **given)))
    assert shares == pytest.approx({"memory": 1, "memory#2": 1}, abs=1e-4)
    intact = attention(policy, obs, **given)
    with frozen(policy, patterns):
        th.testing.assert_close(attention(policy, obs, **given), intact, atol=1e-3, rtol=0)


def test_check_says_in_words_how_much_is_fixed():
    model = gated()
    model.policy.mlp_extractor.policy_net.gate.linear.weight.data[:, :5] = 0
    figures = check(model, Noise(floats()), 4, 2).to_dict()
    knocked = figures["knock_outs"]["frozen"]
    assert knocked["returns"] == figures["returns"] and knocked["decision_change"] == 0
    assert "focus         no: 100.0% of the weights' variance is a fixed pattern" in str(CheckResult(figures))
    for share, words in [(0.96, "hardly: 96.0%"), (0.2, "yes: 20.0%")]:
        assert words in str(CheckResult(figures | {"fixed_share": {"focus": share}}))
