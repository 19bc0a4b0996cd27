"""Policies whose weights are set so that what they read is known."""

import numpy as np
import torch as th

from tests.envs import floats, pixels
from tests.policies.helpers import small_ppo

# Action: the frame that it reads, and the centre of the square in that frame.
SQUARES = {0: (1, (26, 58)), 1: (3, (58, 26))}
# Stretching the 7x7 map over the frame, as the paper does, moves these two centres outwards by this many pixels.
STRETCH = 8


def two_squares():
    obs = np.zeros((4, 84, 84), np.uint8)
    for frame, (y, x) in SQUARES.values():
        obs[frame, y - 6 : y + 6, x - 6 : x + 6] = 255
    return obs


@th.no_grad()
def reader_of_squares(name):
    """Channel `a` of every map carries the contrast of action `a`'s frame, and that action's score sums it."""
    model = small_ppo(name, pixels(4, 84, 84), ortho_init=False)
    policy, torso = model.policy, model.policy.features_extractor
    for parameter in policy.parameters():
        parameter.zero_()
    for action, (frame, _) in SQUARES.items():
        torso.cnn[0].weight[action, frame] = 1 / 64
        torso.cnn[0].bias[action] = -0.5
        torso.cnn[2].weight[action, action, 1:3, 1:3] = 1
        torso.cnn[4].weight[action, action, 1, 1] = 1
        policy.action_net.weight[action, action] = 1
        if name == "asf":
            layers = policy.mlp_extractor.policy_net
            layers.gated_weight[:, action, action] = 1
            # Each action opens the gate at its own square.
            y, x = ((centre - 14) // 8 for centre in SQUARES[action][1])
            layers.gate.embedding.weight[action, action] = 1
            layers.gate.linear.weight[7 * y + x, 3136 + action] = 8
            layers.gate.linear.bias.fill_(-4)
        else:
            torso.linear[0].weight[action, 49 * action : 49 * (action + 1)] = 1
            policy.value_net.weight[0, 1] = 1
    if name == "san":
        # Every query seeks the first action's square.
        torso.attention["conv1"].f1.bias[0] = 20
        torso.attention["conv1"].f2.weight[0, 0] = 1
    return model


@th.no_grad()
def reader_of_inputs():
    """Action `a` opens its gate on input `a + 1`, and reads that alone."""
    model = small_ppo("asf", floats(5), net_arch=[])
    for parameter in model.policy.parameters():
        parameter.zero_()
    for action in range(3):
        model.policy.mlp_extractor.policy_net.gate.linear.weight[action + 1, 5 + action] = 8
        model.policy.action_net.weight[action, 5 + action + 1] = 1
    return model
