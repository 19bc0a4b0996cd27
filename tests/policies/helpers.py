import torch as th
from stable_baselines3 import PPO

from sb3_attention import resolve_policy
from tests.envs import Noise, batch, pixels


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
