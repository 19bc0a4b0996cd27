"""The one table of networks and their options, and of the algorithms that can train them. Does not import torch."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from sb3_attention.errors import InputError, did_you_mean

PRECISIONS = ("fp32", "bf16")
METHODS = ("grad-cam", "hires-cam", "perturbation", "attention")
PUBLISHED = ("asf", "self-attention", "zoo")


@dataclass(frozen=True)
class Option:
    """
    An argument that a network adds to SB3's, as :func:`option` declares it.

    :param hint: The type by which a value from a file is read.
    :param of_extractor: Whether it goes in ``features_extractor_kwargs``, and not straight in ``policy_kwargs``.
    """

    name: str
    hint: Any
    default: Any = field(compare=False)
    doc: str
    searched: tuple[Any, ...]
    of_extractor: bool


def option(default: Any, doc: str = "", searched: tuple[Any, ...] = ()) -> Any:
    """
    A field of a dataclass of options. The policies' constructors and help, the commands and ``-optimize`` all read it.

    :param searched: The values that ``-optimize`` tries. They include the papers' own choice.
    """
    return field(default=default, metadata={"doc": doc, "searched": searched})


def options_of(declared: type, without: str = "") -> tuple[Option, ...]:
    """The options in such a dataclass, but for the one named."""
    return tuple(
        Option(each.name, each.type, each.default, **each.metadata, of_extractor=declared is BlockOptions)
        for each in fields(declared)
        if each.name != without
    )


@dataclass(frozen=True)
class CommonOptions:
    channels_first: bool | dict[str, bool] | None = option(
        None, "Whether the environment's image or grid has its channels first. Most shapes settle that."
    )
    precision: str = option("fp32", '``"bf16"`` runs updates under autocast.')
    cuda_graphs: bool = option(False, "On a GPU, under PPO or A2C, replay acting and the update's passes as CUDA graphs.")


@dataclass(frozen=True)
class BlockOptions:
    """Arguments of ``SelfAttentionCNN``."""

    inner_channels: int | None = option(None, searched=(None, 8, 32))
    scale: float = option(1.0, searched=(1.0, 0.5, 0.25))
    zero_init: bool = option(False, searched=(False, True))


@dataclass(frozen=True)
class GateOptions:
    per_action: bool = option(True, "``False`` gives State Attention, with one gate for all actions.")
    gate_activation: str | None = option(
        None, '``"sigmoid"`` (the default if there is an image) or ``"softmax"``.', ("softmax", "sigmoid")
    )
    gate_over: str | None = option(
        None, '``"positions"`` of the last map (the default for an image) or ``"features"``.', ("positions", "features")
    )
    diversity_coef: float | None = option(
        0.0, "The weight of the authors' loss term that keeps gates apart. Their code uses 0.1.", (0.0, 0.01, 0.1, 1.0)
    )


@dataclass(frozen=True)
class QueryOptions:
    tokens: str | dict | None = option(
        None,
        '``"entities"``: the rows of a set, where zeros are padding. ``"rows"``: rows whose order counts, the default for '
        'two axes. ``"features"``: single inputs, the default for one axis. ``"positions"``: those of a convolutional '
        "map, the default for three. For a Dict, one of these or one for each key.",
    )
    pointer: bool | str | None = option(
        False, "Whether action i chooses row i, and is scored from it. In a Dict of several tables, the key."
    )
    width: int | None = option(64, "The numbers in a token and in a query.", (32, 64, 128))
    n_heads: int | None = option(4, "How many sets of weights each query has.", (1, 2, 4))
    n_layers: int | None = option(0, "Layers of self-attention among the tokens, before the queries.", (0, 1))
    ego_row: int | dict | None = option(None, "The index of the agent's own row, which then asks in place of the rows' mean.")
    mask_key: str | dict | None = option(None, "The key of a Dict that holds a number for each row, zero for padding.")
    ego_key: str | None = option(None, "The key of a Dict that describes the agent itself. It asks, and gives no tokens.")
    n_rows: int | dict | None = option(None, "Cuts a vector into this many rows, such as the steps of a ``VecFrameStack``.")


@dataclass(frozen=True)
class MemoryOptions:
    window: int = option(128, "How many steps a step can attend to, counting itself.")
    width: int = option(64, "The numbers that describe a step.", (32, 64, 128))
    n_heads: int = option(4, "How many sets of weights each step has.", (2, 4, 8))
    n_layers: int = option(1, "Layers of attention. Each further one reaches another window back.", (1, 2))


@dataclass(frozen=True)
class Kind:
    """
    A kind of head: what lies between the torso and the action scores.

    :param name: That of the network that has this head and no self-attention. ``None`` for SB3's own hidden layers.
    :param module: Its file in ``policies/heads``.
    :param suffix: Its policy classes there are named by a family's prefix and this, as in ``DQNASFPolicy``.
    :param preset: The options that those classes need, if they also serve another kind.
    :param family: The one family that can train it, if the others cannot. Its class then has no prefix.
    """

    name: str | None
    module: str
    suffix: str
    options: tuple[Option, ...] = ()
    preset: Mapping[str, Any] = field(default_factory=dict, compare=False)
    family: str | None = None


@dataclass(frozen=True)
class Network:
    """
    What a policy's name stands for.

    :param class_name: Its ``ActorCriticPolicy`` subclass, which for most is PPO's.
    :param colour: In reports. These are from the colour-blind palettes of Okabe and Ito, and of Paul Tol.
    :param variant: The self-attention variant of its torso.
    """

    name: str
    class_name: str
    colour: str
    kind: Kind
    variant: str | None = None

    @property
    def options(self) -> tuple[Option, ...]:
        # A block that replaces its map cannot start at zero.
        block = options_of(BlockOptions, without="zero_init" if self.variant in ("psan", "psadn") else "")
        return self.kind.options + (block if self.variant else ())


_PLAIN = Kind(None, "plain", "TunedPolicy")
_GATES = Kind("asf", "gates", "ASFPolicy", options_of(GateOptions))
_ONE_GATE = Kind("state-attention", "gates", "ASFPolicy", options_of(GateOptions, "diversity_coef"), {"per_action": False})
_QUERIES = Kind("action-queries", "queries", "ActionQueryPolicy", options_of(QueryOptions))
_MEMORY = Kind("transformer", "memory", "TransformerPolicy", options_of(MemoryOptions), family="RecurrentActorCriticPolicy")
NETWORKS = {
    network.name: network
    for network in (
        Network("baseline", "BaselinePolicy", "#000000", _PLAIN),
        Network("state-attention", "StateAttentionPolicy", "#009E73", _ONE_GATE),
        Network("asf", "ASFPolicy", "#D55E00", _GATES),
        Network("san", "SANPolicy", "#0072B2", _PLAIN, "san"),
        Network("ssan", "SSANPolicy", "#56B4E9", _PLAIN, "ssan"),
        Network("sadn", "SADNPolicy", "#E69F00", _PLAIN, "sadn"),
        Network("ssadn", "SSADNPolicy", "#CC79A7", _PLAIN, "ssadn"),
        Network("psan", "PSANPolicy", "#999933", _PLAIN, "psan"),
        Network("psadn", "PSADNPolicy", "#332288", _PLAIN, "psadn"),
        Network("san-asf", "SANASFPolicy", "#882255", _GATES, "san"),
        Network("action-queries", "ActionQueryPolicy", "#AA4499", _QUERIES),
        Network("transformer", "TransformerPolicy", "#117733", _MEMORY),
    )
}
#: Those that change what a network computes.
OPTIONS = {each.name: each for network in NETWORKS.values() for each in (*network.options, options_of(CommonOptions)[0])}


@dataclass(frozen=True)
class Algorithm:
    """
    An algorithm that can train our networks.

    :param name: The zoo's name for it.
    :param family: The name of the class in SB3 or sb3-contrib from which its policies derive.
    :param actions: The kinds of action space that it takes.
    :param diversity: Whether it minimises a loss from ``evaluate_actions``, which ``diversity_coef`` needs.
    """

    name: str
    class_name: str
    family: str
    actions: tuple[str, ...]
    diversity: bool = False
    bf16: bool = True
    cuda_graphs: bool = False

    @property
    def networks(self) -> dict[str, Network]:
        """Those that it can train."""
        return {name: network for name, network in NETWORKS.items() if network.kind.family in (None, self.family)}

    def policy_class(self, network: Network) -> str:
        """The name of the class that holds the network. PPO's family has one for each, and the others one for a kind."""
        prefix = self.family.removesuffix("Policy").removesuffix("ActorCritic")
        return prefix + network.kind.suffix if prefix and not network.kind.family else network.class_name


_DISCRETE = ("Discrete", "MultiDiscrete", "MultiBinary")
ALGORITHMS = {
    algorithm.name: algorithm
    for algorithm in (
        Algorithm("ppo", "PPO", "ActorCriticPolicy", (*_DISCRETE, "Box"), diversity=True, cuda_graphs=True),
        Algorithm("a2c", "A2C", "ActorCriticPolicy", (*_DISCRETE, "Box"), diversity=True, cuda_graphs=True),
        Algorithm("trpo", "TRPO", "ActorCriticPolicy", (*_DISCRETE, "Box"), bf16=False),
        Algorithm("maskable_ppo", "MaskablePPO", "MaskableActorCriticPolicy", _DISCRETE, diversity=True),
        Algorithm("ppo_lstm", "RecurrentPPO", "RecurrentActorCriticPolicy", (*_DISCRETE, "Box"), diversity=True),
        Algorithm("dqn", "DQN", "DQNPolicy", ("Discrete",)),
        Algorithm("qrdqn", "QRDQN", "QRDQNPolicy", ("Discrete",)),
        Algorithm("sac", "SAC", "SACPolicy", ("Box",)),
        Algorithm("tqc", "TQC", "TQCPolicy", ("Box",)),
        Algorithm("td3", "TD3", "TD3Policy", ("Box",)),
        Algorithm("ddpg", "DDPG", "TD3Policy", ("Box",)),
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


def name_network(torso: str | None, head: str | None) -> str:
    """
    The name of a policy, whether it is in memory or in a run's records.

    :param torso: A self-attention variant, the name of a user's extractor, or ``None`` for one without attention.
    :param head: The name of its :class:`Kind`.
    """
    return "-".join(filter(None, (torso, head))) or "baseline"


def network_of_class(class_name: str) -> Network | None:
    """The network that one of our policy classes holds by default. ``None`` if only its arguments can tell."""
    # The longest, since SANASFPolicy ends as ASFPolicy does.
    fitting = [network for network in NETWORKS.values() if class_name.endswith(network.class_name)]
    return max(fitting, key=lambda network: len(network.class_name), default=None)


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
