"""
The families of DQN and QR-DQN, and of SAC, TQC, TD3 and DDPG.

A head's row gives one action's Q-value or quantiles, or one dimension of a continuous action.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import torch as th
from sb3_contrib.qrdqn.policies import QRDQNPolicy, QuantileNetwork
from sb3_contrib.tqc import policies as tqc
from stable_baselines3.common.policies import BaseModel, ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3
from torch import nn

from sb3_attention.nn.rows import RowLayers
from sb3_attention.policies.families.base import AttentionPolicy
from sb3_attention.policies.heads.base import RowHead


def _by_rows(output: Any, layers: RowLayers) -> Any:
    """An output layer, alone or with an activation after it, made to read what ``layers`` give."""
    if isinstance(output, nn.Sequential):
        return nn.Sequential(*(_by_rows(each, layers) for each in output))
    return layers.output_layer(output) if isinstance(output, nn.Linear) else output


class _OneStack(BaseModel):
    """A network whose layers are one ``Sequential``. SB3 builds just its output layer, and ``focus`` goes before that."""

    stack_name: ClassVar[str]

    def __init__(self, *args: Any, focus: RowLayers, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        setattr(self, self.stack_name, _by_rows(getattr(self, self.stack_name), focus).insert(0, focus))

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"focus": getattr(self, self.stack_name)[0]}


class FocusedQNetwork(_OneStack, QNetwork):
    stack_name = "q_net"


class FocusedQuantileNetwork(_OneStack, QuantileNetwork):
    stack_name = "quantile_net"

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        # SB3's own fixes the number of actions, which in an exported pointer follows the number of entities.
        return self.quantile_net(self.extract_features(obs, self.features_extractor)).unflatten(1, (self.n_quantiles, -1))


class FocusedTD3Actor(_OneStack, td3.Actor):
    stack_name = "mu"


class _GaussianActor(BaseModel):
    """An actor with a mean and a deviation, which both read the rows of ``focus``."""

    latent_pi: Any

    def __init__(self: Any, *args: Any, focus: RowLayers, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # With gSDE, log_std is a bare parameter.
        self.latent_pi, self.mu, self.log_std = focus, _by_rows(self.mu, focus), _by_rows(self.log_std, focus)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"focus": self.latent_pi}

    def get_action_dist_params(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor, dict[str, th.Tensor]]:
        mean, log_std, noise_inputs = super().get_action_dist_params(obs)  # type: ignore[misc]
        return mean, log_std, {name: rows.mean(dim=1) for name, rows in noise_inputs.items()}


class FocusedSACActor(_GaussianActor, sac.Actor):
    pass


class FocusedTQCActor(_GaussianActor, tqc.Actor):
    pass


def _with_head(policy: Any, network: Callable[..., Any], kwargs: dict[str, Any], torso: BaseFeaturesExtractor | None) -> Any:
    """An actor or a Q-network, in which the head's layers take the place of SB3's hidden ones."""
    kwargs = policy._update_features_extractor(kwargs, torso)
    focus = policy.attention_head.actor(policy, kwargs["features_extractor"], kwargs["features_dim"], kwargs["net_arch"])
    return network(**kwargs | {"features_dim": focus.latent_dim, "net_arch": [], "focus": focus}).to(policy.device)


class DQNFamily(AttentionPolicy, DQNPolicy):
    """For DQN."""

    sb3_class = DQNPolicy

    def make_q_net(self) -> QNetwork:
        if not isinstance(self.attention_head, RowHead):
            return super().make_q_net()
        return _with_head(self, FocusedQNetwork, self.net_args, None)


class QRDQNFamily(AttentionPolicy, QRDQNPolicy):
    """For QR-DQN."""

    sb3_class = QRDQNPolicy

    def make_quantile_net(self) -> QuantileNetwork:
        if not isinstance(self.attention_head, RowHead):
            return super().make_quantile_net()
        return _with_head(self, FocusedQuantileNetwork, self.net_args, None)


class _Continuous(AttentionPolicy):
    cnn_net_arch = (256, 256)
    actor_class: ClassVar[type]
    critic_class: ClassVar[type] = ContinuousCritic

    def make_actor(self: Any, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        if not isinstance(self.attention_head, RowHead):
            return super().make_actor(features_extractor)  # type: ignore[misc]
        return _with_head(
            self, self.actor_class, self.actor_kwargs, features_extractor or self.attention_head.actor_torso(self)
        )

    def make_critic(self: Any, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        kwargs = self._update_features_extractor(self.critic_kwargs, features_extractor)
        readers = self.attention_head.critic_readers(self, kwargs["features_extractor"], kwargs["n_critics"])
        critic = self.critic_class(**kwargs | {"features_dim": readers[0].latent_dim} if readers else kwargs)
        for network, reader in zip(critic.q_networks, readers, strict=False):
            network.insert(0, reader)
        return critic.to(self.device)


class SACFamily(_Continuous, sac.SACPolicy):
    """For SAC."""

    sb3_class, actor_class = sac.SACPolicy, FocusedSACActor


class TQCFamily(_Continuous, tqc.TQCPolicy):
    """For TQC."""

    sb3_class, actor_class, critic_class = tqc.TQCPolicy, FocusedTQCActor, tqc.Critic


class TD3Family(_Continuous, td3.TD3Policy):
    """For TD3 and DDPG."""

    sb3_class, actor_class = td3.TD3Policy, FocusedTD3Actor
