"""The action that a policy's scores stand for."""

import weakref
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn.modes import evaluating
from sb3_attention.policies.spaces import random_observations
from sb3_attention.policies.trained.outputs import RecurrentOutputs, outputs_of, scored_space
from sb3_attention.registry import is_users

_SAMPLES = 64
_checked: weakref.WeakSet[nn.Module] = weakref.WeakSet()


class BestAction(nn.Module):
    """From scores to what ``predict`` returns."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        space = scored_space(policy)
        self.shape, self.squash = (-1, *policy.action_space.shape), policy.squash_output
        self.is_box = isinstance(space, spaces.Box)
        self.choices = space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else None
        self.is_discrete = isinstance(space, spaces.Discrete)
        if isinstance(space, spaces.Box):
            self.low, self.high = (nn.Buffer(th.tensor(bound, dtype=th.float32)) for bound in (space.low, space.high))

    def forward(self, scores: th.Tensor) -> th.Tensor:
        if self.is_discrete:
            return scores.argmax(dim=1)
        if self.choices:
            return th.stack([group.argmax(dim=1) for group in scores.split(self.choices, dim=1)], dim=1).reshape(self.shape)
        if not self.is_box:
            return (scores > 0).float()
        means = scores.reshape(self.shape)
        return self.low + (means.tanh() + 1) / 2 * (self.high - self.low) if self.squash else means.clamp(self.low, self.high)


def check_acts_by_scores(policy: Any) -> None:
    """Refuse a user's policy that acts otherwise than its scores say, since the tools would describe another agent."""
    if policy in _checked or not (hasattr(policy, "_predict") and is_users(policy._predict.__module__)):
        return
    if not isinstance(outputs := outputs_of(policy), RecurrentOutputs):
        obs = random_observations(policy.observation_space, _SAMPLES)
        with evaluating(policy), th.no_grad():
            scored = BestAction(policy).to(policy.device)(outputs.scores(policy.obs_to_tensor(obs)[0])).cpu().numpy()
            taken = policy.predict(obs, deterministic=True)[0]
        # Rounding may break a tie the other way.
        if np.isclose(scored, taken, atol=1e-3).mean() < 0.95:
            raise InputError(
                f"{type(policy).__name__}._predict takes other actions than the network's scores give. Make that change "
                "where the scores are made: in the features extractor, the Q-network or get_distribution."
            )
    _checked.add(policy)
