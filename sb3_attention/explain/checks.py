"""Does a map reflect the decision, and does the agent use its attention?"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_attention.errors import InputError
from sb3_attention.explain.environment import id_of
from sb3_attention.explain.faithfulness import FRACTIONS, judge_maps
from sb3_attention.explain.frozen import fixed_patterns
from sb3_attention.explain.knock_outs import FROZEN, SAMPLES, frozen, knock_outs_for, knocked_out
from sb3_attention.explain.memory import judge_memory
from sb3_attention.explain.play import playing
from sb3_attention.explain.probe import Probe
from sb3_attention.explain.targets import decision, distance
from sb3_attention.explain.trials import Trials
from sb3_attention.explain.verdict import CheckResult
from sb3_attention.nn.foreign import mark, mark_of
from sb3_attention.policies.migrations import as_saved
from sb3_attention.policies.resolve import policy_name
from sb3_attention.policies.trained.outputs import policy_of
from sb3_attention.progress import progress_lines

PROGRESS = "{:,} of at most {:,} episodes"


def check(
    model: Any,
    env: Any,
    samples: int = SAMPLES,
    episodes: int | None = None,
    max_steps: int | None = None,
    *,
    max_episodes: int | None = None,
    key: str | None = None,
    deterministic: bool = True,
    use_masking: bool = True,
    seed: int = 0,
    on_progress: Callable[[int, int], None] | None = None,
) -> CheckResult:
    """
    Test whether an agent's maps reflect its decisions, and whether it needs its observations and its attention.

    Each test of the return answers yes, no or cannot tell. It starts with 10 episodes, and doubles them until it can tell
    or has spent its budget. The model and any normalisation statistics stay as they were.

    :param model: An SB3 model or its policy, with or without attention.
    :param env: A Gymnasium environment or a ``VecEnv``, wrapped as in training. Several at once are quicker.
    :param samples: The number of observations from the agent's own play on which maps and decisions are compared.
        Their mean weights are those of the knock-out ``frozen``.
    :param episodes: Play just this many for each test or, with ``max_episodes``, start with this many.
    :param max_steps: The step at which to cut an episode. A test with a cut episode cannot tell. By default episodes are
        whole, but one that reaches 100,000 steps is taken never to end.
    :param max_episodes: The budget of each test. The default is 1,000, or about 200,000 steps if that is fewer episodes.
        For an observation of over 10,000 numbers, as on Atari, it is 50,000 steps.
    :param key: The key of a Dict observation whose maps to test. The default is its only image, or its only key.
    :param deterministic: Play by the best action, as ``evaluate_policy`` does, and judge decisions by that alone.
    :param use_masking: ``False`` plays a MaskablePPO agent without action masks.
    :param on_progress: Gets the episodes played, and the most that there may be. By default a check that takes over five
        seconds prints them to standard error.
    """
    check_sizes(samples, episodes, max_steps, max_episodes)
    on_progress = on_progress or progress_lines("Checking", PROGRESS)
    with playing(model, env, deterministic, use_masking) as player:
        given, deciding_rows, deciding_ages = player.sample(samples, seed)
        probe, untrained = (Probe(each, given, key=key) for each in (model, _untrained(model, seed)))
        result: dict[str, Any] = {"model": None, "env": id_of(player.env), "policy": policy_name(probe.policy)}
        result |= {"samples": samples, "key": probe.key, "deterministic": deterministic, "fractions": list(FRACTIONS)}
        result["methods"] = {}
        knock_outs = {name: functools.partial(knocked_out, model, name) for name in knock_outs_for(probe)}
        result["fixed_share"] = {}
        if knock_outs:
            patterns, result["fixed_share"] = fixed_patterns(probe)
            knock_outs[FROZEN] = functools.partial(frozen, model, patterns)
        trials = Trials(player, knock_outs, episodes, max_episodes, max_steps, seed, on_progress)
        trials.show_progress()
        for method, found in judge_maps(probe, untrained, deciding_rows, deterministic, seed):
            result["methods"][method] = found
            trials.show_progress()
        if "memory" in knock_outs:
            result["memory"] = judge_memory(probe, deciding_ages, deterministic)
        result |= trials.run()
        intact = decision(probe, deterministic)
        for name, found in result["knock_outs"].items():
            with knock_outs[name]():
                found["decision_change"] = float(distance(probe, intact, decision(probe, deterministic)).mean())
    return CheckResult(result)


def check_sizes(samples: int, episodes: int | None, max_steps: int | None, max_episodes: int | None) -> None:
    if not (2 <= samples <= 2000 and (episodes is None or 2 <= episodes <= 200) and (max_steps is None or max_steps >= 1)):
        raise InputError("samples must be from 2 to 2,000, episodes from 2 to 200, and max_steps at least 1.")
    if max_episodes is not None and max_episodes < (episodes or 2):
        raise InputError(f"max_episodes is the most episodes of a test, so it must be at least {episodes or 2}.")


def _untrained(model: Any, seed: int) -> Any:
    """The same architecture, freshly initialised. Not from the training seed, whose start the agent still resembles."""
    th.manual_seed(((getattr(model, "seed", None) or 0) + seed + 1) % 2**32)
    policy, twin = policy_of(model), copy.copy(model)
    # An extractor may hold one module for all its instances, which building initialises afresh.
    trained = copy.deepcopy(policy.state_dict())
    try:
        with th.no_grad(), as_saved():
            if isinstance(twin, BaseAlgorithm):
                # A seed would also reseed the model's environment.
                twin.seed = None
                twin._setup_model()
            else:
                twin = type(policy)(**policy._get_constructor_parameters())
            fresh = copy.deepcopy(policy_of(twin))
    finally:
        policy.load_state_dict(trained)
    layers = dict(policy.named_modules())
    for path, layer in fresh.named_modules():
        if path in layers and (marker := mark_of(layers[path])):
            mark(layer, copy.deepcopy(marker))
    return fresh.to(policy.device)
