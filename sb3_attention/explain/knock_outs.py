"""Running a policy without its attention."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from gymnasium.vector.utils import batch_space
from stable_baselines3.common.policies import BasePolicy

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.explain.maps import default_key
from sb3_attention.explain.probe import Probe
from sb3_attention.explain.weights import is_self_attention, name_of, observe
from sb3_attention.nn import AttentionWeights
from sb3_attention.nn.foreign import tapped
from sb3_attention.policies.trained.outputs import policy_of

KNOCK_OUTS = {
    "self-attention": "every position or token attending equally to all",
    "action-gates": "every action given the mean of the actions' weights",
    "uniform-gates": "each gate's or query's weights replaced by their mean",
}


def applying_to(weights: AttentionWeights) -> list[str]:
    if is_self_attention(weights):
        return ["self-attention"]
    return [*["action-gates"] * ("action" in weights.per), "uniform-gates"]


@contextlib.contextmanager
def knocked_out(model: Any, name: str) -> Iterator[None]:
    """
    Within the block, the model runs without some of its attention. Its parameters do not change.

    :param model: An SB3 model or its policy.
    :param name: ``"self-attention"`` makes the weights uniform wherever positions or tokens attend to each other.
        ``"uniform-gates"`` does so for all other weights. ``"action-gates"`` gives every action the mean of the
        actions' weights. A key of :func:`attention` makes those weights alone uniform, in every call of their layer.
    """
    with tapped(policy_of(model)) as found, contextlib.ExitStack() as hooks:
        names = {path: [*applying_to(weights), name_of(path, weights)] for path, weights in found.items()}
        chosen = [weights for path, weights in found.items() if name in (*names[path], path)]
        if not chosen:
            able = dict.fromkeys(each for own in names.values() for each in own)
            advice = (
                f"{did_you_mean(name, able)} It has: {', '.join(able)}." if able else " It has no attention that is marked."
            )
            raise InputError(f"This policy has no {name!r} to knock out.{advice}")
        if isinstance(policy_of(model), BasePolicy) and not _at_work(policy_of(model)).intersection(chosen):
            raise InputError(
                f"Knocking out {name!r} would do nothing: its layer never runs. Mark one that the weights go through."
            )
        for weights in chosen:
            hooks.enter_context(weights.watch(weights.shared if name == "action-gates" else weights.uniform, first=True))
        yield


def _at_work(policy: BasePolicy) -> set[AttentionWeights]:
    """The weights that a trial batch goes through. Reading them also checks their axes."""
    space = batch_space(copy.deepcopy(policy.observation_space), 2)
    space.seed(0)
    obs, found = space.sample(), set[AttentionWeights]()
    for target in ("action", "value"):
        probe = Probe(policy, obs, target, key=default_key(policy))
        with probe.undisturbed():
            found |= {reading.marker for reading in observe(probe, every_key=True).values()}
    return found
