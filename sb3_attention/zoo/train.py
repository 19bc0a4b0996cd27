"""The zoo's own ``train()``, with our flags and our experiment manager."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar
from unittest.mock import patch

import gymnasium as gym
import rl_zoo3.train
from rl_zoo3.exp_manager import ExperimentManager

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.hyperparams_path import named_conf
from sb3_attention.registry import NETWORKS, PRECISIONS, find_algorithm, find_network
from sb3_attention.zoo.manager import PolicyManager, import_packages

Manager = TypeVar("Manager", bound=PolicyManager)


def train(argv: Sequence[str], manager: Callable[..., ExperimentManager] = PolicyManager, prog: str | None = None) -> None:
    """
    Run the zoo's training command.

    :param argv: The zoo's flags and ours.
    :param manager: Makes the experiment manager from the zoo's arguments.
    :param prog: The command's name in ``--help``.
    """

    class Parser(argparse.ArgumentParser):
        def parse_args(self) -> argparse.Namespace:  # type: ignore[override]
            _add_flags(self)
            try:
                args = super().parse_args(argv)
            except (NameError, SyntaxError) as error:
                raise InputError(f"A KEY:VALUE flag takes Python, so quote its text, as in \"key:'text'\": {error}") from error
            return _checked(args)

        def error(self, message: str) -> NoReturn:
            # The zoo's usage takes forty lines.
            raise InputError(f"{message}. See --help.")

    # The zoo builds its parser and its manager inside one function, so these two names are the only way in.
    parsers = SimpleNamespace(ArgumentParser=lambda: Parser(prog))
    with patch.multiple(rl_zoo3.train, argparse=parsers, ExperimentManager=manager):
        rl_zoo3.train.train()


def make_manager(argv: Sequence[str], manager: Callable[..., Manager] = PolicyManager) -> Manager:  # type: ignore[assignment]
    """The manager that :func:`train` would use, before it has done anything."""

    class Made(Exception):
        pass

    def make_and_leave(*args: Any, **kwargs: Any) -> NoReturn:
        raise Made(manager(*args, **kwargs))

    try:
        train(argv, make_and_leave)
    except Made as made:
        return made.args[0]
    raise AssertionError("The zoo made no manager.")


def _add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "sb3-attention", "-conf also takes 'asf' and 'self-attention'. With --policy, the default for -f is logs/NAME."
    )
    group.add_argument("--policy", metavar="NAME", help=f"The network to train: {', '.join(NETWORKS)}")
    group.add_argument("--native-env", action="store_true", help="Train Atari games on ALE's own vector environment")
    group.add_argument("--precision", choices=PRECISIONS, help="bf16 runs updates under autocast (default: fp32)")
    group.add_argument("--fast", action="store_true", help="Whichever of --native-env and --precision bf16 pay here")
    parser.set_defaults(log_folder=None)


def _checked(args: Any) -> Any:
    """Settle what depends on the flags alone."""
    if args.policy is not None:
        args.policy = find_network(args.policy).name
        find_algorithm(args.algo)
    elif args.precision == "bf16":
        raise InputError("--precision bf16 needs --policy. The stock network is --policy baseline.")
    if args.log_folder is None:
        args.log_folder = os.path.join("logs", args.policy) if args.policy else "logs"
    if conf := named_conf(args.conf_file):
        if args.algo != "ppo":
            raise InputError(f"-conf {args.conf_file} holds settings for PPO. Use --algo ppo, or leave -conf out.")
        args.conf_file = str(conf)
    import_packages(args.gym_packages)
    if args.env not in gym.registry:
        raise InputError(f"Unknown environment {args.env!r}.{did_you_mean(args.env, gym.registry)}")
    if args.trained_agent and not (args.trained_agent.endswith(".zip") and os.path.isfile(args.trained_agent)):
        raise InputError(f"-i needs a model's .zip file, and {args.trained_agent} is not one.")
    args.progress = args.progress or sys.stdout.isatty()
    return args
