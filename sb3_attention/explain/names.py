"""What to call an environment's actions and inputs."""

import contextlib
from collections.abc import Sequence

from gymnasium import spaces

from sb3_attention.errors import InputError
from sb3_attention.explain.probe import Probe
from sb3_attention.zoo.agent import Agent

_LANDER = ["x", "y", "x velocity", "y velocity", "angle", "angular velocity", "left leg", "right leg"]
# By the start of the id: inputs, discrete actions, continuous actions. From Gymnasium's documentation.
_KNOWN: dict[str, tuple[list[str], list[str], list[str]]] = {
    "LunarLander": (_LANDER, ["do nothing", "left engine", "main engine", "right engine"], ["main engine", "side engines"]),
    "CartPole": (["cart position", "cart velocity", "pole angle", "pole velocity"], ["push left", "push right"], []),
    "MountainCar": (["position", "velocity"], ["push left", "coast", "push right"], ["force"]),
    "Pendulum": (["cos angle", "sin angle", "angular velocity"], [], ["torque"]),
    "Acrobot": (
        ["cos angle 1", "sin angle 1", "cos angle 2", "sin angle 2", "velocity 1", "velocity 2"],
        ["torque -1", "torque 0", "torque +1"],
        [],
    ),
}


def _known(agent: Agent) -> tuple[list[str], list[str], list[str]]:
    return next((names for start, names in _KNOWN.items() if agent.env_id.startswith(start)), ([], [], []))


def action_names(agent: Agent, count: int, given: Sequence[str] | None = None) -> list[str]:
    """A name for each of the policy's ``count`` outputs."""
    if given:
        return _checked(given, count, "--action-names")
    with contextlib.closing(agent.make_env(0)) as env:
        if env.has_attr("get_action_meanings"):
            names = env.env_method("get_action_meanings")[0]
        else:
            names = _known(agent)[2 if isinstance(env.action_space, spaces.Box) else 1]
    return list(names) if len(names) == count else [f"action {index}" for index in range(count)]


def input_names(agent: Agent, probe: Probe, given: Sequence[str] | None = None) -> list[str]:
    """A name for each input of a vector. An image has none."""
    count = 0 if probe.is_image else spaces.flatdim(probe.space)
    if given:
        return _checked(given, count, "--state-names")
    names, stack = _known(agent)[0], agent.run.config.get("frame_stack") or 1
    names = [f"{name} t-{age}" if age else name for age in reversed(range(stack)) for name in names]
    return names if len(names) == count else [f"input {index}" for index in range(count)]


def _checked(names: Sequence[str], count: int, flag: str) -> list[str]:
    if len(names) != count:
        raise InputError(f"{flag} needs {count} names for this agent, and {len(names)} were given.")
    return list(names)
