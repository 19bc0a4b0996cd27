"""Networks as users write them, and environments that trouble them."""

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_attention import ASFPolicy
from tests.envs import Noise, floats


class CBAM(BaseFeaturesExtractor):
    """A convolution with a gate on its channels."""

    def __init__(self, observation_space, features_dim: int = 6, padding: int = 0):
        super().__init__(observation_space, features_dim)
        self.conv = nn.Conv2d(observation_space.shape[0], features_dim, 5, 4, padding)
        self.gate = nn.Linear(features_dim, features_dim)

    def forward(self, images):
        pooled = self.conv(images).mean(dim=(2, 3))
        return pooled * self.gate(pooled).sigmoid()


class Wide(BaseFeaturesExtractor):
    """For vectors, and Dicts of anything."""

    def __init__(self, observation_space, features_dim: int = 6):
        super().__init__(observation_space, features_dim)
        self.linear = nn.Linear(spaces.flatdim(observation_space), features_dim)

    def forward(self, observations):
        parts = observations.values() if isinstance(observations, dict) else [observations]
        return self.linear(th.cat([part.flatten(1) for part in parts], dim=1))


class Plain(ActorCriticPolicy):
    pass


class Gated(ASFPolicy):
    pass


class ChannelsFirst(gym.ObservationWrapper):
    """What the message about a channels-last image asks for."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = floats(3, 40, 44)

    def observation(self, obs):
        return obs.transpose(2, 0, 1)


gym.register("FloatImage-v0", lambda **_: Noise(floats(40, 44, 3)))
gym.register("Pixels-v0", lambda **_: Noise(spaces.Box(0, 255, (40, 44, 3), np.uint8)))
