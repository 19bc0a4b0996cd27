"""What to call an environment's actions and inputs."""

from collections.abc import Sequence

from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention.errors import InputError
from sb3_attention.explain import highway
from sb3_attention.explain.environment import attribute, has, id_of, steps_on_first_axis
from sb3_attention.explain.probe import Probe
from sb3_attention.pictures.legends import age_name
from sb3_attention.policies.torsos.kinds import TABLES
from sb3_attention.policies.torsos.tokens import token_sets

_LANDER = ["x", "y", "x velocity", "y velocity", "angle", "angular velocity", "left leg", "right leg"]
# By the start of the id: inputs, discrete actions, continuous actions. From each environment's documentation.
_KNOWN: dict[str, tuple[list[str], list[str], list[str]]] = {
    "LunarLander": (_LANDER, ["do nothing", "left engine", "main engine", "right engine"], ["main engine", "side engines"]),
    "CartPole": (["cart position", "cart velocity", "pole angle", "pole velocity"], ["push left", "push right"], []),
    "MountainCar": (["position", "velocity"], ["push left", "coast", "push right"], ["force"]),
    "Pendulum": (["cos angle", "sin angle", "angular velocity"], [], ["torque"]),
    "MiniGrid": ([], ["turn left", "turn right", "forward", "pick up", "drop", "toggle", "done"], []),
    "highway": ([], ["lane left", "idle", "lane right", "faster", "slower"], ["acceleration", "steering"]),
    "Acrobot": (
        ["cos angle 1", "sin angle 1", "cos angle 2", "sin angle 2", "velocity 1", "velocity 2"],
        ["torque -1", "torque 0", "torque +1"],
        [],
    ),
}


def _known(env: VecEnv) -> tuple[list[str], list[str], list[str]]:
    return next((names for start, names in _KNOWN.items() if id_of(env).startswith(start)), ([], [], []))


def action_names(env: VecEnv, count: int, given: Sequence[str] | None = None) -> list[str]:
    """A name for each of the policy's ``count`` outputs."""
    if given:
        return _checked(given, count, "--action-names")
    if has(env, "get_action_meanings"):
        names = env.env_method("get_action_meanings", indices=0)[0]
    elif own := highway.action_names(env):
        names = own
    else:
        names = _known(env)[2 if isinstance(env.action_space, spaces.Box) else 1]
    return list(names) if len(names) == count else [f"action {index}" for index in range(count)]


def row_names(probe: Probe, given: Sequence[str] | None = None, env: VecEnv | None = None) -> list[str]:
    """A name for each row of a table, or of a vector that the policy cuts into rows. Steps that ``env`` stacks go by age."""
    count = _count_rows(probe)
    if given:
        return _checked(given, count, "--row-names")
    if env is not None and count == steps_on_first_axis(env, probe.key):
        return [age_name(age) for age in reversed(range(count))]
    return [f"row {index}" for index in range(count)]


def _count_rows(probe: Probe) -> int:
    if probe.is_table:
        return probe.space.shape[0]
    tokens = token_sets(probe.policy).get(probe.key)
    return tokens.count if tokens and tokens.kind in TABLES else 0


def input_names(env: VecEnv, probe: Probe, given: Sequence[str] | None, rows: Sequence[str]) -> tuple[list[str], list[str]]:
    """A name for each input, and for each column if there are ``rows``. Either may be given. An image has none."""
    count = 0 if probe.is_image else spaces.flatdim(probe.space)
    if rows and isinstance(probe.space, spaces.MultiDiscrete):
        # A step shows its number, and not its one-hot form.
        count = len(probe.space)
    width = count // len(rows) if rows else 0
    own = [attribute(env, name) for name in ("column_names", "input_names") if rows]
    options = (given, *own, highway.column_names(env), _known(env)[0], [f"input {index}" for index in range(width)])
    columns = next(list(names) for names in options if names is not None and len(names) == width)
    if given and len(given) != width:
        return _checked(given, count, "--state-names"), columns
    ages = reversed(range(steps_on_first_axis(env, probe.key) or 1))
    names = [f"{name} t-{age}" if age else name for age in ages for name in attribute(env, "input_names") or _known(env)[0]]
    if len(names) == count and not given:
        return names, columns
    return [f"{row}, {column}" for row in rows for column in columns] or [f"input {index}" for index in range(count)], columns


def _checked(names: Sequence[str], count: int, flag: str) -> list[str]:
    if len(names) != count:
        argument = flag.strip("-").replace("-", "_")
        raise InputError(f"{flag} (or {argument}=) needs {count} names for this agent, and {len(names)} were given.")
    return list(names)
