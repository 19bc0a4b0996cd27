"""The one table of policy names, and of the algorithms that can train them. Does not import torch."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from sb3_attention.errors import InputError, did_you_mean

PRECISIONS = ("fp32", "bf16")
METHODS = ("grad-cam", "hires-cam", "perturbation", "attention")
PUBLISHED = ("asf", "self-attention", "zoo")


Gate = Literal["action", "state", "queries"]


@dataclass(frozen=True)
class Option:
    """
    An argument that a network adds to SB3's.

    :param hint: The type by which a value from a file is read.
    :param searched: The values that ``-optimize`` tries. They include the papers' own choice.
    :param of_extractor: Whether it goes in ``features_extractor_kwargs``, and not straight in ``policy_kwargs``.
    """

    name: str
    hint: Any
    searched: tuple[Any, ...] = ()
    of_extractor: bool = False


_GATE = (
    Option("per_action", bool),
    Option("gate_activation", str | None, ("softmax", "sigmoid")),
    Option("gate_over", str | None, ("positions", "features")),
)
_GATES = (*_GATE, Option("diversity_coef", float | None, (0.0, 0.01, 0.1, 1.0)))
_BLOCK = (
    Option("inner_channels", int | None, (None, 8, 32), of_extractor=True),
    Option("scale", float, (1.0, 0.5, 0.25), of_extractor=True),
)
_RESIDUAL_BLOCK = (*_BLOCK, Option("zero_init", bool, (False, True), of_extractor=True))
_QUERIES = (
    Option("tokens", str | dict | None),
    Option("pointer", bool | str | None),
    Option("width", int | None, (32, 64, 128)),
    Option("n_heads", int | None, (1, 2, 4)),
    Option("n_layers", int | None, (0, 1)),
    Option("ego_row", int | dict | None),
    Option("mask_key", str | dict | None),
)


@dataclass(frozen=True)
class Network:
    """
    What a policy's name stands for.

    :param class_name: Its ``ActorCriticPolicy`` subclass in ``sb3_attention``.
    :param colour: In reports. These are from the colour-blind palettes of Okabe and Ito, and of Paul Tol.
    :param variant: The self-attention variant of its torso.
    :param gate: Whether the actor has a gate for each action, one for the state, or action queries in their place.
    """

    name: str
    class_name: str
    colour: str
    options: tuple[Option, ...] = ()
    variant: str | None = None
    gate: Gate | None = None


NETWORKS = {
    network.name: network
    for network in (
        Network("baseline", "BaselinePolicy", "#000000"),
        Network("state-attention", "StateAttentionPolicy", "#009E73", _GATE, gate="state"),
        Network("asf", "ASFPolicy", "#D55E00", _GATES, gate="action"),
        Network("san", "SANPolicy", "#0072B2", _RESIDUAL_BLOCK, variant="san"),
        Network("ssan", "SSANPolicy", "#56B4E9", _RESIDUAL_BLOCK, variant="ssan"),
        Network("sadn", "SADNPolicy", "#E69F00", _RESIDUAL_BLOCK, variant="sadn"),
        Network("ssadn", "SSADNPolicy", "#CC79A7", _RESIDUAL_BLOCK, variant="ssadn"),
        Network("psan", "PSANPolicy", "#999933", _BLOCK, variant="psan"),
        Network("psadn", "PSADNPolicy", "#332288", _BLOCK, variant="psadn"),
        Network("san-asf", "SANASFPolicy", "#882255", _GATES + _RESIDUAL_BLOCK, variant="san", gate="action"),
        Network("action-queries", "ActionQueryPolicy", "#AA4499", _QUERIES, gate="queries"),
    )
}
QUERY_OPTIONS = tuple(option.name for option in _QUERIES)
# Every network takes these.
_COMMON = (Option("channels_first", bool | dict[str, bool] | None),)
OPTIONS = {option.name: option for network in NETWORKS.values() for option in (*network.options, *_COMMON)}


@dataclass(frozen=True)
class Algorithm:
    """
    An algorithm that can train every one of the networks.

    :param name: The zoo's name for it.
    :param family: How the names of its policy classes start. Empty for ``ActorCriticPolicy``'s.
    :param actions: The kinds of action space that it takes.
    :param diversity: Whether it minimises a loss from ``evaluate_actions``, which ``diversity_coef`` needs.
    :param cnn_net_arch: The hidden layers that SB3 puts behind ``NatureCNN``.
    """

    name: str
    class_name: str
    family: str
    actions: tuple[str, ...]
    diversity: bool = False
    bf16: bool = True
    cuda_graphs: bool = False
    cnn_net_arch: tuple[int, ...] = ()

    @property
    def sb3_policy(self) -> str:
        """The name of the class in SB3 or sb3-contrib from which its policies derive."""
        return f"{self.family}{'ActorCritic' * (self.family in ('', 'Maskable', 'Recurrent'))}Policy"

    def policy_class(self, network: Network) -> str:
        """The name in ``sb3_attention`` of the class that holds the network."""
        kind = "ActionQuery" if network.gate == "queries" else "ASF" if network.gate else "Tuned"
        return f"{self.family}{kind}Policy" if self.family else network.class_name


_DISCRETE = ("Discrete", "MultiDiscrete", "MultiBinary")
ALGORITHMS = {
    algorithm.name: algorithm
    for algorithm in (
        Algorithm("ppo", "PPO", "", (*_DISCRETE, "Box"), diversity=True, cuda_graphs=True),
        Algorithm("a2c", "A2C", "", (*_DISCRETE, "Box"), diversity=True, cuda_graphs=True),
        Algorithm("trpo", "TRPO", "", (*_DISCRETE, "Box"), bf16=False),
        Algorithm("maskable_ppo", "MaskablePPO", "Maskable", _DISCRETE, diversity=True),
        Algorithm("ppo_lstm", "RecurrentPPO", "Recurrent", (*_DISCRETE, "Box"), diversity=True),
        Algorithm("dqn", "DQN", "DQN", ("Discrete",)),
        Algorithm("qrdqn", "QRDQN", "QRDQN", ("Discrete",)),
        Algorithm("sac", "SAC", "SAC", ("Box",), cnn_net_arch=(256, 256)),
        Algorithm("tqc", "TQC", "TQC", ("Box",), cnn_net_arch=(256, 256)),
        Algorithm("td3", "TD3", "TD3", ("Box",), cnn_net_arch=(256, 256)),
        Algorithm("ddpg", "DDPG", "TD3", ("Box",), cnn_net_arch=(256, 256)),
    )
}


def normalise_name(name: str) -> str:
    """Names are the same in any letter case, and with ``_`` for ``-``."""
    return name.strip().lower().replace("_", "-")


def find_network(name: str) -> Network:
    """The network that a user means by ``name``."""
    if normalise_name(name) not in NETWORKS:
        raise InputError(f"Unknown policy {name!r}.{did_you_mean(name, NETWORKS)} The policies are: {', '.join(NETWORKS)}.")
    return NETWORKS[normalise_name(name)]


def is_dotted(name: str) -> bool:
    """Whether it names a class by its module, as ``my_nets.CBAM`` and ``my_nets:CBAM`` do."""
    return "." in name or ":" in name


def find_policy(name: str) -> str:
    """The one spelling of what a user means by ``name``: a network's name, or a class's as ``module.Class``."""
    example = "A policy or extractor class of your own goes by its module and name: my_nets.CBAM for CBAM in my_nets.py."
    if not is_dotted(name):
        try:
            return find_network(name).name
        except InputError as error:
            raise InputError(f"{error} {example}") from error
    dotted = name.strip().replace(":", ".")
    if ".py:" in name or dotted.endswith(".py") or not all(re.fullmatch(r"[\w-]+", part) for part in dotted.split(".")):
        raise InputError(f"{name!r} is not the dotted name of a class. {example}")
    return dotted


def short_name(policy: str) -> str:
    """What folders and tables call it: a class goes without its module."""
    return policy.rpartition(".")[2]


def is_users(dotted: str) -> bool:
    """Whether a class or module comes from somewhere else than SB3, sb3-contrib and this package."""
    return dotted.partition(".")[0] not in ("stable_baselines3", "sb3_contrib", "sb3_attention")


def name_network(torso: str | None, gate: Gate | None) -> str:
    """
    The name of a policy, whether it is in memory or in a run's records.

    :param torso: A self-attention variant, the name of a user's extractor, or ``None`` for one without attention.
    """
    names = {(network.variant, network.gate): name for name, network in NETWORKS.items()}
    return names.get((torso, gate)) or (f"{torso}-{names[None, gate]}" if gate else str(torso))


def network_of_class(class_name: str) -> Network | None:
    """The network that one of our policy classes holds by default. ``None`` if only its arguments can tell."""
    found = next((network for network in NETWORKS.values() if network.class_name == class_name), None)
    shared = (NETWORKS[name] for name in ("asf", "action-queries"))
    return found or next((network for network in shared if class_name.endswith(network.class_name)), None)


def find_algorithm(algo: str | type) -> Algorithm:
    """The algorithm for a zoo name, an SB3 class or a subclass of one."""
    names = [algo] if isinstance(algo, str) else [cls.__name__ for cls in algo.__mro__]
    for name in names:
        for algorithm in ALGORITHMS.values():
            if name.lower() in (algorithm.name, algorithm.class_name.lower()):
                return algorithm
    raise InputError(f"{names[0]} cannot train these policies. Use one of: {list_algorithms(ALGORITHMS.values())}.")


def list_algorithms(algorithms: Iterable[Algorithm]) -> str:
    """Their class names, with what ``--algo`` needs wherever that is not the same word."""

    def named(algorithm: Algorithm) -> str:
        is_same = algorithm.name == algorithm.class_name.lower()
        return algorithm.class_name if is_same else f"{algorithm.class_name} ({algorithm.name})"

    return ", ".join(map(named, algorithms))
