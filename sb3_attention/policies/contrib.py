"""The policies for sb3-contrib's MaskablePPO and RecurrentPPO."""

from typing import Any

import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy

from sb3_attention.policies.actor_critic import ActorCriticFocus
from sb3_attention.policies.tuned import RawPixels, TunedPolicy


class MaskableTunedPolicy(TunedPolicy, MaskableActorCriticPolicy, RawPixels):  # type: ignore[misc]
    """MaskablePPO's policy on our torso. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""

    family = "Maskable"


class MaskableASFPolicy(ActorCriticFocus, MaskableActorCriticPolicy, RawPixels):  # type: ignore[misc]
    """:class:`ASFPolicy` for MaskablePPO."""

    family = "Maskable"

    def _build_mlp_extractor(self) -> None:
        if isinstance(self.action_space, spaces.MultiBinary):
            # So that either value can be masked, each bit has two logits.
            self.n_outputs *= 2
        super()._build_mlp_extractor()


class _Recurrent(RecurrentActorCriticPolicy):
    def evaluate_actions(self, obs: th.Tensor, actions: th.Tensor, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        # RecurrentPPO's buffer hands MultiBinary actions over as int8, which torch's Bernoulli refuses.
        actions = actions.float() if isinstance(self.action_space, spaces.MultiBinary) else actions
        return super().evaluate_actions(obs, actions, *args, **kwargs)


class RecurrentTunedPolicy(TunedPolicy, _Recurrent, RawPixels):  # type: ignore[misc]
    """RecurrentPPO's policy on our torso. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""

    family = "Recurrent"


class RecurrentASFPolicy(ActorCriticFocus, _Recurrent, RawPixels):  # type: ignore[misc]
    """:class:`ASFPolicy` for RecurrentPPO. It gates the LSTM's output."""

    family = "Recurrent"

    def _can_gate_positions(self, kwargs: dict[str, Any]) -> bool:
        return False
