"""The options that every action-query policy takes, and the layers that they describe."""

from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, MlpExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn.grid import MAX_SIDE
from sb3_attention.nn.queries import ExtraQuery, PointerLayers, QueryLayers
from sb3_attention.nn.watching import is_plain
from sb3_attention.policies.spaces import describe, is_image, is_large, parts_of
from sb3_attention.policies.torsos.tokens import TokenAttention, TokenTorso
from sb3_attention.registry import QUERY_OPTIONS

_OF_TOKENS, _OF_LAYERS = ("tokens", "mask_key", "ego_row"), ("width", "n_heads", "n_layers")


def settle(policy: Any, kwargs: dict[str, Any]) -> None:
    """Move the options from ``kwargs`` to the policy and to its extractor's arguments."""
    given = {key: kwargs.pop(key) for key in QUERY_OPTIONS if key in kwargs}
    policy.pointer = given.pop("pointer", False)
    policy.layer_kwargs = {key: given[key] for key in _OF_LAYERS if key in given}
    torso_kwargs = kwargs["features_extractor_kwargs"] = dict(kwargs.get("features_extractor_kwargs", {}))
    is_recurrent = policy.family == "Recurrent"
    if extra := [*torso_kwargs.keys() - {"n_queries" * is_recurrent}, *kwargs.keys() & {"features_extractor_class"}]:
        raise InputError(
            f"Action queries make their own tokens, and take no {', '.join(sorted(extra))}. "
            f"Their options go straight in policy_kwargs: {', '.join(QUERY_OPTIONS)}."
        )
    if policy.pointer and is_recurrent:
        raise InputError("A pointer scores each row, and an LSTM keeps no rows. Use PPO or MaskablePPO, or leave pointer out.")
    if policy.pointer and not isinstance(kwargs["action_space"], spaces.Discrete):
        raise InputError(f"A pointer chooses one row, so it needs Discrete actions, not {describe(kwargs['action_space'])}.")
    kwargs["features_extractor_class"] = TokenAttention if is_recurrent else TokenTorso
    torso_kwargs |= {key: value for key, value in given.items() if is_recurrent or key in _OF_TOKENS}
    torso_kwargs["normalized_image"] = not kwargs["normalize_images"]
    if policy.family in ("", "Maskable"):
        has_image = any(map(is_image, parts_of(kwargs["observation_space"]).values()))
        kwargs.setdefault("net_arch", [256 if has_image else 64])
        kwargs.setdefault("activation_fn", nn.ReLU if has_image else nn.Tanh)


def layers(policy: Any, torso: Any, kwargs: dict[str, Any]) -> QueryLayers:
    """The actor's or the Q-network's. ``kwargs`` hold their ``net_arch``, and any ``n_quantiles``."""
    shared = {"net_arch": kwargs["net_arch"], "activation_fn": policy.activation_fn, **policy.layer_kwargs}
    if not policy.pointer:
        return QueryLayers(torso.sets, policy.n_outputs, **shared)
    pointed = _pointed(torso, policy.pointer)
    if not torso.keeps_cells(torso.sets[pointed].key):
        raise InputError(
            f"A pointer needs a token for each cell, and the convolutions shrink a side longer than {MAX_SIDE}. "
            "Reshape the grid to [cells, numbers], which gives a row for each."
        )
    if (count := torso.sets[pointed].count) > policy.n_outputs:
        raise InputError(
            f"With a pointer, action i chooses row i. There are {count} rows, but only {policy.n_outputs} actions."
        )
    if not kwargs["net_arch"]:
        raise InputError("A pointer needs a hidden layer, in which a row meets the query. Give net_arch one.")
    return PointerLayers(torso.sets, pointed, policy.n_outputs - count, kwargs.get("n_quantiles", 1), **shared)


def _pointed(torso: TokenTorso, pointer: bool | str) -> int:
    keys = [each.key for each in torso.sets]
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
        flat, actions = flat.split(self.sizes, dim=1)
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


def hidden_layers(policy: Any) -> MlpExtractor:
    """An on-policy actor, whose latent is [B, actions, H], and its critic."""
    arch = policy.net_arch if isinstance(policy.net_arch, dict) else {"pi": policy.net_arch, "vf": policy.net_arch}
    pi, vf, torso = arch.get("pi", []), arch.get("vf", []), policy.features_extractor
    large = [key for key, part in parts_of(policy.observation_space).items() if is_large(part)]
    has_frames = any(not getattr(torso.reader(key), "reads_grid", False) for key in large)
    shares = has_frames and policy.share_features_extractor and pi == vf and not policy.pointer
    hidden: Any = (SharedLayers if shares else MlpExtractor)(policy.features_dim, [], policy.activation_fn, policy.device)
    hidden.policy_net = actor = layers(policy, torso, {"net_arch": pi})
    if shares:
        hidden.value_net = ExtraQuery(actor, "value_query")
    else:
        hidden.value_net = ValueQuery(torso, vf, policy.activation_fn, **policy.layer_kwargs)
    hidden.latent_dim_pi, hidden.latent_dim_vf = actor.latent_dim, (actor if shares else hidden.value_net).latent_dim
    return hidden


def replace_output(policy: Any, lr_schedule: Schedule) -> None:
    """After an on-policy ``_build``. A pointer drops SB3's output layer, so the optimiser is made again."""
    actor = policy.mlp_extractor.policy_net
    policy.action_net = actor.output_layer(policy.action_net)
    if isinstance(actor, PointerLayers) and policy.ortho_init:
        for output in filter(None, (actor.choose, actor.others)):
            policy.init_weights(output, gain=0.01)
    policy.optimizer = policy.optimizer_class(policy.parameters(), lr=lr_schedule(1), **policy.optimizer_kwargs)


def critic(policy: Any, critic_class: type[Any], torso: Any) -> Any:
    """An off-policy critic, each of whose Q-networks begins with a query of its own."""
    kwargs = policy._update_features_extractor(policy.critic_kwargs, torso)
    reads = [
        ValueQuery(kwargs["features_extractor"], [], policy.activation_fn, policy.n_outputs, **policy.layer_kwargs)
        for _ in range(kwargs["n_critics"])
    ]
    built = critic_class(**kwargs | {"features_dim": reads[0].latent_dim})
    for network, read in zip(built.q_networks, reads, strict=True):
        network.insert(0, read)
    return built.to(policy.device)


def for_other_count(policy: Any, env: VecEnv) -> dict[str, spaces.Space]:
    """The spaces with which to load a model for an environment that has another number of entities. Else nothing."""
    torsos = [module for module in policy.modules() if isinstance(module, BaseFeaturesExtractor)]
    if not (torsos and isinstance(torsos[0], TokenTorso) and torsos[0].takes(env.observation_space)):
        return {}
    own, other = parts_of(policy.observation_space), parts_of(env.observation_space)
    more = {key: other[key].shape[0] - own[key].shape[0] for key in own if other[key].shape != own[key].shape}
    if not more:
        return {}
    resized = {key: other[key] if key in more else own[key] for key in own}
    actions = policy.action_space
    if pointer := getattr(policy, "pointer", False):
        actions = spaces.Discrete(actions.n + more.get(torsos[0].sets[_pointed(torsos[0], pointer)].key, 0))
    return {
        "observation_space": resized[None] if None in resized else spaces.Dict(list(resized.items())),
        "action_space": actions,
    }
