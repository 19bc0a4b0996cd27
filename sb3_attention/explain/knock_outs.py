"""Running a policy without its attention."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from stable_baselines3.common.policies import BasePolicy

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.explain.buffers import buffered_states
from sb3_attention.explain.frozen import FixedPattern, fixed_patterns
from sb3_attention.explain.play import playing, spare_environment
from sb3_attention.explain.probe import PolicyInput, Probe, likely_keys
from sb3_attention.explain.weights import capture
from sb3_attention.nn import AttentionWeights
from sb3_attention.nn.foreign import tapped
from sb3_attention.nn.weights import Watcher
from sb3_attention.policies.spaces import random_observations
from sb3_attention.policies.trained.outputs import policy_of

FROZEN = "frozen"
#: The states over which weights are averaged, by default.
SAMPLES = 100


class KnockOut(NamedTuple):
    """
    :param label: Its name in a figure.
    :param description: It completes "The return falls with ...".
    :param replacement: Gives the function that replaces a marker's weights. That of ``FROZEN`` comes from :func:`frozen`.
    """

    label: str
    description: str
    applies_to: Callable[[AttentionWeights], bool]
    replacement: Callable[[AttentionWeights], Watcher] = lambda marker: marker.uniform


KNOCK_OUTS = {
    "self-attention": KnockOut(
        "uniform self-attention", "every position or token attending equally to all", lambda marker: marker.is_self_attention
    ),
    "action-gates": KnockOut(
        "all actions' weights alike",
        "every action given the mean of the actions' weights",
        lambda marker: "action" in marker.per and not marker.is_self_attention,
        lambda marker: marker.shared,
    ),
    "uniform-gates": KnockOut(
        "uniform weights",
        "each gate's or query's weights replaced by their mean",
        lambda marker: not marker.is_self_attention and marker.over != "steps",
    ),
    "memory": KnockOut(
        "no memory", "each step seeing itself alone", lambda marker: marker.over == "steps", lambda marker: marker.latest
    ),
    FROZEN: KnockOut("frozen weights", "the same weights in every state", lambda marker: True),
}


@contextlib.contextmanager
def knocked_out(model: Any, name: str, env: Any = None, *, use_masking: bool = True) -> Iterator[None]:
    """
    Within the block, the model runs without some of its attention. Its parameters do not change.

    :param model: An SB3 model or its policy.
    :param name: ``"self-attention"`` makes the weights uniform wherever positions or tokens attend to each other.
        ``"uniform-gates"`` does so for gates and queries. ``"action-gates"`` gives every action the mean of the
        actions' weights. ``"memory"`` has each step attend to itself alone. ``"frozen"`` gives every state
        the actor's mean weights over 100 states.
        Any other key of :func:`attention` makes those weights alone uniform, in every call of their layer.
    :param env: It is reset, and the agent plays 1,000 steps in it for those states. By default they come from the model's
        rollout or replay buffer, or else from the environment with which it was last loaded or played, unless it trains there.
    :param use_masking: ``False`` plays without a MaskablePPO agent's action masks.
    """
    policy = policy_of(model)
    with tapped(policy) as markers, contextlib.ExitStack() as hooks:
        names = {path: [*_applying_to(marker), marker.name_at(path)] for path, marker in markers.items()}
        chosen = [marker for path, marker in markers.items() if name in (*names[path], path)]
        if not chosen:
            able = dict.fromkeys(each for own in names.values() for each in own)
            advice = f"It has: {', '.join(able)}." if able else "It has no attention that is marked."
            raise InputError(f"This policy has no {name!r} to knock out.{did_you_mean(name, able)} {advice}")
        if isinstance(policy, BasePolicy) and not _markers_in_use(policy).intersection(chosen):
            raise InputError(
                f"Knocking out {name!r} would do nothing: its layer never runs. Mark one that the weights go through."
            )
        if name == FROZEN:
            states = _states_at_hand(model, use_masking) if env is None else _played_states(model, env, use_masking)
            hooks.enter_context(frozen(model, fixed_patterns(Probe(model, states, key=likely_keys(policy)[0]))[0]))
        else:
            for marker in chosen:
                replacement = KNOCK_OUTS[name].replacement(marker) if name in KNOCK_OUTS else marker.uniform
                hooks.enter_context(marker.watch(replacement, first=True))
        yield


@contextlib.contextmanager
def frozen(model: Any, patterns: Sequence[FixedPattern]) -> Iterator[None]:
    """Within the block, these take the place of the weights."""
    with tapped(policy_of(model)) as markers, contextlib.ExitStack() as hooks:
        for path in {each.path for each in patterns}:
            hooks.enter_context(markers[path].watch(_in_turn([each for each in patterns if each.path == path]), first=True))
        yield


def _in_turn(patterns: Sequence[FixedPattern]) -> Watcher:
    """A marker may be called several times in a pass, as by each layer of a memory."""
    turns = itertools.cycle(patterns)
    return lambda weights, mask: next(turns).replace(weights, mask)


def _played_states(model: Any, env: Any, use_masking: bool) -> PolicyInput:
    with playing(model, env, True, use_masking) as player:
        return player.sample(SAMPLES, 0)[0]


def _states_at_hand(model: Any, use_masking: bool) -> PolicyInput:
    """Playing in the training environment would add episodes to its logs, and cut those that are under way."""
    if (states := buffered_states(model, SAMPLES)) is not None:
        return states
    need, fix = f"'frozen' averages the weights over {SAMPLES} states", "Give one, as in knocked_out(model, 'frozen', env)."
    if (env := spare_environment(model)) is None:
        raise InputError(f"{need}. This model's buffer holds too few, and it has no environment to spare for playing. {fix}")
    try:
        return _played_states(model, env, use_masking)
    except InputError:
        raise
    except Exception as error:  # Each closed environment raises something else.
        raise InputError(f"{need}, and the model's last environment failed, as a closed one does: {error!r}. {fix}") from error


def knock_outs_for(probe: Probe) -> list[str]:
    """Those that change any attention that the probe's target uses. A lone action shares its weights already."""
    captured = capture(probe.select(slice(1)), every_key=True).values()
    found = {
        name for each in captured for name in _applying_to(each.marker) if name != "action-gates" or each.differs_by_action
    }
    return [name for name in KNOCK_OUTS if name in found]


def _applying_to(marker: AttentionWeights) -> list[str]:
    return [name for name, knock_out in KNOCK_OUTS.items() if knock_out.applies_to(marker)]


def _markers_in_use(policy: BasePolicy) -> set[AttentionWeights]:
    """Those that a trial batch goes through. Capturing their weights also checks their axes."""
    given = PolicyInput(random_observations(policy.observation_space, 2))
    probes = [Probe(policy, given, target, likely_keys(policy)[0]) for target in ("action", "value")]
    return {each.marker for probe in probes for each in capture(probe, every_key=True).values()}
