"""
The places where the zoo offers nothing to override.

Its ``train()`` builds its parser and its manager itself. That manager looks algorithms and samplers up in tables,
and names the classes of its evaluation callbacks.
"""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import rl_zoo3.exp_manager
import rl_zoo3.train
from rl_zoo3.callbacks import TrialEvalCallback
from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER
from rl_zoo3.utils import ALGOS as ALGOS
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback

from sb3_attention.loading.models import MASKABLE as MASKABLE

HYPERPARAMS_SAMPLER.setdefault(MASKABLE, HYPERPARAMS_SAMPLER["ppo"])
HYPERPARAMS_CONVERTER.setdefault(MASKABLE, HYPERPARAMS_CONVERTER["ppo"])


def run_zoo(parser: argparse.ArgumentParser, manager: Callable[..., Any]) -> None:
    """
    Run the zoo's ``train()``.

    :param parser: Gets the zoo's flags, and is then asked for the arguments.
    :param manager: Called in place of ``ExperimentManager``.
    """
    parsers = SimpleNamespace(ArgumentParser=lambda: parser)
    with _replaced(vars(rl_zoo3.train), {"argparse": parsers, "ExperimentManager": manager}):
        rl_zoo3.train.train()


def sampling_with(algo: str, sampler: Callable[..., dict[str, Any]]) -> contextlib.AbstractContextManager[None]:
    """Within it, the zoo's trials of ``algo`` take their hyperparameters from ``sampler``."""
    return _replaced(HYPERPARAMS_SAMPLER, {algo: sampler})


class _MaskableTrialEvalCallback(TrialEvalCallback, MaskableEvalCallback):
    pass


def evaluating_for(algo: str) -> contextlib.AbstractContextManager[None]:
    """Within it, the zoo makes evaluation callbacks that give MaskablePPO its masks."""
    masking = {"EvalCallback": MaskableEvalCallback, "TrialEvalCallback": _MaskableTrialEvalCallback}
    return _replaced(vars(rl_zoo3.exp_manager), masking if algo == MASKABLE else {})


@contextlib.contextmanager
def _replaced(table: dict[str, Any], entries: dict[str, Any]) -> Iterator[None]:
    before = {key: table[key] for key in entries}
    table.update(entries)
    try:
        yield
    finally:
        table.update(before)
