"""Where each family of SB3 policy keeps its action scores and its value."""

from typing import Any, Protocol

import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn.modes import without_validation
from sb3_attention.policies.spaces import count_outputs
from sb3_attention.policies.torsos.pixels import features_of
from sb3_attention.registry import is_users

LstmState = tuple[th.Tensor, th.Tensor]


class Outputs(Protocol):
    """What the tools ask of a policy."""

    #: The extractors that feed the scores and the value.
    actor_extractor: nn.Module
    critic_extractor: nn.Module
    #: Holds whatever attention serves the value, rather than the choice of the action that is valued.
    critic: nn.Module

    def scores(self, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
        """[B, A]: logits before any softmax or mask, Q-values, or the means of continuous actions before any squashing."""

    def value(self, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
        """[B, 1]: the critic's estimate, the best Q-value, or the critics' mean for the actor's action."""

    def both(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor]:
        """With one pass through whatever they share."""
        return self.scores(obs), self.value(obs)


class ActorCriticOutputs(Outputs):
    def __init__(self, policy: Any) -> None:
        self.policy = self.critic = policy
        self.actor_extractor, self.critic_extractor = policy.pi_features_extractor, policy.vf_features_extractor

    def scores(self, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
        return self._scores(features_of(self.policy, obs, self.actor_extractor), state)

    def value(self, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
        return self._value(features_of(self.policy, obs, self.critic_extractor), state)

    def both(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor]:
        if self.actor_extractor is not self.critic_extractor:
            return super().both(obs)
        features = features_of(self.policy, obs, self.actor_extractor)
        return self._scores(features, None), self._value(features, None)

    def _scores(self, features: th.Tensor, state: LstmState | None) -> th.Tensor:
        return self.policy.action_net(self.policy.mlp_extractor.forward_actor(features))

    def _value(self, features: th.Tensor, state: LstmState | None) -> th.Tensor:
        return self.policy.value_net(self.policy.mlp_extractor.forward_critic(features))


class OwnValueOutputs(ActorCriticOutputs):
    """For a user's policy that makes its value in its own way."""

    def value(self, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
        return self.policy.predict_values(obs)

    both = Outputs.both


class DistributionOutputs(OwnValueOutputs):
    """For a user's policy that makes its distribution in its own way, as by masking actions. Its logits come normalised."""

    def scores(self, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
        with without_validation():
            made = self.policy.get_distribution(obs)
        parts = getattr(made, "distributions", None) or made.distribution
        parts = parts if isinstance(parts, list) else [parts]
        # A masked logit may be infinite, and a difference of two such would be NaN.
        return th.cat([each.logits.clamp_min(-50) if hasattr(each, "logits") else each.mean for each in parts], dim=1)


class RecurrentOutputs(ActorCriticOutputs):
    def _scores(self, features: th.Tensor, state: LstmState | None) -> th.Tensor:
        return super()._scores(self.policy.lstm_actor(features[None], state)[0][0], None)

    def _value(self, features: th.Tensor, state: LstmState | None) -> th.Tensor:
        lstm = self.policy.lstm_actor if self.policy.shared_lstm else self.policy.lstm_critic
        return super()._value(self.policy.critic(features) if lstm is None else lstm(features[None], state)[0][0], None)

    @property
    def state_shape(self) -> tuple[int, int, int]:
        """For one environment: the two halves of the actor's state and of any that the critic has, their layers and width."""
        layers, _, width = self.policy.lstm_hidden_state_shape
        return 2 if self.policy.lstm_critic is None else 4, layers, width

    def step(self, obs: PyTorchObs, state: th.Tensor) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """The scores, the value and the next state. A state is [B, numbers]: those of ``state_shape``, flattened."""
        policy, halves = self.policy, state.unflatten(1, self.state_shape).permute(1, 2, 0, 3).contiguous().unbind()
        features = features_of(policy, obs, self.actor_extractor)
        latent, after = policy.lstm_actor(features[None], halves[:2])
        scores = super()._scores(latent[0], None)
        if self.critic_extractor is not self.actor_extractor:
            features = features_of(policy, obs, self.critic_extractor)
        if policy.lstm_critic is not None:
            latent, critics = policy.lstm_critic(features[None], halves[2:])
            after = (*after, *critics)
        elif not policy.shared_lstm:
            latent = policy.critic(features)[None]
        return scores, super()._value(latent[0], None), th.stack(after).permute(2, 0, 1, 3).flatten(1)


class QOutputs(Outputs):
    def __init__(self, network: Any) -> None:
        self.network = network
        self.actor_extractor = self.critic_extractor = self.critic = network.features_extractor

    def scores(self, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
        q_values = self.network(obs)
        return q_values.mean(dim=1) if q_values.ndim == 3 else q_values

    def value(self, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
        return self.both(obs)[1]

    def both(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor]:
        scores = self.scores(obs)
        return scores, scores.amax(dim=1, keepdim=True)


class ContinuousOutputs(Outputs):
    def __init__(self, policy: Any) -> None:
        self.actor, self.q_critic = policy.actor, policy.critic
        self.actor_extractor, self.critic_extractor = policy.actor.features_extractor, policy.critic.features_extractor
        self.critic = policy.critic

    def scores(self, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
        # TD3's actor is one stack of layers that ends in tanh.
        if "latent_pi" not in self.actor._modules:
            return self.actor.mu[:-1](self.actor.extract_features(obs, self.actor_extractor))
        return self.actor.get_action_dist_params(obs)[0]

    def value(self, obs: PyTorchObs, state: LstmState | None = None) -> th.Tensor:
        return self.both(obs)[1]

    def both(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor]:
        scores, critic = self.scores(obs), self.q_critic
        pair = th.cat([critic.extract_features(obs, self.critic_extractor), scores.tanh().detach()], dim=1)
        return scores, th.cat([network(pair) for network in critic.q_networks], dim=1).mean(dim=1, keepdim=True)


def outputs_of(policy: nn.Module) -> Outputs:
    """The one place that tells the families apart. It goes by their parts, since users' policies may only copy those."""
    parts = dict(policy.named_children())
    if "lstm_actor" in parts:
        return RecurrentOutputs(policy)
    if "mlp_extractor" in parts:
        methods = [getattr(policy, name, None) for name in ("get_distribution", "_get_action_dist_from_latent")]
        if all(methods) and any(is_users(each.__module__) for each in methods):
            return DistributionOutputs(policy)
        has_own_value = hasattr(policy, "predict_values") and is_users(policy.predict_values.__module__)
        return OwnValueOutputs(policy) if has_own_value else ActorCriticOutputs(policy)
    if network := parts.get("q_net") or parts.get("quantile_net"):
        return QOutputs(network)
    if "actor" in parts:
        return ContinuousOutputs(policy)
    raise InputError(f"{type(policy).__name__} is not supported: it has no actor-critic network, Q-network or actor.")


def policy_of(model: Any) -> Any:
    """The tools take an algorithm or its policy."""
    policy = model if isinstance(model, nn.Module) else getattr(model, "policy", None)
    if policy is None:
        raise InputError(f"Expected an SB3 model or its policy, not a {type(model).__name__}. load_agent loads a file.")
    return policy


def scored_space(policy: Any) -> spaces.Space:
    """The action space as the scores see it: MaskablePPO gives each bit two logits."""
    if isinstance(policy, MaskableActorCriticPolicy) and isinstance(policy.action_space, spaces.MultiBinary):
        return spaces.MultiDiscrete([2] * count_outputs(policy.action_space))
    return policy.action_space
