import sb3_contrib
import stable_baselines3
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from sb3_attention import resolve_policy
from sb3_attention.registry import ALGORITHMS
from tests.envs import Masked, Noise, batch, floats, pixels

PPO_NETWORKS = ALGORITHMS["ppo"].networks
ACTIONS = {
    "Discrete": spaces.Discrete(3),
    "MultiDiscrete": spaces.MultiDiscrete([2, 3]),
    "MultiBinary": spaces.MultiBinary(2),
    "Box": floats(2),
}


def algorithm_class(algo):
    name = ALGORITHMS[algo].class_name
    return getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)


def small_model(algo, name, space=None, actions=None, use_sde=False, env=None, **policy_kwargs):
    """A model of any algorithm that makes a few updates in 16 steps."""
    algorithm, actions = algorithm_class(algo), ACTIONS[actions or ALGORITHMS[algo].actions[0]]
    env = env or (Masked if algo == "maskable_ppo" else Noise)(pixels(1, 44, 36) if space is None else space, actions)
    kwargs = {"use_sde": True} if use_sde else {}
    if issubclass(algorithm, OffPolicyAlgorithm):
        kwargs |= dict(buffer_size=32, learning_starts=4, batch_size=4, train_freq=4, gradient_steps=1)
    else:
        kwargs |= {"a2c": {}, "trpo": dict(batch_size=8, n_critic_updates=1, cg_max_steps=3)}.get(
            algo, dict(batch_size=8, n_epochs=1)
        )
        kwargs["n_steps"] = 8
    policy, policy_kwargs = resolve_policy(name, algorithm, env, policy_kwargs)
    return algorithm(policy, env, policy_kwargs=policy_kwargs, seed=0, **kwargs)


def small_ppo(name, space=None, actions=None, **policy_kwargs):
    env = Noise(pixels() if space is None else space, actions)
    policy, kwargs = resolve_policy(name, PPO, env, policy_kwargs)
    return PPO(policy, env, n_steps=16, batch_size=8, n_epochs=2, policy_kwargs=kwargs, seed=0)


@th.no_grad()
def outputs(policy):
    """An actor-critic policy's likeliest actions, values and log-probabilities on a fixed batch."""
    return policy(policy.obs_to_tensor(batch(policy.observation_space))[0], deterministic=True)


def assert_identical(first, second):
    th.testing.assert_close(first, second, rtol=0, atol=0)


def assert_trains(module, train):
    """Most weights move. A dead ReLU or a saturated softmax can hold a few still."""
    before = {key: value.clone() for key, value in module.state_dict().items() if "target" not in key}
    train()
    moved = [not th.equal(module.state_dict()[key], value) for key, value in before.items()]
    assert sum(moved) > 0.8 * len(moved) and all(value.isfinite().all() for value in module.state_dict().values())
