"""The policies for SAC, TQC, TD3 and DDPG. In the actor, a row is a dimension of the action."""

from typing import Any, ClassVar

import torch as th
from gymnasium import spaces
from sb3_contrib.tqc import policies as tqc
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3
from torch import nn

from sb3_attention.policies.building import Extractor, Head, Kwargs, NetArch, finish, prepare
from sb3_attention.policies.heads import gates as focus
from sb3_attention.policies.heads import queries
from sb3_attention.policies.rows import RowLayers, by_rows, network_kwargs
from sb3_attention.policies.torsos.axes import ChannelsFirst
from sb3_attention.policies.torsos.tokens import EgoRow, MaskKey, Tokens

_Parameters = tuple[th.Tensor, th.Tensor, dict[str, th.Tensor]]


def _read_by_rows(actor: Any, focus: RowLayers) -> None:
    # With gSDE, log_std is a bare parameter.
    actor.latent_pi, actor.mu, actor.log_std = focus, by_rows(actor.mu, focus), by_rows(actor.log_std, focus)


def _with_noise_from_mean_row(parameters: _Parameters) -> _Parameters:
    mean, log_std, noise_inputs = parameters
    return mean, log_std, {name: rows.mean(dim=1) for name, rows in noise_inputs.items()}


class _SAC(sac.SACPolicy):
    """SB3's arguments, in its order, then ours. ``None`` takes the default that suits the observation."""

    family: ClassVar[str] = "SAC"
    variant: ClassVar[str | None] = None
    head: ClassVar[Head] = None
    n_outputs: int
    precision: str
    arguments: dict[str, Any]

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule | None = None,
        net_arch: NetArch = None,
        activation_fn: type[nn.Module] | None = None,
        use_sde: bool = False,
        log_std_init: float = -3,
        use_expln: bool = False,
        clip_mean: float = 2.0,
        features_extractor_class: Extractor = None,
        features_extractor_kwargs: Kwargs = None,
        normalize_images: bool = True,
        optimizer_class: type[th.optim.Optimizer] = th.optim.Adam,
        optimizer_kwargs: Kwargs = None,
        n_critics: int = 2,
        share_features_extractor: bool = False,
        *,
        precision: str = "fp32",
        per_action: bool | None = None,
        gate_over: str | None = None,
        gate_activation: str | None = None,
        diversity_coef: float | None = None,
        tokens: Tokens = None,
        pointer: bool | str | None = None,
        width: int | None = None,
        n_heads: int | None = None,
        n_layers: int | None = None,
        ego_row: EgoRow = None,
        mask_key: MaskKey = None,
        channels_first: ChannelsFirst = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**prepare(self, locals()))
        finish(self)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return self.arguments | {"lr_schedule": self._dummy_schedule}


class SACTunedPolicy(_SAC):
    """SAC's policy without gates. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class FocusedSACActor(sac.Actor):
    def __init__(self, *args: Any, focus: RowLayers, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _read_by_rows(self, focus)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"focus": self.latent_pi}

    def get_action_dist_params(self, obs: PyTorchObs) -> _Parameters:
        return _with_noise_from_mean_row(super().get_action_dist_params(obs))


class SACASFPolicy(_SAC):
    """:class:`ASFPolicy` for SAC's actor."""

    head, per_action = "gates", True

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> sac.Actor:
        kwargs = network_kwargs(self, focus.layers, self.actor_kwargs, focus.actor_torso(self, features_extractor))
        return FocusedSACActor(**kwargs).to(self.device)


class SACActionQueryPolicy(_SAC):
    """:class:`ActionQueryPolicy` for SAC."""

    head = "queries"

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> sac.Actor:
        return FocusedSACActor(**network_kwargs(self, queries.layers, self.actor_kwargs, features_extractor)).to(self.device)

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> ContinuousCritic:
        return queries.critic(self, ContinuousCritic, features_extractor)


class _TQC(tqc.TQCPolicy):
    """SB3's arguments, in its order, then ours. ``None`` takes the default that suits the observation."""

    family: ClassVar[str] = "TQC"
    variant: ClassVar[str | None] = None
    head: ClassVar[Head] = None
    n_outputs: int
    precision: str
    arguments: dict[str, Any]

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule | None = None,
        net_arch: NetArch = None,
        activation_fn: type[nn.Module] | None = None,
        use_sde: bool = False,
        log_std_init: float = -3,
        use_expln: bool = False,
        clip_mean: float = 2.0,
        features_extractor_class: Extractor = None,
        features_extractor_kwargs: Kwargs = None,
        normalize_images: bool = True,
        optimizer_class: type[th.optim.Optimizer] = th.optim.Adam,
        optimizer_kwargs: Kwargs = None,
        n_quantiles: int = 25,
        n_critics: int = 2,
        share_features_extractor: bool = False,
        *,
        precision: str = "fp32",
        per_action: bool | None = None,
        gate_over: str | None = None,
        gate_activation: str | None = None,
        diversity_coef: float | None = None,
        tokens: Tokens = None,
        pointer: bool | str | None = None,
        width: int | None = None,
        n_heads: int | None = None,
        n_layers: int | None = None,
        ego_row: EgoRow = None,
        mask_key: MaskKey = None,
        channels_first: ChannelsFirst = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**prepare(self, locals()))
        finish(self)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return self.arguments | {"lr_schedule": self._dummy_schedule}


class TQCTunedPolicy(_TQC):
    """TQC's policy without gates. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class FocusedTQCActor(tqc.Actor):
    def __init__(self, *args: Any, focus: RowLayers, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _read_by_rows(self, focus)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"focus": self.latent_pi}

    def get_action_dist_params(self, obs: PyTorchObs) -> _Parameters:
        return _with_noise_from_mean_row(super().get_action_dist_params(obs))


class TQCASFPolicy(_TQC):
    """:class:`ASFPolicy` for TQC's actor."""

    head, per_action = "gates", True

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> tqc.Actor:
        kwargs = network_kwargs(self, focus.layers, self.actor_kwargs, focus.actor_torso(self, features_extractor))
        return FocusedTQCActor(**kwargs).to(self.device)


class TQCActionQueryPolicy(_TQC):
    """:class:`ActionQueryPolicy` for TQC."""

    head = "queries"

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> tqc.Actor:
        return FocusedTQCActor(**network_kwargs(self, queries.layers, self.actor_kwargs, features_extractor)).to(self.device)

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> tqc.Critic:
        return queries.critic(self, tqc.Critic, features_extractor)


class _TD3(td3.TD3Policy):
    """SB3's arguments, in its order, then ours. ``None`` takes the default that suits the observation."""

    family: ClassVar[str] = "TD3"
    variant: ClassVar[str | None] = None
    head: ClassVar[Head] = None
    n_outputs: int
    precision: str
    arguments: dict[str, Any]

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule | None = None,
        net_arch: NetArch = None,
        activation_fn: type[nn.Module] | None = None,
        features_extractor_class: Extractor = None,
        features_extractor_kwargs: Kwargs = None,
        normalize_images: bool = True,
        optimizer_class: type[th.optim.Optimizer] = th.optim.Adam,
        optimizer_kwargs: Kwargs = None,
        n_critics: int = 2,
        share_features_extractor: bool = False,
        *,
        precision: str = "fp32",
        per_action: bool | None = None,
        gate_over: str | None = None,
        gate_activation: str | None = None,
        diversity_coef: float | None = None,
        tokens: Tokens = None,
        pointer: bool | str | None = None,
        width: int | None = None,
        n_heads: int | None = None,
        n_layers: int | None = None,
        ego_row: EgoRow = None,
        mask_key: MaskKey = None,
        channels_first: ChannelsFirst = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**prepare(self, locals()))
        finish(self)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return self.arguments | {"lr_schedule": self._dummy_schedule}


class TD3TunedPolicy(_TD3):
    """TD3's policy without gates. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class FocusedTD3Actor(td3.Actor):
    def __init__(self, *args: Any, focus: RowLayers, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.mu = by_rows(self.mu, focus).insert(0, focus)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"focus": self.mu[0]}


class TD3ASFPolicy(_TD3):
    """:class:`ASFPolicy` for the actor of TD3 or DDPG."""

    head, per_action = "gates", True

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> td3.Actor:
        kwargs = network_kwargs(self, focus.layers, self.actor_kwargs, focus.actor_torso(self, features_extractor))
        return FocusedTD3Actor(**kwargs).to(self.device)


class TD3ActionQueryPolicy(_TD3):
    """:class:`ActionQueryPolicy` for TD3 and DDPG."""

    head = "queries"

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> td3.Actor:
        return FocusedTD3Actor(**network_kwargs(self, queries.layers, self.actor_kwargs, features_extractor)).to(self.device)

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> ContinuousCritic:
        return queries.critic(self, ContinuousCritic, features_extractor)
