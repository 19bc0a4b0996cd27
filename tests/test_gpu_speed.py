"""CUDA graphs and the device's buffer, on a real GPU."""

import json
import warnings

import numpy as np
import pytest
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import FlattenExtractor

from sb3_attention import DeviceRolloutBuffer
from sb3_attention.policies.gpu.graphs import gradients, worst_error
from tests.commands import SHORT, cli
from tests.envs import batch, floats, pixels
from tests.policies.helpers import ACTIONS, PPO_NETWORKS, assert_identical, assert_trains, small_model
from tests.policies.test_algorithms import DICT
from tests.policies.test_buffers import SPACES, after_two_rollouts, model_with

pytestmark = [pytest.mark.gpu, pytest.mark.slow]
PACMAN = "MsPacmanNoFrameskip-v4"


@pytest.mark.parametrize(
    "algo, name, space, options",
    [
        *(("ppo", name, pixels(), {}) for name in PPO_NETWORKS),
        *(("a2c", "asf", floats(), dict(actions=actions)) for actions in ACTIONS),
        ("ppo", "san-asf", DICT, dict(precision="bf16", diversity_coef=0.1)),
        ("ppo", "action-queries", floats(3, 4), dict(tokens="entities", pointer=True, n_layers=1)),
    ],
)
def test_after_real_updates_the_graphs_give_the_eager_gradient(algo, name, space, options):
    model = small_model(algo, name, space, cuda_graphs=True, **options)
    assert_trains(model.policy, lambda: model.learn(32))
    policy, obs = model.policy, model.policy.obs_to_tensor(batch(space, 8))[0]
    assert policy.graphs.captured == ["acting", "update"]
    actions = next(model.rollout_buffer.get()).actions
    actions = actions.long().flatten() if options.get("actions", "Discrete") == "Discrete" else actions
    replayed = gradients(policy.graphs.evaluate(policy, obs, actions), policy)
    tolerance = 1e-2 if "precision" in options else 1e-4
    assert worst_error(replayed, gradients(policy.evaluate_eagerly(obs, actions), policy)) < tolerance


@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_a_step_draws_new_actions_from_the_policy_and_never_waits(cuda_graphs):
    policy = small_model("ppo", "asf", floats(), cuda_graphs=cuda_graphs).policy.eval()
    obs = policy.obs_to_tensor(batch(floats(), 1))[0]
    with th.no_grad():
        policy.action_net.bias.copy_(th.tensor([0.1, 0.2, 0.7]).log())
        policy(obs)
        th.cuda.set_sync_debug_mode("error")
        try:
            actions = th.cat([policy(obs)[0] for _ in range(2000)])
        finally:
            th.cuda.set_sync_debug_mode("default")
    np.testing.assert_allclose(actions.bincount().cpu() / 2000, [0.1, 0.2, 0.7], atol=0.05)


@pytest.mark.parametrize("actions", ACTIONS)
def test_a_nan_ends_an_update_with_a_clear_error(actions):
    model = small_model("ppo", "asf", floats(), actions, cuda_graphs=True).learn(8)
    model.policy.action_net.bias.data[0] = th.nan
    with pytest.raises(ValueError, match="NaN"):
        model.train()


def test_a_layer_that_waits_in_its_backward_pass_leaves_the_acting_graph():
    class Waits(FlattenExtractor):
        def __init__(self, space):
            super().__init__(space)
            self.scale = th.nn.Parameter(th.ones(()))

        def forward(self, obs):
            features = obs * self.scale
            if features.requires_grad:
                features.register_hook(lambda gradient: gradient / (1 + gradient.norm().item()))
            return features

    model = small_model("ppo", "asf", floats(), cuda_graphs=True, features_extractor_class=Waits)
    with pytest.warns(UserWarning, match="for the update pass"):
        assert_trains(model.policy, lambda: model.learn(16))
    assert model.policy.graphs.captured == ["acting"]


def test_a_network_that_cannot_be_captured_trains_eagerly():
    class Waits(FlattenExtractor):
        def forward(self, obs):
            return obs / (1 + obs.abs().max().item())

    model = small_model("ppo", "asf", floats(), cuda_graphs=True, features_extractor_class=Waits)
    with pytest.warns(UserWarning, match="without a CUDA graph"):
        assert_trains(model.policy, lambda: model.learn(16))
    assert model.policy.graphs.captured == []


@pytest.mark.parametrize("space", [SPACES[0], SPACES[2]], ids=str)
def test_the_buffer_gives_sb3s_minibatches(space):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*too large")
        assert_identical(*(after_two_rollouts(model_with(ours, space)) for ours in (True, False)))


def test_a_fast_run_goes_on_on_a_cpu(tmp_path):
    flags = ["train", "--env", PACMAN, "--policy", "asf", "-f", tmp_path, *SHORT]
    cli(*flags, "--fast")
    cli(*flags, "--device", "cpu", "-i", tmp_path / f"ppo/{PACMAN}_1/{PACMAN}.zip")
    model = PPO.load(tmp_path / f"ppo/{PACMAN}_2/{PACMAN}.zip", device="cpu")
    assert isinstance(model.rollout_buffer, DeviceRolloutBuffer) and model.policy_kwargs["cuda_graphs"]


def test_bench_checks_and_times_the_tuned_paths(capsys):
    cli("bench", "--fast", "--policies", "asf", "san", "action-queries", "--repeats", 1, "--json")
    for row in json.loads(capsys.readouterr().out)["results"][1:]:
        assert row["cuda_graphs"] == ["acting", "update"] and row["device_buffer"] and row["errors"]["buffer"] == 0
