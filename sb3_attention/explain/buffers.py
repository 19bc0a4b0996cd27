"""The states that a model's training has left in its buffer."""

from typing import Any

import numpy as np

from sb3_attention.explain.probe import PolicyInput
from sb3_attention.policies.spaces import by_key, observation_of, parts_of


def buffered_states(model: Any, count: int) -> PolicyInput | None:
    """So many, at random and as the policy is given them. ``None`` if it has fewer. The buffer is only read."""
    replay = getattr(model, "replay_buffer", None)
    buffer = getattr(model, "rollout_buffer", replay)
    if buffer is None or (size := buffer.size() * buffer.n_envs) < count:
        return None
    chosen, spaces = np.random.default_rng(0).choice(size, count, replace=False), parts_of(model.observation_space)
    kept = by_key(buffer.observations)
    obs = observation_of({key: part.reshape(-1, *spaces[key].shape)[chosen] for key, part in kept.items()})
    if replay is not None and (normaliser := model.get_vec_normalize_env()) is not None:
        # A replay buffer holds raw observations.
        obs = normaliser.normalize_obs(obs)
    if not hasattr(buffer, "hidden_states_pi"):
        return PolicyInput(obs)
    # [steps, layers, environments, width], until the first update joins the steps and the environments.
    halves = (each.swapaxes(1, 2) if each.ndim == 4 else each for each in (buffer.hidden_states_pi, buffer.cell_states_pi))
    state = tuple(each[np.unravel_index(chosen, each.shape[:-2])].swapaxes(0, 1).copy() for each in halves)
    return PolicyInput(obs, state, buffer.episode_starts.reshape(-1)[chosen])
