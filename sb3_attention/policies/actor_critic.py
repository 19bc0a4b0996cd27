"""The policies for PPO, A2C and TRPO. Each takes every argument of SB3's ``ActorCriticPolicy``."""

from typing import Any, ClassVar

import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import nn

from sb3_attention.policies import on_policy
from sb3_attention.policies.building import Extractor, Head, Kwargs, NetArch, finish, prepare
from sb3_attention.policies.gpu.graphs import Graphs
from sb3_attention.policies.heads import queries
from sb3_attention.policies.torsos.axes import ChannelsFirst
from sb3_attention.policies.torsos.tokens import EgoRow, MaskKey, Tokens


class _ActorCritic(ActorCriticPolicy):
    """
    SB3's arguments, in its order, then ours. ``None`` takes the default that suits the observation.

    :param channels_first: Whether the environment's image or grid has its channels first. Most shapes settle that.
    :param precision: ``"bf16"`` runs updates under autocast.
    :param cuda_graphs: On a GPU, under PPO or A2C, replay the acting step and the update's passes as CUDA graphs.
    """

    family: ClassVar[str] = ""
    variant: ClassVar[str | None] = None
    head: ClassVar[Head] = None
    n_outputs: int
    precision: str
    arguments: dict[str, Any]
    # For a policy that an earlier release pickled whole.
    graphs: Graphs | None = None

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
        cuda_graphs: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**prepare(self, locals()))
        finish(self)
        self.graphs = Graphs() if cuda_graphs else None

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> Any:
        replayed = self.graphs and not deterministic and self.graphs.act(self, obs)
        return replayed or self.act_eagerly(obs, deterministic)

    def act_eagerly(self, obs: Any, deterministic: bool = False) -> Any:
        return super().forward(obs, deterministic)

    def evaluate_actions(self, obs: PyTorchObs, actions: th.Tensor) -> Any:
        return (self.graphs and self.graphs.evaluate(self, obs, actions)) or self.evaluate_eagerly(obs, actions)

    def evaluate_eagerly(self, obs: PyTorchObs, actions: th.Tensor) -> Any:
        return super().evaluate_actions(obs, actions)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return self.arguments | {"lr_schedule": self._dummy_schedule}

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        return on_policy.features(self, obs, features_extractor, super().extract_features)

    def get_distribution(self, obs: PyTorchObs) -> Distribution:
        features = on_policy.features_of(self, obs, self.pi_features_extractor)
        return self._get_action_dist_from_latent(self.mlp_extractor.forward_actor(features))

    def predict_values(self, obs: PyTorchObs) -> th.Tensor:
        return self.value_net(self.mlp_extractor.forward_critic(on_policy.features_of(self, obs, self.vf_features_extractor)))


class BaselinePolicy(_ActorCritic):
    """No attention: the function of SB3's default policy for the observation, on faster code."""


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


class ASFPolicy(_ActorCritic):
    """
    Action-Specific Focuses (Wang et al. 2020), for vector, image or Dict observations.

    ``net_arch`` and ``activation_fn`` describe the hidden layers after the gate, and the critic's.

    :param per_action: ``False`` gives State Attention.
    :param gate_over: ``"positions"`` of conv3's map (the default for an image) or ``"features"``.
    :param gate_activation: ``"sigmoid"`` (the default if there is an image) or ``"softmax"``.
    :param diversity_coef: The weight of the authors' loss term that keeps gates apart. Their code uses 0.1.
    :param channels_first: Whether the environment's image or grid has its channels first. Most shapes settle that.
    :param precision: ``"bf16"`` runs updates under autocast.
    :param cuda_graphs: On a GPU, under PPO or A2C, replay the acting step and the update's passes as CUDA graphs.
    """

    head, per_action = "gates", True

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = on_policy.gated_hidden_layers(self, self.features_dim)

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        on_policy.read_by_rows(self)

    def _get_action_dist_from_latent(self, latent_pi: th.Tensor) -> Distribution:
        return on_policy.distribution(self, latent_pi, super()._get_action_dist_from_latent)

    def evaluate_eagerly(self, obs: PyTorchObs, actions: th.Tensor) -> Any:
        return on_policy.with_diversity(self, super().evaluate_eagerly, obs, actions)


class StateAttentionPolicy(ASFPolicy):
    """The ASF paper's control: one gate for all actions."""

    per_action = False


class SANASFPolicy(ASFPolicy):
    """Both papers at once: ASF over the map of SAN's torso."""

    variant = "san"


class ActionQueryPolicy(_ActorCritic):
    """
    Each action attends to the observation's tokens with a query of its own, and is scored from what that gathers.

    ``net_arch`` and ``activation_fn`` describe the hidden layers after the attention, and the critic's.

    :param tokens: ``"entities"``: the rows of a set, where zeros are padding. ``"rows"``: rows whose order counts,
        the default for two axes. ``"features"``: single inputs, the default for one axis. ``"positions"``: those
        of a convolutional map, the default for three. For a Dict, one of these or one for each key.
    :param pointer: Whether action i chooses row i, and is scored from it. In a Dict of several tables, the key.
    :param width: The numbers in a token and in a query. The default is 64.
    :param n_heads: How many sets of weights each query has. The default is 4.
    :param n_layers: Layers of self-attention among the tokens, before the queries. The default is 0.
    :param ego_row: The index of the agent's own row, which then asks the question in place of the tokens' mean.
    :param mask_key: The key of a Dict that holds a number for each row, which is zero for padding.
    :param channels_first: Whether the environment's image or grid has its channels first. Most shapes settle that.
    :param precision: ``"bf16"`` runs updates under autocast.
    """

    head = "queries"

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = queries.hidden_layers(self)

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        queries.replace_output(self, lr_schedule)

    def _get_action_dist_from_latent(self, latent_pi: th.Tensor) -> Distribution:
        return on_policy.distribution(self, latent_pi, super()._get_action_dist_from_latent)
