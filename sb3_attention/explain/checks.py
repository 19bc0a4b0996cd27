"""Does a map reflect the decision, and does the agent use its attention?"""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_attention.errors import InputError
from sb3_attention.explain import weights
from sb3_attention.explain.environment import id_of
from sb3_attention.explain.faithfulness import FRACTIONS, distance, tested_maps
from sb3_attention.explain.knock_outs import KNOCK_OUTS, applying_to, knocked_out
from sb3_attention.explain.marks import copy_marks
from sb3_attention.explain.play import Sight, playing, watch
from sb3_attention.explain.probe import Probe
from sb3_attention.explain.trials import Trials
from sb3_attention.explain.verdict import CheckResult
from sb3_attention.policies.resolve import policy_name
from sb3_attention.policies.trained.outputs import policy_of
from sb3_attention.progress import progress_lines

PROGRESS = "{:,} of at most {:,} episodes"
# Neighbouring steps are nearly the same observation.
SAMPLE_EVERY = 10


def check(
    model: Any,
    env: Any,
    samples: int = 100,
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
        steps = itertools.compress(watch([player], seed, render=False), _sampled_steps(samples, seed))
        sights = [step.sights[0] for step in steps]
        sight, deciding = _batched(sights), [each.deciding_row for each in sights]
        probe, untrained = sight.probe(key=key), Sight(_untrained(model, seed), sight.obs, sight.context).probe(key=key)
        result: dict[str, Any] = {"model": None, "env": id_of(player.env), "policy": policy_name(probe.policy)}
        result |= {"samples": samples, "key": probe.key, "deterministic": deterministic, "fractions": list(FRACTIONS)}
        result["methods"] = {}
        with probe.undisturbed(), untrained.undisturbed():
            trials = Trials(player, _knock_outs(probe), episodes, max_episodes, max_steps, seed, on_progress)
            trials.show_progress()
            for method, found in tested_maps(probe, untrained, deciding, deterministic, seed):
                result["methods"][method] = found
                trials.show_progress()
            result |= trials.run()
            decision = probe.decision(probe.outputs(), deterministic)
            for name, found in result["knock_outs"].items():
                with knocked_out(model, name):
                    without = probe.decision(probe.outputs(), deterministic)
                found["decision_change"] = float(distance(probe, decision, without).mean())
    return CheckResult(result)


def check_sizes(samples: int, episodes: int | None, max_steps: int | None, max_episodes: int | None) -> None:
    if not (2 <= samples <= 2000 and (episodes is None or 2 <= episodes <= 200) and (max_steps is None or max_steps >= 1)):
        raise InputError("samples must be from 2 to 2,000, episodes from 2 to 200, and max_steps at least 1.")
    if max_episodes is not None and max_episodes < (episodes or 2):
        raise InputError(f"max_episodes is the most episodes of a test, so it must be at least {episodes or 2}.")


def _sampled_steps(samples: int, seed: int) -> list[bool]:
    """One step at random from each stretch. A fixed stride would see only one moment of an episode that it divides."""
    chosen = np.random.default_rng(seed).integers(SAMPLE_EVERY, size=(samples, 1))
    return (chosen == np.arange(SAMPLE_EVERY)).ravel().tolist()


def _knock_outs(probe: Probe) -> list[str]:
    """Those that change any attention that the actor uses."""
    readings = weights.observe(probe.rows(slice(1)), every_key=True).values()
    found = {
        name for each in readings for name in applying_to(each.marker) if name != "action-gates" or each.differs_by_action
    }
    return [name for name in KNOCK_OUTS if name in found]


def _untrained(model: Any, seed: int) -> Any:
    """The same architecture, freshly initialised. Not from the training seed, whose start the agent still resembles."""
    th.manual_seed(((getattr(model, "seed", None) or 0) + seed + 1) % 2**32)
    policy = policy_of(model)
    trained = {name: tensor.clone() for name, tensor in policy.state_dict().items()}
    try:
        with th.no_grad():
            # An extractor may hold one module for all its instances, which building initialises afresh.
            fresh = copy.deepcopy(_rebuilt(model))
    finally:
        policy.load_state_dict(trained)
    copy_marks(policy, fresh)
    return fresh.to(policy.device)


def _rebuilt(model: Any) -> Any:
    if not isinstance(model, BaseAlgorithm):
        return type(model)(**model._get_constructor_parameters())
    twin = copy.copy(model)
    # A seed would also reseed the model's environment.
    twin.seed = None
    twin._setup_model()
    return twin.policy


def _batched(sights: Sequence[Sight]) -> Sight:
    def joined(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], dict):
            return {key: joined([part[key] for part in parts]) for key in parts[0]}
        if isinstance(parts[0], tuple):
            # The actor's LSTM state, whose second axis is the batch.
            return tuple(th.cat(halves, dim=1) for halves in zip(*(part.pi for part in parts), strict=True))
        return None if parts[0] is None else np.concatenate(parts)

    return Sight(sights[0].model, joined([sight.obs for sight in sights]), joined([sight.context for sight in sights]))
