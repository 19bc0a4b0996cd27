"""The tools follow what a user's own policy, extractor and environment really do."""

import contextlib

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import SubprocVecEnv
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from sb3_attention import ExportablePolicy, export_onnx
from sb3_attention.explain import check, record, saliency
from sb3_attention.explain.environment import id_of
from tests.envs import Noise, batch, floats, pixels


@th.no_grad()
def linear(actions, weights, bias, policy="MlpPolicy"):
    model = PPO(policy, Noise(floats(2), actions), policy_kwargs=dict(net_arch=[]))
    model.policy.action_net.weight.copy_(th.tensor(weights))
    model.policy.action_net.bias.copy_(th.tensor(bias))
    return model


def test_outputs_that_move_in_opposite_ways_do_not_cancel():
    wheels = linear(floats(2), [[0.4, 0.01], [-0.4, 0.01]], [0.5, 0.5])
    assert saliency(wheels, np.float32([0.5, 0.5]), method="perturbation")[0] == pytest.approx([1, 0.025], abs=1e-4)


def test_a_move_beyond_the_actions_bounds_is_none():
    actions = spaces.Box(-1, 1, (1,))
    found = check(linear(actions, [[3.0, 0]], [50.0]), Noise(floats(2), actions), samples=4, episodes=2).to_dict()
    assert found["methods"]["perturbation"]["deletion_curve"] == [0] * 8


class Forbidding(ActorCriticPolicy):
    def _get_action_dist_from_latent(self, latent_pi):
        return self.action_dist.proba_distribution(self.action_net(latent_pi) + th.tensor([0, 0, -th.inf]))


def forbidding():
    """Its layers favour the last action, by input 0. The others go by input 1."""
    return linear(spaces.Discrete(3), [[0, 1.0], [0, -1], [1, 0]], [0, 0, 9.0], Forbidding)


def test_a_policy_that_makes_its_own_distribution():
    model = forbidding()
    episode = record(model, Noise(floats(2), model.action_space), 5)
    expected = model.policy.get_distribution(th.tensor(episode["observation"])).distribution.probs.detach()
    np.testing.assert_allclose(episode["probabilities"], expected, atol=1e-6)
    assert episode["saliency"].tolist() == [[0, 1]] * 5


@pytest.mark.slow
def test_and_its_export(tmp_path):
    export_onnx(model := forbidding(), tmp_path / "a.onnx", action=True)
    obs = batch(floats(2), 8)
    (actions,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(["action"], {"obs": obs})
    assert actions.tolist() == model.predict(obs, deterministic=True)[0].tolist()


class Viewing(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 2 * 10 * 10)
        self.conv = nn.Conv2d(2, 2, 4, 4)

    def forward(self, obs):
        return self.conv(obs).view(len(obs), -1)


def test_an_extractor_that_needs_contiguous_frames():
    space = pixels(2, 40, 40)
    model = PPO("CnnPolicy", Noise(space), policy_kwargs=dict(features_extractor_class=Viewing))
    assert saliency(model, batch(space, 1), method="perturbation").max() == 1


@pytest.mark.slow
def test_a_wrapper_that_cannot_be_pickled_in_another_process():
    env = SubprocVecEnv([lambda: gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: reward / 2)], "fork")
    try:
        assert id_of(env) == "CartPole-v1"
        assert record(PPO("MlpPolicy", "CartPole-v1"), env, 2)["reward"].tolist() == [0.5, 0.5]
    finally:
        for process in env.processes:
            process.kill()


def test_perturbation_sets_a_normalised_input_to_zero_whatever_its_raw_bounds():
    model = linear(spaces.Discrete(2), [[-1, -0.05], [1, 0.05]], [0.0, 0])
    model.policy.observation_space = spaces.Box(np.float32([-1, 250]), np.float32([1, 350]))
    assert saliency(model, np.float32([1, 1]), method="perturbation")[0] == pytest.approx([1, 0.05], abs=1e-4)


class DoubledValue(ActorCriticPolicy):
    def predict_values(self, obs):
        return 2 * super().predict_values(obs)


def test_a_policy_that_makes_its_own_value():
    model = linear(spaces.Discrete(2), [[0, 1.0], [0, -1]], [0.0, 0], DoubledValue)
    episode = record(model, Noise(floats(2), model.action_space), 3)
    expected = model.policy.predict_values(th.tensor(episode["observation"])).detach()
    np.testing.assert_allclose(episode["value"], expected[:, 0], atol=1e-6)
    # Its scores are still the layer's own, and not normalised.
    assert ExportablePolicy(model)(th.tensor([[0, 0.5]]))[0].tolist() == [[0.5, -0.5]]


@pytest.mark.parametrize("use", [ExportablePolicy, lambda model: saliency(model, np.zeros(3), method="perturbation")])
@pytest.mark.parametrize("forbids", [False, True])
def test_a_policy_that_acts_against_its_scores_is_refused(use, forbids):
    class Own(DQNPolicy):
        def _predict(self, obs, deterministic=True):
            return self.q_net(obs).masked_fill((obs < 0) & forbids, -1e8).argmax(dim=1)

    model = DQN(Own, Noise(floats(3), spaces.Discrete(3)), buffer_size=1)
    with pytest.raises(ValueError, match="_predict") if forbids else contextlib.nullcontext():
        use(model)
