"""The policies for PPO, A2C and TRPO. Each takes every argument of SB3's ``ActorCriticPolicy``."""

from typing import Any

import torch as th
from stable_baselines3.common.distributions import StateDependentNoiseDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor
from stable_baselines3.common.type_aliases import Schedule

from sb3_attention.nn import RowLinear
from sb3_attention.nn.diversity import AddLoss, diversity_loss
from sb3_attention.policies.focus import FocusPolicy
from sb3_attention.policies.tuned import RawPixels, TunedPolicy


class BaselinePolicy(TunedPolicy, ActorCriticPolicy, RawPixels):  # type: ignore[misc]
    """No attention: the function of SB3's default policy for the observation, on the tuned torso."""


class SANPolicy(BaselinePolicy):
    """Self-attention after conv1, added to the map."""

    variant = "san"


class SSANPolicy(BaselinePolicy):
    """Self-attention after conv1, doubled and added to the map."""

    variant = "ssan"


class SADNPolicy(BaselinePolicy):
    """Self-attention after conv1 and conv2, added to each map."""

    variant = "sadn"


class SSADNPolicy(BaselinePolicy):
    """Self-attention after conv1 and conv2, doubled and added to each map."""

    variant = "ssadn"


class PSANPolicy(BaselinePolicy):
    """Self-attention after conv1, in place of the map."""

    variant = "psan"


class PSADNPolicy(BaselinePolicy):
    """Self-attention after conv1 and conv2, in place of each map."""

    variant = "psadn"


class ActorCriticFocus(FocusPolicy):
    """ASF in a policy that has ``mlp_extractor`` and ``action_net``. The actor's latent is [B, rows, H]."""

    mlp_extractor: Any
    action_net: Any
    action_dist: Any
    log_std: th.Tensor
    net_arch: Any
    activation_fn: Any
    features_dim: int
    ortho_init: bool

    def _build_mlp_extractor(self) -> None:
        arch = self.net_arch if isinstance(self.net_arch, dict) else {"pi": self.net_arch, "vf": self.net_arch}
        n_features = getattr(self, "lstm_output_dim", self.features_dim)
        focus = self._make_focus(self.features_extractor, n_features, arch.get("pi", []), self.activation_fn)
        self.mlp_extractor = MlpExtractor(n_features, {"vf": arch.get("vf", [])}, self.activation_fn, self.device)
        self.mlp_extractor.policy_net, self.mlp_extractor.latent_dim_pi = focus, focus.latent_dim

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)  # type: ignore[misc]
        # Neither step makes a parameter, so SB3's optimiser holds them all.
        self.action_net = RowLinear.sharing(self.action_net)
        if self.ortho_init:
            self.mlp_extractor.policy_net.init_orthogonal()

    def evaluate_actions(self, *args: Any, **kwargs: Any) -> Any:
        evaluate = super().evaluate_actions  # type: ignore[misc]
        if not (self.diversity_coef and th.is_grad_enabled()):
            return evaluate(*args, **kwargs)
        gates: list[th.Tensor] = []
        with self.mlp_extractor.policy_net.gate.register_forward_hook(lambda _gate, _inputs, output: gates.append(output)):
            values, log_prob, entropy = evaluate(*args, **kwargs)
        # The algorithm's loss is built from log_prob, so this adds the term without changing the algorithm.
        return values, AddLoss.apply(log_prob, self.diversity_coef * diversity_loss(gates[0].float())), entropy

    def _get_action_dist_from_latent(self, latent_pi: th.Tensor) -> Any:
        if isinstance(self.action_dist, StateDependentNoiseDistribution):
            return self.action_dist.proba_distribution(self.action_net(latent_pi), self.log_std, latent_pi.mean(dim=1))
        return super()._get_action_dist_from_latent(latent_pi)  # type: ignore[misc]


class ASFPolicy(ActorCriticFocus, ActorCriticPolicy, RawPixels):  # type: ignore[misc]
    """
    Action-Specific Focuses (Wang et al. 2020), for vector, image or Dict observations.

    ``net_arch`` and ``activation_fn`` describe the hidden layers after the gate, and the critic's.

    :param per_action: ``False`` gives State Attention.
    :param gate_over: ``"positions"`` of conv3's map (the default for an image) or ``"features"``.
    :param gate_activation: ``"sigmoid"`` (the default if there is an image) or ``"softmax"``.
    :param diversity_coef: The weight of the authors' loss term that keeps gates apart. Their code uses 0.1.
    :param precision: ``"bf16"`` runs updates under autocast.
    """


class StateAttentionPolicy(ASFPolicy):
    """The ASF paper's control: one gate for all actions."""

    per_action = False


class SANASFPolicy(ASFPolicy):
    """Both papers at once: ASF over the map of SAN's torso."""

    variant = "san"
