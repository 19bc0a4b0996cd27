import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

import sb3_attention
from sb3_attention.registry import ALGORITHMS, NETWORKS
from tests.envs import Quadrants, Signs
from tests.policies.helpers import algorithm_class

pytestmark = pytest.mark.slow


# The others differ from these by a constant or a second block, and test_networks.py holds them to their equations.
@pytest.mark.parametrize("name", ["ssadn", "psan", "state-attention", "san-asf", "action-queries"])
def test_learns_to_find_the_bright_square(name):
    policy = getattr(sb3_attention, NETWORKS[name].class_name)
    model = PPO(policy, make_vec_env(Quadrants, 8), n_steps=32, batch_size=64, n_epochs=4, gamma=0.0, seed=0)
    model.learn(1280)
    frames = np.stack([Quadrants().frame(quadrant) for quadrant in range(4)])
    assert model.predict(frames, deterministic=True)[0].tolist() == [0, 1, 2, 3]


def test_asf_learns_cartpole():
    settings = dict(n_steps=64, batch_size=256, learning_rate=2e-3, seed=0)
    model = PPO(sb3_attention.ASFPolicy, make_vec_env("CartPole-v1", 8), **settings).learn(20_000)
    # Random play lasts about 22 steps.
    assert evaluate_policy(model, make_vec_env("CartPole-v1", seed=1), 10)[0] > 150


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_each_algorithm_learns_with_asf(algo):
    env, algorithm = Signs(continuous=ALGORITHMS[algo].actions == ("Box",)), algorithm_class(algo)
    small = {"qrdqn": dict(n_quantiles=10), "ppo_lstm": dict(lstm_hidden_size=32)}.get(algo, {})
    policy, kwargs = sb3_attention.resolve_policy("asf", algo, env, dict(net_arch=[32], **small))
    if issubclass(algorithm, OffPolicyAlgorithm):
        settings, steps = dict(learning_starts=200, batch_size=32, train_freq=1), 700
        if algo in ("sac", "tqc"):
            # The default starts at 1, which outweighs the reward for the whole of this short run.
            settings["ent_coef"] = 0.05
    else:
        settings, steps = ({} if algo == "a2c" else dict(n_steps=64, batch_size=64)), 1500
    model = algorithm(policy, env, learning_rate=3e-3, policy_kwargs=kwargs, seed=0, **settings).learn(steps)
    assert evaluate_policy(model, model.get_env(), 40)[0] > 0.7
