"""The families of PPO, A2C and TRPO, of MaskablePPO, and of RecurrentPPO."""

import functools
from typing import Any

import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.distributions import StateDependentNoiseDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule

from sb3_attention.policies.families.base import AttentionPolicy
from sb3_attention.policies.gpu.graphs import Graphs
from sb3_attention.policies.heads.base import RowHead
from sb3_attention.policies.torsos.pixels import features_of
from sb3_attention.registry import CommonOptions, Option, options_of


class _OnPolicy(AttentionPolicy):
    """SB3's three classes have these methods in common, though no base class that has them."""

    is_on_policy = True

    def _build_mlp_extractor(self: Any) -> None:
        if not isinstance(self.attention_head, RowHead):
            return super()._build_mlp_extractor()  # type: ignore[misc]
        arch = self.net_arch if isinstance(self.net_arch, dict) else {"pi": self.net_arch, "vf": self.net_arch}
        n_features = self.lstm_output_dim if self.is_recurrent else self.features_dim
        self.mlp_extractor = self.attention_head.actor_and_critic(self, n_features, arch.get("pi", []), arch.get("vf", []))

    def _build(self: Any, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)  # type: ignore[misc]
        if isinstance(self.attention_head, RowHead):
            layers = self.mlp_extractor.policy_net
            self.action_net = layers.output_layer(self.action_net)
            if self.ortho_init:
                layers.init_orthogonal()
            # A head may drop SB3's output layer.
            self.rebuild_optimizer(lr_schedule)

    def rebuild_optimizer(self: Any, lr_schedule: Schedule) -> None:
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)

    def extract_features(self: Any, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        if features_extractor is not None:
            return super().extract_features(obs, features_extractor)
        actors = features_of(self, obs, self.pi_features_extractor)
        return actors if self.share_features_extractor else (actors, features_of(self, obs, self.vf_features_extractor))

    def _get_action_dist_from_latent(self: Any, latent_pi: th.Tensor) -> Any:
        if latent_pi.ndim == 3 and isinstance(self.action_dist, StateDependentNoiseDistribution):
            # gSDE's noise reads the mean of the rows.
            return self.action_dist.proba_distribution(self.action_net(latent_pi), self.log_std, latent_pi.mean(dim=1))
        return super()._get_action_dist_from_latent(latent_pi)  # type: ignore[misc]

    def evaluate_actions(self, obs: Any, actions: th.Tensor, *args: Any, **kwargs: Any) -> Any:
        evaluate = super().evaluate_actions  # type: ignore[misc]
        return self.attention_head.evaluate(self, functools.partial(evaluate, obs, actions, *args, **kwargs))


class ActorCriticFamily(_OnPolicy, ActorCriticPolicy):
    """For PPO, A2C and TRPO."""

    sb3_class = ActorCriticPolicy
    cuda_graphs: bool
    # For a policy that an earlier release pickled whole.
    graphs: Graphs | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.graphs = Graphs() if self.cuda_graphs else None

    @classmethod
    def common_options(cls) -> tuple[Option, ...]:
        return options_of(CommonOptions)

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> Any:
        replayed = self.graphs and not deterministic and self.graphs.act(self, obs)
        return replayed or self.act_eagerly(obs, deterministic)

    def act_eagerly(self, obs: Any, deterministic: bool = False) -> Any:
        return super().forward(obs, deterministic)

    def evaluate_actions(self, obs: PyTorchObs, actions: th.Tensor) -> Any:
        return (self.graphs and self.graphs.evaluate(self, obs, actions)) or self.evaluate_eagerly(obs, actions)

    def evaluate_eagerly(self, obs: PyTorchObs, actions: th.Tensor) -> Any:
        return super().evaluate_actions(obs, actions)

    def get_distribution(self, obs: PyTorchObs) -> Any:
        features = features_of(self, obs, self.pi_features_extractor)
        return self._get_action_dist_from_latent(self.mlp_extractor.forward_actor(features))

    def predict_values(self, obs: PyTorchObs) -> th.Tensor:
        return self.value_net(self.mlp_extractor.forward_critic(features_of(self, obs, self.vf_features_extractor)))


class MaskableFamily(_OnPolicy, MaskableActorCriticPolicy):
    """For MaskablePPO."""

    sb3_class = MaskableActorCriticPolicy

    def count_outputs(self, action_space: Any) -> int:
        # So that either value can be masked, each bit has two logits.
        return super().count_outputs(action_space) * (2 if isinstance(action_space, spaces.MultiBinary) else 1)


class RecurrentFamily(_OnPolicy, RecurrentActorCriticPolicy):
    """For RecurrentPPO. A head reads the LSTM's output."""

    sb3_class, is_recurrent = RecurrentActorCriticPolicy, True

    def _build(self, lr_schedule: Schedule) -> None:
        # For a MultiDiscrete observation it is NumPy's integer, which torch's LSTM refuses.
        self.features_dim = int(self.features_dim)
        super()._build(lr_schedule)

    def evaluate_actions(self, obs: Any, actions: th.Tensor, *args: Any, **kwargs: Any) -> Any:
        # RecurrentPPO's buffer hands MultiBinary actions over as int8, which torch's Bernoulli refuses.
        actions = actions.float() if isinstance(self.action_space, spaces.MultiBinary) else actions
        return super().evaluate_actions(obs, actions, *args, **kwargs)

    @staticmethod
    def _process_sequence(features: th.Tensor, lstm_states: Any, episode_starts: th.Tensor, lstm: Any) -> Any:
        """SB3 would go step by step through any minibatch in which an episode starts."""
        starts = episode_starts.reshape(lstm_states[0].shape[1], -1)
        # RecurrentPPO's buffer starts a new sequence with each episode, but another caller need not.
        if starts.shape[1] > 1 and starts[:, 1:].any():
            return RecurrentActorCriticPolicy._process_sequence(features, lstm_states, episode_starts, lstm)
        state = tuple(half.where(starts[None, :, :1] == 0, 0) for half in lstm_states)
        outputs, state = lstm(features.unflatten(0, starts.shape).transpose(0, 1), state)
        return outputs.transpose(0, 1).flatten(0, 1), state
