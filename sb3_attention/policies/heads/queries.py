"""Action queries: each action attends to the observation's tokens, and is scored from what it gathers."""

from dataclasses import asdict, dataclass
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import MlpExtractor
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn.grid import MAX_SIDE
from sb3_attention.nn.queries import ExtraQuery, PointerLayers, QueryLayers
from sb3_attention.nn.rows import RowLayers
from sb3_attention.nn.watching import is_plain
from sb3_attention.policies.families.off_policy import DQNFamily, QRDQNFamily, SACFamily, TD3Family, TQCFamily
from sb3_attention.policies.families.on_policy import ActorCriticFamily, MaskableFamily, RecurrentFamily
from sb3_attention.policies.heads.base import Head, RowHead
from sb3_attention.policies.spaces import describe, is_image, is_large, parts_of
from sb3_attention.policies.torsos.choice import is_normalized
from sb3_attention.policies.torsos.tokens import TokenAttention, TokenTorso
from sb3_attention.registry import Option, QueryOptions, options_of


@dataclass(frozen=True)
class ActionQueries(QueryOptions, RowHead):
    """The actor has a query for each action, and each critic has one of its own."""

    name = "action-queries"

    @classmethod
    def options(cls, family: Any) -> tuple[Option, ...]:
        has_discrete_actions = not family.cnn_net_arch
        return options_of(cls, without="" if has_discrete_actions else "pointer")

    def configure(self, policy: Any, kwargs: dict[str, Any]) -> Head:
        options = {name: getattr(self, name) for name in ("tokens", "mask_key", "ego_row", "ego_key", "n_rows")}
        _use_torso(kwargs, TokenTorso, options)
        if self.pointer and not isinstance(actions := kwargs["action_space"], spaces.Discrete):
            raise InputError(f"A pointer chooses one row, so it needs Discrete actions, not {describe(actions)}.")
        if policy.is_on_policy:
            has_image = any(map(is_image, parts_of(kwargs["observation_space"]).values()))
            kwargs.setdefault("net_arch", [256 if has_image else 64])
            kwargs.setdefault("activation_fn", nn.ReLU if has_image else nn.Tanh)
        return self

    def actor(self, policy: Any, torso: Any, n_features: int, net_arch: list[int]) -> QueryLayers:
        if not self.pointer:
            return QueryLayers(torso.sets, policy.n_outputs, net_arch, policy.activation_fn, **self._sizes)
        pointed = _pointed(torso, self.pointer)
        if not torso.keeps_cells(torso.sets[pointed].key):
            raise InputError(
                f"A pointer needs a token for each cell, and the convolutions shrink a side longer than {MAX_SIDE}. "
                "Reshape the grid to [cells, numbers], which gives a row for each."
            )
        if (count := torso.sets[pointed].count) > policy.n_outputs:
            raise InputError(
                f"With a pointer, action i chooses row i. There are {count} rows, but only {policy.n_outputs} actions."
            )
        if not net_arch:
            raise InputError("A pointer needs a hidden layer, in which a row meets the query. Give net_arch one.")
        n_others, n_scores = policy.n_outputs - count, getattr(policy, "n_quantiles", 1)
        return PointerLayers(torso.sets, pointed, n_others, n_scores, net_arch, policy.activation_fn, **self._sizes)

    def actor_and_critic(self, policy: Any, n_features: int, pi: list[int], vf: list[int]) -> MlpExtractor:
        torso = policy.features_extractor
        large = [key for key, part in parts_of(policy.observation_space).items() if is_large(part)]
        has_frames = any(not getattr(torso.reader(key), "reads_grid", False) for key in large)
        shares = has_frames and policy.share_features_extractor and pi == vf and not self.pointer
        hidden: Any = (SharedLayers if shares else MlpExtractor)(n_features, [], policy.activation_fn, policy.device)
        hidden.policy_net = actor = self.actor(policy, torso, n_features, pi)
        if shares:
            hidden.value_net = ExtraQuery(actor, "value_query")
        else:
            hidden.value_net = ValueQuery(torso, vf, policy.activation_fn, **self._sizes)
        hidden.latent_dim_pi, hidden.latent_dim_vf = actor.latent_dim, (actor if shares else hidden.value_net).latent_dim
        return hidden

    def critic_readers(self, policy: Any, torso: Any, n_critics: int) -> list[RowLayers]:
        return [ValueQuery(torso, [], policy.activation_fn, policy.n_outputs, **self._sizes) for _ in range(n_critics)]

    @property
    def _sizes(self) -> dict[str, Any]:
        return {"width": self.width, "n_heads": self.n_heads, "n_layers": self.n_layers}


@dataclass(frozen=True)
class PooledQueries(QueryOptions, Head):
    """An LSTM keeps no rows, so before one the queries go in the torso, and belong to no action."""

    name = "action-queries"

    @classmethod
    def options(cls, family: Any) -> tuple[Option, ...]:
        return options_of(cls, without="pointer")

    def configure(self, policy: Any, kwargs: dict[str, Any]) -> Head:
        options = asdict(self)
        if options.pop("pointer"):
            raise InputError("A pointer scores each row, and an LSTM keeps none. Use PPO or MaskablePPO, or leave it out.")
        _use_torso(kwargs, TokenAttention, options, users_may_give="n_queries")
        return self


def _use_torso(kwargs: dict[str, Any], torso: type[TokenTorso], options: dict[str, Any], users_may_give: str = "") -> None:
    given = kwargs.get("features_extractor_kwargs", {})
    if extra := [*given.keys() - {users_may_give}, *kwargs.keys() & {"features_extractor_class"}]:
        raise InputError(
            f"Action queries make their own tokens, and take no {', '.join(sorted(extra))}. "
            f"Their options go straight in policy_kwargs: {', '.join(each.name for each in options_of(QueryOptions))}."
        )
    kwargs["features_extractor_class"] = torso
    kwargs["features_extractor_kwargs"] = {**given, **options, "normalized_image": is_normalized(kwargs)}


def _pointed(torso: TokenTorso, pointer: bool | str) -> int:
    keys = [each.key for each in torso.sets if each.kind != "ego"]
    able = [each.key for each in torso.sets if each.kind in ("entities", "rows")] or keys
    if pointer is True and len(able) == 1:
        return keys.index(able[0])
    if pointer not in keys:
        advice = "True" if able == [None] else f"the key whose rows the actions choose: {', '.join(map(repr, able))}"
        raise InputError(f"pointer={pointer!r} does not say what to point at. Give {advice}.")
    return keys.index(str(pointer))


class ValueQuery(QueryLayers):
    """One query, for a critic: [B, D] -> [B, H]. ``n_actions`` further inputs are passed on beside its result."""

    def __init__(
        self, torso: Any, net_arch: list[int], activation_fn: type[nn.Module], n_actions: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(torso.sets, 1, net_arch, activation_fn, asker="query", name="value_query", **kwargs)
        self.sizes = [torso.features_dim, n_actions]

    def forward(self, flat: th.Tensor) -> th.Tensor:
        if not self.sizes[1]:
            return super().forward(flat)[:, 0]
        # An exported policy may be given another number of entities.
        flat, actions = flat.split([flat.shape[1] - self.sizes[1], self.sizes[1]], dim=1)
        return th.cat([super().forward(flat)[:, 0], actions], dim=1)


class SharedLayers(MlpExtractor):
    """
    An actor whose critic is one more query on its layers, as the two share ``NatureCNN``'s last layer.

    A ball is a few pixels at one position of 49. The value's gradient finds it much sooner than the policy's alone.
    """

    policy_net: Any
    value_net: Any

    def forward(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        if not (is_plain(self.policy_net, QueryLayers) and is_plain(self.value_net, ExtraQuery)):
            return self.forward_actor(features), self.forward_critic(features)
        rows = self.policy_net.answers(features, self.policy_net, self.value_net)
        return rows[:, :-1], rows[:, -1]

    def forward_critic(self, features: th.Tensor) -> th.Tensor:
        return self.value_net(features, layers=self.policy_net)


def pointed_key(policy: Any, torso: TokenTorso) -> str | None:
    """The key whose rows a pointer chooses."""
    return torso.sets[_pointed(torso, policy.pointer)].key


class ActionQueryPolicy(ActorCriticFamily, head=ActionQueries):
    """
    Each action attends to the observation's tokens with a query of its own, and is scored from what that gathers.

    ``net_arch`` and ``activation_fn`` describe the hidden layers after the attention, and the critic's.
    """


class MaskableActionQueryPolicy(MaskableFamily, head=ActionQueries):
    """:class:`ActionQueryPolicy` for MaskablePPO."""


class RecurrentActionQueryPolicy(RecurrentFamily, head=PooledQueries):
    """RecurrentPPO's policy behind :class:`TokenAttention`."""


class DQNActionQueryPolicy(DQNFamily, head=ActionQueries):
    """:class:`ActionQueryPolicy` for DQN."""


class QRDQNActionQueryPolicy(QRDQNFamily, head=ActionQueries):
    """:class:`ActionQueryPolicy` for QR-DQN."""


class SACActionQueryPolicy(SACFamily, head=ActionQueries):
    """:class:`ActionQueryPolicy` for SAC."""


class TQCActionQueryPolicy(TQCFamily, head=ActionQueries):
    """:class:`ActionQueryPolicy` for TQC."""


class TD3ActionQueryPolicy(TD3Family, head=ActionQueries):
    """:class:`ActionQueryPolicy` for TD3 and DDPG."""
