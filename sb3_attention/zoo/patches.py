"""
The places where the zoo offers nothing to override.

Its ``train()`` builds its parser and its manager itself. That manager looks samplers up in a table,
and names the classes of its evaluation callbacks.
"""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NoReturn

import rl_zoo3.exp_manager
import rl_zoo3.train
from rl_zoo3.callbacks import TrialEvalCallback
from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback

from sb3_attention.loading.models import MASKABLE

HYPERPARAMS_SAMPLER.setdefault(MASKABLE, HYPERPARAMS_SAMPLER["ppo"])
HYPERPARAMS_CONVERTER.setdefault(MASKABLE, HYPERPARAMS_CONVERTER["ppo"])


class _FlagsAdded(Exception):
    """Ends the zoo's ``train()`` where it would read the command line."""


def add_zoo_flags(add_argument: Callable[..., Any]) -> None:
    """Call ``add_argument`` with each flag of the zoo's ``train()``."""

    def stop() -> NoReturn:
        raise _FlagsAdded

    with contextlib.suppress(_FlagsAdded):
        _train_with(SimpleNamespace(add_argument=add_argument, parse_args=stop))


def run_zoo(args: argparse.Namespace, make_manager: Callable[..., Any]) -> None:
    """
    Run the zoo's ``train()``, which seeds, sets the threads and opens the tracker.

    :param args: In place of the command line.
    :param make_manager: In place of ``ExperimentManager``.
    """
    _train_with(SimpleNamespace(add_argument=lambda *_, **__: None, parse_args=lambda: args), ExperimentManager=make_manager)


def _train_with(parser: SimpleNamespace, **names: Any) -> None:
    with replaced(vars(rl_zoo3.train), {"argparse": SimpleNamespace(ArgumentParser=lambda: parser), **names}):
        rl_zoo3.train.train()


class _MaskableTrialEvalCallback(TrialEvalCallback, MaskableEvalCallback):
    pass


def masked_evaluation(algo: str) -> contextlib.AbstractContextManager[None]:
    """Within it, the zoo makes evaluation callbacks that give MaskablePPO its masks."""
    masking = {"EvalCallback": MaskableEvalCallback, "TrialEvalCallback": _MaskableTrialEvalCallback}
    return replaced(vars(rl_zoo3.exp_manager), masking if algo == MASKABLE else {})


@contextlib.contextmanager
def replaced(table: dict[str, Any], entries: dict[str, Any]) -> Iterator[None]:
    """Within it, ``table`` has these entries in place of its own."""
    before = {key: table[key] for key in entries}
    table.update(entries)
    try:
        yield
    finally:
        table.update(before)
