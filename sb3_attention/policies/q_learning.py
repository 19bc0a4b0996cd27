"""The policies for DQN and QR-DQN. A row gives one action's Q-value, or its quantiles."""

from sb3_contrib.qrdqn.policies import QRDQNPolicy, QuantileNetwork
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork

from sb3_attention.nn import FocusLayers
from sb3_attention.policies.focus import FocusedNetwork, FocusPolicy, by_rows
from sb3_attention.policies.tuned import TunedPolicy


class DQNTunedPolicy(TunedPolicy, DQNPolicy):
    """DQN's policy on our torso. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""

    family = "DQN"


class QRDQNTunedPolicy(TunedPolicy, QRDQNPolicy):
    """QR-DQN's policy on our torso. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""

    family = "QRDQN"


class FocusedQNetwork(FocusedNetwork, QNetwork):
    def _install(self, focus: FocusLayers) -> None:
        self.q_net = by_rows(self.q_net).insert(0, focus)


class FocusedQuantileNetwork(FocusedNetwork, QuantileNetwork):
    def _install(self, focus: FocusLayers) -> None:
        self.quantile_net = by_rows(self.quantile_net).insert(0, focus)


class DQNASFPolicy(FocusPolicy, DQNPolicy):
    """:class:`ASFPolicy` for DQN."""

    family = "DQN"

    def make_q_net(self) -> QNetwork:
        return self._make_network(FocusedQNetwork, self.net_args)


class QRDQNASFPolicy(FocusPolicy, QRDQNPolicy):
    """:class:`ASFPolicy` for QR-DQN."""

    family = "QRDQN"

    def make_quantile_net(self) -> QuantileNetwork:
        return self._make_network(FocusedQuantileNetwork, self.net_args)
