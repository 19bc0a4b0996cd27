"""A new kind of attention, written as a user would: each of two heads picks a position, and reads the map there."""

import torch as th
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_attention.nn import AttentionWeights


class Glimpses(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.score = nn.Conv2d(channels, 2, 1)
        self.attend = AttentionWeights(over="positions", per="head")

    def forward(self, x):
        weights = self.attend(self.score(x).flatten(2).softmax(dim=2))
        return (weights @ x.flatten(2).mT).flatten(1)


class GlimpseExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 2 * 8)
        self.conv = nn.Conv2d(observation_space.shape[0], 8, 13, stride=13)
        self.place = nn.Parameter(th.randn(8, *(side // 13 for side in observation_space.shape[1:])))
        self.glimpses = Glimpses(8)

    def forward(self, obs):
        return self.glimpses(self.conv(obs).relu() + self.place)
