import json
import shutil

import numpy as np
import pytest
import torch as th
from stable_baselines3 import PPO

from sb3_attention.explain import attention
from sb3_attention.explain.weights import knocked_out
from tests.commands import cli
from tests.envs import batch, pixels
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
    cli("check", run, "--json", "--samples", 30, "--episodes", 5)
    result = json.loads(capsys.readouterr().out)
    knocked = result["knock_outs"]["action-gates"]
    assert min(result["returns"]) > 100
    cli("check", run, "--samples", 30, "--episodes", 2, "--max-steps", 5)
    assert "whatever it sees" not in capsys.readouterr().out
    if through_gate:
        assert result["verdict"].startswith("Yes") and max(knocked["returns"]) < 15 and knocked["decision_change"] > 0.2
    else:
        assert result["methods"]["perturbation"]["area_over_random"]["low"] > 0
        assert (
            result["verdict"].startswith("No") and knocked["returns"] == result["returns"] and knocked["decision_change"] == 0
        )


def test_in_words_on_images(trained, capsys):
    cli("check", trained("san-asf", "Quadrants-v0"), "--samples", 4, "--episodes", 2, "--max-steps", 5)
    out = capsys.readouterr().out
    assert all(words in out for words in ["hires-cam", "untrained", "attending equally", "Does this agent use its attention?"])
    # SB3 starts a policy's outputs near zero, and this one has hardly trained.
    assert "acts much the same whatever it sees" in out
