"""Explanations for every family of policy."""

import itertools
import json

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from sb3_contrib.common.recurrent.type_aliases import RNNStates

from sb3_attention import AttentionCallback, resolve_policy
from sb3_attention.explain import attention, maps, saliency
from sb3_attention.explain.probe import PolicyInput, Probe
from sb3_attention.explain.targets import choose, decision
from sb3_attention.registry import ALGORITHMS, METHODS
from tests.commands import cli
from tests.envs import batch, floats
from tests.policies.helpers import algorithm_class, small_model


@pytest.mark.slow
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_method_and_the_callback(algo):
    model = small_model(algo, "san-asf").learn(8, AttentionCallback())
    obs = batch(model.observation_space, 2)
    first = dict(episode_start=np.ones(2))
    assert set(attention(model, obs, **first)) == {"focus", "conv1"}
    for method, target in itertools.product(METHODS, ("action", "value")):
        found = saliency(model, obs, method=method, target=target, **first)
        assert found.shape == (2, 44, 36) and np.isfinite(found).all()
        probe = Probe(model, PolicyInput(obs), target)
        # Grad-CAM keeps positive evidence only. Where a score has none, its opposite must.
        either = maps.METHODS[method].maps(probe, th.cat([choose(probe), -choose(probe)], dim=1))
        assert either.flatten(1).any(dim=1).all() and found.any() == either[:, 0].any()


def test_the_commands_offer_every_method():
    assert tuple(maps.METHODS) == METHODS


def test_a_recurrent_state_counts_as_it_does_in_sb3():
    model = small_model("ppo_lstm", "asf", floats(), lstm_hidden_size=6)
    obs, starts = batch(floats()), np.array([True, False, False, True])
    states = RNNStates(*(tuple(th.randn(2, 1, 4, 6)) for _ in range(2)))
    distribution, _ = model.policy.get_distribution(th.as_tensor(obs), states.pi, th.as_tensor(starts).float())
    probe = Probe(model, PolicyInput(obs, tuple(part.numpy() for part in states.pi), starts))
    th.testing.assert_close(decision(probe), distribution.distribution.probs)
    values = model.policy.predict_values(th.as_tensor(obs), states.vf, th.as_tensor(starts).float())
    th.testing.assert_close(Probe(model, PolicyInput(obs, states, starts), "value").outputs(), values)
    with pytest.raises(ValueError, match="RNNStates"):
        saliency(model, obs, method="perturbation", target="value", state=states.pi)


def test_the_likeliest_action_respects_the_mask():
    model, obs = small_model("maskable_ppo", "asf", floats()), batch(floats(), 1)
    for action in range(3):
        masked = saliency(model, obs, method="perturbation", action_masks=np.arange(3) == action)
        assert np.array_equal(masked, saliency(model, obs, method="perturbation", action=action))


@pytest.mark.slow
@pytest.mark.parametrize(
    "algo, name, env_id",
    [
        ("maskable_ppo", "asf", "Masked-v0"),
        ("ppo_lstm", "asf", "CartPole-v1"),
        ("trpo", "san-asf", "DictChoices-v0"),
        ("a2c", "asf", "FrozenLake-v1"),
        ("qrdqn", "asf", "Quadrants-v0"),
        ("dqn", "baseline", "Acrobot-v1"),
        ("tqc", "state-attention", "Pendulum-v1"),
        ("td3", "san-asf", "PixelBox-v0"),
    ],
)
def test_the_commands(algo, name, env_id, tmp_path, capsys):
    env = gym.make(env_id)
    policy, kwargs = resolve_policy(name, algo, env)
    algorithm_class(algo)(
        policy, env, policy_kwargs=kwargs, **({"buffer_size": 1} if "q" in algo or "td" in algo else {})
    ).save(tmp_path / "m")
    for suffix in ("png", "html", "npz"):
        cli("explain", tmp_path / "m.zip", "--env", env_id, "--steps", 3, "-o", tmp_path / f"a.{suffix}")
    assert len(np.load(tmp_path / "a.npz")["saliency"]) == 3
    capsys.readouterr()
    cli("check", tmp_path / "m.zip", "--env", env_id, "--samples", 3, "--episodes", 2, "--max-steps", 5, "--json")
    result = json.loads(capsys.readouterr().out)
    assert result["policy"] == name and bool(result["knock_outs"]) == (name != "baseline") and result["methods"]
