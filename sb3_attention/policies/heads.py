"""Where each family of SB3 policy keeps its action scores and its value."""

from typing import Any

import torch as th
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.policies.tuned import RawPixels

LstmState = tuple[th.Tensor, th.Tensor]


def q_network(policy: Any) -> Any:
    return getattr(policy, "q_net", None) or getattr(policy, "quantile_net", None)


def is_recurrent(policy: Any) -> bool:
    return hasattr(policy, "lstm_actor")


def extractor_of(policy: Any, target: str = "action") -> nn.Module:
    """The extractor that feeds the scores, or the value."""
    if hasattr(policy, "mlp_extractor"):
        return policy.pi_features_extractor if target == "action" else policy.vf_features_extractor
    if q_network(policy) is not None:
        return q_network(policy).features_extractor
    if hasattr(policy, "actor"):
        return (policy.actor if target == "action" else policy.critic).features_extractor
    raise InputError(f"{type(policy).__name__} is not supported: it has no actor-critic network, Q-network or actor.")


def scores(policy: Any, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
    """[B, A]: logits before any softmax or mask, Q-values, or the means of continuous actions before any squashing."""
    if hasattr(policy, "mlp_extractor"):
        features = _features(policy, obs, policy.pi_features_extractor)
        if is_recurrent(policy):
            features = policy.lstm_actor(features[None], state)[0][0]
        return policy.action_net(policy.mlp_extractor.forward_actor(features))
    if q_network(policy) is not None:
        q_values = q_network(policy)(obs)
        return q_values.mean(dim=1) if q_values.ndim == 3 else q_values
    actor = policy.actor
    if hasattr(actor, "get_action_dist_params"):
        return actor.get_action_dist_params(obs)[0]
    return actor.mu[:-1](actor.extract_features(obs, actor.features_extractor))


def value(policy: Any, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
    """[B, 1]: the critic's estimate, the best Q-value, or the critics' mean for the actor's action."""
    if hasattr(policy, "mlp_extractor"):
        features = _features(policy, obs, policy.vf_features_extractor)
        if is_recurrent(policy):
            lstm = policy.lstm_actor if policy.shared_lstm else policy.lstm_critic
            features = policy.critic(features) if lstm is None else lstm(features[None], state)[0][0]
        return policy.value_net(policy.mlp_extractor.forward_critic(features))
    return _value_of(policy, obs, scores(policy, obs))


def scores_and_value(policy: Any, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor]:
    """Both, for a feed-forward policy, with one pass through whatever they share."""
    if hasattr(policy, "mlp_extractor") and policy.share_features_extractor:
        latent_pi, latent_vf = policy.mlp_extractor(_features(policy, obs, policy.features_extractor))
        return policy.action_net(latent_pi), policy.value_net(latent_vf)
    found = scores(policy, obs)
    return found, value(policy, obs) if hasattr(policy, "mlp_extractor") else _value_of(policy, obs, found)


def _value_of(policy: Any, obs: PyTorchObs, scores: th.Tensor) -> th.Tensor:
    """An off-policy agent's value is that of its best action."""
    if q_network(policy) is not None:
        return scores.amax(dim=1, keepdim=True)
    critic = policy.critic
    pair = th.cat([critic.extract_features(obs, critic.features_extractor), scores.tanh().detach()], dim=1)
    return th.cat([network(pair) for network in critic.q_networks], dim=1).mean(dim=1, keepdim=True)


def _features(policy: Any, obs: PyTorchObs, extractor: Any) -> th.Tensor:
    # The policy's own method runs both extractors when they are not shared.
    return (RawPixels if isinstance(policy, RawPixels) else BaseModel).extract_features(policy, obs, extractor)
