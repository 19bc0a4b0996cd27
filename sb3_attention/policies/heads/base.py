"""What a family asks of a head. ``policy`` is the ``AttentionPolicy`` that is being built."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, MlpExtractor
from stable_baselines3.common.type_aliases import Schedule

from sb3_attention.nn.products import linear_layer
from sb3_attention.nn.rows import RowLayers
from sb3_attention.policies.torsos.choice import choose_torso, has_our_cnn
from sb3_attention.registry import Option, options_of


@dataclass(frozen=True)
class Head:
    """SB3's own hidden layers. A subclass has its options as fields."""

    #: Those of SB3's arguments that it ignores.
    unused_arguments: ClassVar[tuple[str, ...]] = ()

    @property
    def name(self) -> str | None:
        """That of its ``Kind`` in the registry."""
        return None

    @classmethod
    def options(cls, family: Any) -> tuple[Option, ...]:
        """Those that apply in a family."""
        return options_of(cls)

    def configure(self, policy: Any, kwargs: dict[str, Any]) -> "Head":
        """Put a torso and default layers in SB3's ``kwargs``. Returns the head with its own defaults settled."""
        choose_torso(kwargs, policy.variant)
        if has_our_cnn(kwargs):
            # SB3 gives this default to NatureCNN alone, and not to subclasses.
            kwargs.setdefault("net_arch", list(policy.cnn_net_arch))
        return self

    def complete(self, policy: Any, lr_schedule: Schedule) -> None:
        """Change what SB3's constructor has built, where it leaves no method to override."""

    def evaluate(self, policy: Any, evaluate_actions: Callable[[], Any]) -> Any:
        """An on-policy update's pass, to which a head may add a loss."""
        return evaluate_actions()

    def critic_readers(self, policy: Any, torso: Any, n_critics: int) -> list[RowLayers]:
        """The layers with which each off-policy critic begins, if it needs any."""
        return []


@dataclass(frozen=True)
class RowHead(Head):
    """A head with layers of its own, which give a row for each action. A subclass needs only ``name`` and ``actor``."""

    def actor(self, policy: Any, torso: Any, n_features: int, net_arch: list[int]) -> RowLayers:
        """The layers of an actor or a Q-network. It has ``policy.n_outputs`` actions, and ``policy.activation_fn``."""
        raise NotImplementedError

    def actor_torso(self, policy: Any) -> BaseFeaturesExtractor | None:
        """A torso for an off-policy actor, if it must differ from the critics'."""
        return None

    def actor_and_critic(self, policy: Any, n_features: int, pi: list[int], vf: list[int]) -> MlpExtractor:
        """An on-policy actor, beside a critic of SB3's shape."""
        hidden: Any = MlpExtractor(n_features, [], policy.activation_fn, policy.device)
        hidden.policy_net = self.actor(policy, policy.features_extractor, n_features, pi)
        hidden.latent_dim_pi = hidden.policy_net.latent_dim
        for width in vf:
            hidden.value_net.extend([linear_layer(hidden.latent_dim_vf, width), policy.activation_fn()])
            hidden.latent_dim_vf = width
        return hidden
