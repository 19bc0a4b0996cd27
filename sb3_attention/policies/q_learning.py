"""The policies for DQN and QR-DQN. A row gives one action's Q-value, or its quantiles."""

from typing import Any, ClassVar

import torch as th
from gymnasium import spaces
from sb3_contrib.qrdqn.policies import QRDQNPolicy, QuantileNetwork
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from sb3_attention.policies.building import Extractor, Head, Kwargs, NetArch, finish, prepare
from sb3_attention.policies.heads import gates as focus
from sb3_attention.policies.heads import queries
from sb3_attention.policies.rows import RowLayers, by_rows, network_kwargs
from sb3_attention.policies.torsos.axes import ChannelsFirst
from sb3_attention.policies.torsos.tokens import EgoRow, MaskKey, Tokens


class _DQN(DQNPolicy):
    """SB3's arguments, in its order, then ours. ``None`` takes the default that suits the observation."""

    family: ClassVar[str] = "DQN"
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


class DQNTunedPolicy(_DQN):
    """DQN's policy without gates. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class FocusedQNetwork(QNetwork):
    def __init__(self, *args: Any, focus: RowLayers, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.q_net = by_rows(self.q_net, focus).insert(0, focus)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"focus": self.q_net[0]}


class DQNASFPolicy(_DQN):
    """:class:`ASFPolicy` for DQN."""

    head, per_action = "gates", True

    def make_q_net(self) -> QNetwork:
        return FocusedQNetwork(**network_kwargs(self, focus.layers, self.net_args)).to(self.device)


class DQNActionQueryPolicy(_DQN):
    """:class:`ActionQueryPolicy` for DQN."""

    head = "queries"

    def make_q_net(self) -> QNetwork:
        return FocusedQNetwork(**network_kwargs(self, queries.layers, self.net_args)).to(self.device)


class _QRDQN(QRDQNPolicy):
    """SB3's arguments, in its order, then ours. ``None`` takes the default that suits the observation."""

    family: ClassVar[str] = "QRDQN"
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
        n_quantiles: int = 200,
        net_arch: NetArch = None,
        activation_fn: type[nn.Module] | None = None,
        features_extractor_class: Extractor = None,
        features_extractor_kwargs: Kwargs = None,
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


class QRDQNTunedPolicy(_QRDQN):
    """QR-DQN's policy without gates. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class FocusedQuantileNetwork(QuantileNetwork):
    def __init__(self, *args: Any, focus: RowLayers, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.quantile_net = by_rows(self.quantile_net, focus).insert(0, focus)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"focus": self.quantile_net[0]}


class QRDQNASFPolicy(_QRDQN):
    """:class:`ASFPolicy` for QR-DQN."""

    head, per_action = "gates", True

    def make_quantile_net(self) -> QuantileNetwork:
        return FocusedQuantileNetwork(**network_kwargs(self, focus.layers, self.net_args)).to(self.device)


class QRDQNActionQueryPolicy(_QRDQN):
    """:class:`ActionQueryPolicy` for QR-DQN."""

    head = "queries"

    def make_quantile_net(self) -> QuantileNetwork:
        return FocusedQuantileNetwork(**network_kwargs(self, queries.layers, self.net_args)).to(self.device)
