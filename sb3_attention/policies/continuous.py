"""The policies for SAC, TQC, TD3 and DDPG. ASF changes the actor alone, in which a row is a dimension of the action."""

from typing import Any, ClassVar

import torch as th
from sb3_contrib.tqc import policies as tqc
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3

from sb3_attention.nn import FocusLayers
from sb3_attention.policies.focus import FocusedNetwork, FocusPolicy, by_rows
from sb3_attention.policies.tuned import TunedPolicy

_CNN_NET_ARCH = (256, 256)


class SACTunedPolicy(TunedPolicy, sac.SACPolicy):
    """SAC's policy on our torso. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""

    family, cnn_net_arch = "SAC", _CNN_NET_ARCH


class TQCTunedPolicy(TunedPolicy, tqc.TQCPolicy):
    """TQC's policy on our torso. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""

    family, cnn_net_arch = "TQC", _CNN_NET_ARCH


class TD3TunedPolicy(TunedPolicy, td3.TD3Policy):
    """TD3's policy on our torso. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""

    family, cnn_net_arch = "TD3", _CNN_NET_ARCH


class _GaussianActor(FocusedNetwork):
    mu: Any
    log_std: Any

    def _install(self, focus: FocusLayers) -> None:
        self.latent_pi: Any = focus
        # With gSDE, log_std is a bare parameter.
        self.mu, self.log_std = by_rows(self.mu), by_rows(self.log_std)

    def get_action_dist_params(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor, dict[str, th.Tensor]]:
        mean, log_std, noise_inputs = super().get_action_dist_params(obs)  # type: ignore[misc]
        return mean, log_std, {name: rows.mean(dim=1) for name, rows in noise_inputs.items()}


class FocusedSACActor(_GaussianActor, sac.Actor):
    pass


class FocusedTQCActor(_GaussianActor, tqc.Actor):
    pass


class FocusedTD3Actor(FocusedNetwork, td3.Actor):
    def _install(self, focus: FocusLayers) -> None:
        self.mu = by_rows(self.mu).insert(0, focus)


class _ActorFocus(FocusPolicy):
    actor_class: ClassVar[type[FocusedNetwork]]
    actor_kwargs: dict[str, Any]
    cnn_net_arch = _CNN_NET_ARCH

    def _can_gate_positions(self, kwargs: dict[str, Any]) -> bool:
        # The critics keep the torso's last layer, so they cannot share one that ends at the map.
        return not kwargs.get("share_features_extractor")

    def _end_torso_at_map(self, kwargs: dict[str, Any]) -> None:
        if kwargs.get("net_arch") is None:
            kwargs["net_arch"] = {
                "pi": [kwargs["features_extractor_kwargs"].get("features_dim", 512)],
                "qf": list(_CNN_NET_ARCH),
            }

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        if features_extractor is None and self.gate_over == "positions":
            torso_kwargs: dict[str, Any] = {**self.features_extractor_kwargs, "features_dim": None}
            features_extractor = self.features_extractor_class(self.observation_space, **torso_kwargs)
        return self._make_network(self.actor_class, self.actor_kwargs, features_extractor)


class SACASFPolicy(_ActorFocus, sac.SACPolicy):
    """:class:`ASFPolicy` for SAC's actor."""

    family, actor_class = "SAC", FocusedSACActor


class TQCASFPolicy(_ActorFocus, tqc.TQCPolicy):
    """:class:`ASFPolicy` for TQC's actor."""

    family, actor_class = "TQC", FocusedTQCActor


class TD3ASFPolicy(_ActorFocus, td3.TD3Policy):
    """:class:`ASFPolicy` for the actor of TD3 or DDPG."""

    family, actor_class = "TD3", FocusedTD3Actor
