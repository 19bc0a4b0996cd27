"""The policies for sb3-contrib's MaskablePPO and RecurrentPPO."""

from typing import Any, ClassVar

import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import nn

from sb3_attention.policies import on_policy
from sb3_attention.policies.building import Extractor, Head, Kwargs, NetArch, finish, prepare
from sb3_attention.policies.heads import queries
from sb3_attention.policies.torsos.axes import ChannelsFirst
from sb3_attention.policies.torsos.tokens import EgoRow, MaskKey, Tokens


class _Maskable(MaskableActorCriticPolicy):
    """SB3's arguments, in its order, then ours. ``None`` takes the default that suits the observation."""

    family: ClassVar[str] = "Maskable"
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
        ortho_init: bool = True,
        features_extractor_class: Extractor = None,
        features_extractor_kwargs: Kwargs = None,
        share_features_extractor: bool = True,
        normalize_images: bool = True,
        optimizer_class: type[th.optim.Optimizer] = th.optim.Adam,
        optimizer_kwargs: Kwargs = None,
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

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        return on_policy.features(self, obs, features_extractor, super().extract_features)


class MaskableTunedPolicy(_Maskable):
    """MaskablePPO's policy without gates. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class MaskableASFPolicy(_Maskable):
    """:class:`ASFPolicy` for MaskablePPO."""

    head, per_action = "gates", True

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = on_policy.gated_hidden_layers(self, self.features_dim)

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        on_policy.read_by_rows(self)

    def evaluate_actions(self, obs: th.Tensor, actions: th.Tensor, action_masks: th.Tensor | None = None) -> Any:
        return on_policy.with_diversity(self, super().evaluate_actions, obs, actions, action_masks)


class MaskableActionQueryPolicy(_Maskable):
    """:class:`ActionQueryPolicy` for MaskablePPO."""

    head = "queries"

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = queries.hidden_layers(self)

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        queries.replace_output(self, lr_schedule)


class _Recurrent(RecurrentActorCriticPolicy):
    """SB3's arguments, in its order, then ours. ``None`` takes the default that suits the observation."""

    family: ClassVar[str] = "Recurrent"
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
        ortho_init: bool = True,
        use_sde: bool = False,
        log_std_init: float = 0.0,
        full_std: bool = True,
        use_expln: bool = False,
        squash_output: bool = False,
        features_extractor_class: Extractor = None,
        features_extractor_kwargs: Kwargs = None,
        share_features_extractor: bool = True,
        normalize_images: bool = True,
        optimizer_class: type[th.optim.Optimizer] = th.optim.Adam,
        optimizer_kwargs: Kwargs = None,
        lstm_hidden_size: int = 256,
        n_lstm_layers: int = 1,
        shared_lstm: bool = False,
        enable_critic_lstm: bool = True,
        lstm_kwargs: Kwargs = None,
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

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        return on_policy.features(self, obs, features_extractor, super().extract_features)

    def evaluate_actions(self, obs: Any, actions: th.Tensor, lstm_states: Any = None, episode_starts: Any = None) -> Any:
        # RecurrentPPO's buffer hands MultiBinary actions over as int8, which torch's Bernoulli refuses.
        actions = actions.float() if isinstance(self.action_space, spaces.MultiBinary) else actions
        return super().evaluate_actions(obs, actions, lstm_states, episode_starts)


class RecurrentTunedPolicy(_Recurrent):
    """RecurrentPPO's policy without gates. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class RecurrentASFPolicy(_Recurrent):
    """:class:`ASFPolicy` for RecurrentPPO. It gates the LSTM's output."""

    head, per_action = "gates", True

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = on_policy.gated_hidden_layers(self, self.lstm_output_dim)

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        on_policy.read_by_rows(self)

    def _get_action_dist_from_latent(self, latent_pi: th.Tensor) -> Distribution:
        return on_policy.distribution(self, latent_pi, super()._get_action_dist_from_latent)

    def evaluate_actions(self, obs: Any, actions: th.Tensor, lstm_states: Any = None, episode_starts: Any = None) -> Any:
        return on_policy.with_diversity(self, super().evaluate_actions, obs, actions, lstm_states, episode_starts)


class RecurrentActionQueryPolicy(_Recurrent):
    """RecurrentPPO's policy behind :class:`TokenAttention`. It takes :class:`ActionQueryPolicy`'s options but ``pointer``."""

    head = "queries"
