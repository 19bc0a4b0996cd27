"""The steps that the plain, maskable and recurrent actor-critic policies have in common."""

from collections.abc import Callable
from typing import Any

import torch as th
from stable_baselines3.common.distributions import Distribution, StateDependentNoiseDistribution
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.torch_layers import MlpExtractor
from stable_baselines3.common.type_aliases import PyTorchObs

from sb3_attention.nn import RowLinear
from sb3_attention.nn.diversity import AddLoss, diversity_loss
from sb3_attention.nn.products import linear_layer
from sb3_attention.nn.watching import is_watched
from sb3_attention.policies.heads import gates as focus
from sb3_attention.policies.torsos.cnn import TunedCNN
from sb3_attention.policies.torsos.tokens import TokenAttention, TokenTorso


def _reads_pixels(policy: Any, obs: PyTorchObs, extractor: Any) -> bool:
    """Whether the torso may have ``uint8`` pixels as they are. A hook or another ``forward`` expects SB3's floats."""
    is_bytes = isinstance(obs, th.Tensor) and obs.dtype == th.uint8
    return is_bytes and policy.normalize_images and _scales_pixels(extractor)


def _scales_pixels(extractor: Any) -> bool:
    if is_watched(extractor) or "forward" in vars(extractor):
        return False
    if type(extractor) in (TokenTorso, TokenAttention):
        return extractor.whole is not None and _scales_pixels(extractor.whole)
    return type(extractor).forward is TunedCNN.forward and extractor.takes_pixels


def features_of(policy: Any, obs: PyTorchObs, extractor: Any) -> th.Tensor:
    """One extractor's alone. The policy's own method runs both when they are not shared."""
    return extractor(obs) if _reads_pixels(policy, obs, extractor) else BaseModel.extract_features(policy, obs, extractor)


def features(policy: Any, obs: PyTorchObs, extractor: Any, sb3_features: Callable[..., Any]) -> Any:
    """``extract_features``, without SB3's float copy of the batch wherever our torso can do without."""
    actors, critics = policy.pi_features_extractor, policy.vf_features_extractor
    if extractor is not None or not (_reads_pixels(policy, obs, actors) and _reads_pixels(policy, obs, critics)):
        return sb3_features(obs, extractor)
    return actors(obs) if policy.share_features_extractor else (actors(obs), critics(obs))


def gated_hidden_layers(policy: Any, n_features: int) -> MlpExtractor:
    """A critic of SB3's shape, beside an actor whose latent is [B, rows, H]."""
    arch = policy.net_arch if isinstance(policy.net_arch, dict) else {"pi": policy.net_arch, "vf": policy.net_arch}
    actor = focus.layers(policy, policy.features_extractor, {"features_dim": n_features, "net_arch": arch.get("pi", [])})
    hidden: Any = MlpExtractor(n_features, [], policy.activation_fn, policy.device)
    hidden.policy_net, hidden.latent_dim_pi = actor, actor.latent_dim
    for width in arch.get("vf", []):
        hidden.value_net.extend([linear_layer(hidden.latent_dim_vf, width), policy.activation_fn()])
        hidden.latent_dim_vf = width
    return hidden


def read_by_rows(policy: Any) -> None:
    """After SB3's ``_build``. Neither step makes a parameter, so SB3's optimiser holds them all."""
    policy.action_net = RowLinear.sharing(policy.action_net)
    if policy.ortho_init:
        policy.mlp_extractor.policy_net.init_orthogonal()


def distribution(policy: Any, rows: th.Tensor, sb3_distribution: Callable[[th.Tensor], Distribution]) -> Distribution:
    """gSDE's noise reads the mean of the rows."""
    if isinstance(policy.action_dist, StateDependentNoiseDistribution):
        return policy.action_dist.proba_distribution(policy.action_net(rows), policy.log_std, rows.mean(dim=1))
    return sb3_distribution(rows)


def with_diversity(policy: Any, evaluate: Callable[..., Any], *args: Any) -> Any:
    """``evaluate(*args)``. The algorithm's loss is built from its log-probabilities, so they carry the term into it."""
    if not (policy.diversity_coef and th.is_grad_enabled()):
        return evaluate(*args)
    gates: list[th.Tensor] = []
    with policy.mlp_extractor.policy_net.gate.attend.watch(lambda weights, _mask: gates.append(weights)):
        values, log_prob, entropy = evaluate(*args)
    return values, AddLoss.apply(log_prob, policy.diversity_coef * diversity_loss(gates[0].float())), entropy
