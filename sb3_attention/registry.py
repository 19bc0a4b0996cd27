"""The one table of policy names, and of the algorithms that can train them. Does not import torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from sb3_attention.errors import InputError, did_you_mean

PRECISIONS = ("fp32", "bf16")
METHODS = ("grad-cam", "hires-cam", "perturbation", "attention")


@dataclass(frozen=True)
class Network:
    """
    What a policy's name stands for.

    :param class_name: Its ``ActorCriticPolicy`` subclass in ``sb3_attention``.
    :param variant: The self-attention variant of its torso.
    :param gate: Whether the actor has a gate for each action, or one for the state.
    """

    name: str
    class_name: str
    variant: str | None = None
    gate: Literal["action", "state"] | None = None


NETWORKS = {
    network.name: network
    for network in (
        Network("baseline", "BaselinePolicy"),
        Network("state-attention", "StateAttentionPolicy", gate="state"),
        Network("asf", "ASFPolicy", gate="action"),
        Network("san", "SANPolicy", variant="san"),
        Network("ssan", "SSANPolicy", variant="ssan"),
        Network("sadn", "SADNPolicy", variant="sadn"),
        Network("ssadn", "SSADNPolicy", variant="ssadn"),
        Network("psan", "PSANPolicy", variant="psan"),
        Network("psadn", "PSADNPolicy", variant="psadn"),
        Network("san-asf", "SANASFPolicy", variant="san", gate="action"),
    )
}


@dataclass(frozen=True)
class Algorithm:
    """
    An algorithm that can train every one of the networks.

    :param name: The zoo's name for it.
    :param family: How the names of its policy classes start. Empty for ``ActorCriticPolicy``'s.
    :param actions: The kinds of action space that it takes.
    :param diversity: Whether it minimises a loss from ``evaluate_actions``, which ``diversity_coef`` needs.
    """

    name: str
    class_name: str
    family: str
    actions: tuple[str, ...]
    diversity: bool = False
    bf16: bool = True
    in_zoo: bool = True

    def policy_class(self, network: Network) -> str:
        """The name in ``sb3_attention`` of the class that holds the network."""
        return f"{self.family}{'ASF' if network.gate else 'Tuned'}Policy" if self.family else network.class_name


_DISCRETE = ("Discrete", "MultiDiscrete", "MultiBinary")
ALGORITHMS = {
    algorithm.name: algorithm
    for algorithm in (
        Algorithm("ppo", "PPO", "", (*_DISCRETE, "Box"), diversity=True),
        Algorithm("a2c", "A2C", "", (*_DISCRETE, "Box"), diversity=True),
        Algorithm("trpo", "TRPO", "", (*_DISCRETE, "Box"), bf16=False),
        Algorithm("maskable_ppo", "MaskablePPO", "Maskable", _DISCRETE, diversity=True, in_zoo=False),
        Algorithm("ppo_lstm", "RecurrentPPO", "Recurrent", (*_DISCRETE, "Box"), diversity=True),
        Algorithm("dqn", "DQN", "DQN", ("Discrete",)),
        Algorithm("qrdqn", "QRDQN", "QRDQN", ("Discrete",)),
        Algorithm("sac", "SAC", "SAC", ("Box",)),
        Algorithm("tqc", "TQC", "TQC", ("Box",)),
        Algorithm("td3", "TD3", "TD3", ("Box",)),
        Algorithm("ddpg", "DDPG", "TD3", ("Box",)),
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
        if algorithm.in_zoo and algorithm.name == algorithm.class_name.lower():
            return algorithm.class_name
        return f"{algorithm.class_name} ({algorithm.name if algorithm.in_zoo else 'Python only'})"

    return ", ".join(map(named, algorithms))
