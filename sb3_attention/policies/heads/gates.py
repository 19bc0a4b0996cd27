"""Action-Specific Focuses and State Attention: a gate on the features before the actor's hidden layers."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch as th
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn import FocusLayers
from sb3_attention.nn.diversity import AddLoss, diversity_loss
from sb3_attention.policies.families.off_policy import DQNFamily, QRDQNFamily, SACFamily, TD3Family, TQCFamily
from sb3_attention.policies.families.on_policy import ActorCriticFamily, MaskableFamily, RecurrentFamily
from sb3_attention.policies.heads.base import RowHead
from sb3_attention.policies.migrations import is_loading
from sb3_attention.policies.spaces import image_keys, is_image
from sb3_attention.policies.torsos.choice import choose_torso, has_our_cnn, is_normalized
from sb3_attention.policies.torsos.cnn import GridCNN
from sb3_attention.registry import GateOptions, Option, option, options_of

#: 1 GB in float32, and four times that under Adam. Frames of 256x256 need a third of it.
MAX_GATE_WEIGHTS = 250_000_000


@dataclass(frozen=True)
class Gates(GateOptions, RowHead):
    """The actor reads the features, and for each action a gated copy of them."""

    @property
    def name(self) -> str:
        return "asf" if self.per_action else "state-attention"

    @classmethod
    def options(cls, family: Any) -> tuple[Option, ...]:
        return options_of(cls, without="" if family.is_on_policy and cls.per_action else "diversity_coef")

    def configure(self, policy: Any, kwargs: dict[str, Any]) -> "Gates":
        is_default_torso = kwargs.get("features_extractor_class", GridCNN) is GridCNN
        choose_torso(kwargs, policy.variant)
        space, normalized, critic_arch = kwargs["observation_space"], is_normalized(kwargs), list(policy.cnn_net_arch)
        # An off-policy critic keeps the torso's last layer, so it cannot share a torso that ends at the map.
        has_map = has_our_cnn(kwargs) and not (policy.is_recurrent or (critic_arch and kwargs.get("share_features_extractor")))
        has_image = has_map or is_image(space, normalized) or image_keys(space, normalized)
        gate_over = self.gate_over or ("positions" if has_map and is_default_torso else "features")
        if self.diversity_coef and not self.per_action:
            raise InputError("diversity_coef keeps the actions' gates apart, and State Attention has only one. Use 'asf'.")
        if gate_over not in ("positions", "features"):
            raise InputError(f"gate_over must be 'positions' or 'features', not {gate_over!r}.")
        if gate_over == "positions" and not has_map:
            raise InputError(
                "gate_over='positions' needs one image under this package's torso, with no LSTM after it and no "
                "off-policy critic sharing it. Use gate_over='features'."
            )
        if gate_over == "positions":
            _move_last_layer_behind_gate(kwargs, critic_arch)
        elif critic_arch and has_our_cnn(kwargs):
            kwargs.setdefault("net_arch", critic_arch)
        activation = self.gate_activation or ("sigmoid" if has_image else "softmax")
        return replace(self, gate_over=gate_over, gate_activation=activation, diversity_coef=float(self.diversity_coef or 0))

    def actor(self, policy: Any, torso: Any, n_features: int, net_arch: list[int]) -> FocusLayers:
        shape = [n_features]
        if self.gate_over == "positions":
            channels, height, width = torso.map_shape
            shape = [height * width, channels]
        if not is_loading():
            _check_size(shape, self.per_action)
        return FocusLayers(shape, policy.n_outputs, net_arch, policy.activation_fn, str(self.gate_activation), self.per_action)

    def actor_torso(self, policy: Any) -> BaseFeaturesExtractor | None:
        if self.gate_over != "positions":
            return None
        ending_at_the_map = policy.features_extractor_kwargs | {"features_dim": None}
        return policy.features_extractor_class(policy.observation_space, **ending_at_the_map)

    def evaluate(self, policy: Any, evaluate_actions: Callable[[], Any]) -> Any:
        """The algorithm builds its loss from the log-probabilities, so they carry the diversity term into it."""
        if not (self.diversity_coef and th.is_grad_enabled()):
            return evaluate_actions()
        gates: list[th.Tensor] = []
        with policy.mlp_extractor.policy_net.gate.attend.watch(lambda weights, _mask: gates.append(weights)):
            values, log_prob, entropy = evaluate_actions()
        return values, AddLoss.apply(log_prob, self.diversity_coef * diversity_loss(gates[0].float())), entropy


@dataclass(frozen=True)
class OneGate(Gates):
    """All actions read one gated copy."""

    per_action: bool = option(False, "``True`` gives ASF, with a gate for each action.")


def _move_last_layer_behind_gate(kwargs: dict[str, Any], critic_arch: list[int]) -> None:
    torso_kwargs = kwargs["features_extractor_kwargs"]
    width = torso_kwargs.get("features_dim")
    if critic_arch:
        # The actor gets a torso of its own, in `actor_torso`.
        kwargs.setdefault("net_arch", {"pi": [width or 512], "qf": critic_arch})
        return
    if width and "net_arch" in kwargs:
        warnings.warn("features_dim is not used: gating positions, the torso ends at its map.", stacklevel=2)
    torso_kwargs["features_dim"] = None
    kwargs.setdefault("net_arch", [width or 512])
    kwargs.setdefault("activation_fn", nn.ReLU)


def _check_size(shape: list[int], per_action: bool) -> None:
    """A gate has a weight from every feature to every place that it gates. Over a map, it reads an action's embedding too."""
    over_map = len(shape) == 2
    weights = math.prod(shape) * shape[0] * (2 if over_map and per_action else 1)
    if weights > MAX_GATE_WEIGHTS:
        remedy = (
            "Shrink the image, as ResizeObservation does, or pass gate_over='features'."
            if over_map
            else "Give an image three axes, so that it gets convolutions, or name an extractor that leaves fewer features."
        )
        raise InputError(
            f"A gate over {shape[0]:,} {'positions' if over_map else 'features'} would take {4 * weights / 1e9:.1f} GB, "
            f"and the limit is {4 * MAX_GATE_WEIGHTS / 1e9:.0f} GB. {remedy}"
        )


class ASFPolicy(ActorCriticFamily, head=Gates):
    """
    Action-Specific Focuses (Wang et al. 2020), for vector, image or Dict observations.

    ``net_arch`` and ``activation_fn`` describe the hidden layers after the gate, and the critic's.
    """


class StateAttentionPolicy(ASFPolicy, head=OneGate):
    """The ASF paper's control: one gate for all actions."""


class SANASFPolicy(ASFPolicy, head=Gates, variant="san"):
    """Both papers at once: ASF over the map of SAN's torso."""


class MaskableASFPolicy(MaskableFamily, head=Gates):
    """:class:`ASFPolicy` for MaskablePPO."""


class RecurrentASFPolicy(RecurrentFamily, head=Gates):
    """:class:`ASFPolicy` for RecurrentPPO. It gates the LSTM's output."""


class DQNASFPolicy(DQNFamily, head=Gates):
    """:class:`ASFPolicy` for DQN."""


class QRDQNASFPolicy(QRDQNFamily, head=Gates):
    """:class:`ASFPolicy` for QR-DQN."""


class SACASFPolicy(SACFamily, head=Gates):
    """:class:`ASFPolicy` for SAC. Only the actor has gates."""


class TQCASFPolicy(TQCFamily, head=Gates):
    """:class:`ASFPolicy` for TQC. Only the actor has gates."""


class TD3ASFPolicy(TD3Family, head=Gates):
    """:class:`ASFPolicy` for TD3 and DDPG. Only the actor has gates."""
