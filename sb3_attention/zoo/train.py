"""The zoo's own ``train()``, with our flags and our experiment manager."""

import argparse
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar
from unittest.mock import patch

import gymnasium as gym
import rl_zoo3.train
import torch as th
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import ALGOS, StoreDict
from stable_baselines3.common.utils import get_device

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.hyperparams_path import named_conf
from sb3_attention.policies.resolve import policy_name
from sb3_attention.policies.tuned import TunedPolicy
from sb3_attention.registry import NETWORKS, PRECISIONS, find_algorithm, find_network
from sb3_attention.runs.history import describe_parent
from sb3_attention.typed_numbers import may_be_thousands
from sb3_attention.zoo.manager import PolicyManager, import_packages
from sb3_attention.zoo.models import load_model

Manager = TypeVar("Manager", bound=PolicyManager)


def train(
    argv: Sequence[str], manager: Callable[..., ExperimentManager] = PolicyManager, prog: str | None = None, track: bool = True
) -> None:
    """
    Run the zoo's training command.

    :param argv: The zoo's flags and ours.
    :param manager: Makes the experiment manager from the zoo's arguments.
    :param prog: The command's name in ``--help``.
    :param track: Whether ``--track`` may open a Weights & Biases run.
    """

    class Parser(argparse.ArgumentParser):
        def parse_args(self) -> argparse.Namespace:  # type: ignore[override]
            _add_flags(self)
            args = super().parse_args(argv)
            _check_flags(args)
            args.track &= track
            return _checked(args)

        def add_argument(self, *flags: Any, **options: Any) -> argparse.Action:
            if options.get("action") is StoreDict:
                options["action"] = _Pairs
            return super().add_argument(*flags, **options)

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
        train(argv, make_and_leave, track=False)
    except Made as made:
        return made.args[0]
    raise AssertionError("The zoo made no manager.")


class _Pairs(StoreDict):
    """The zoo's ``KEY:VALUE`` words. A value is Python, unless it is one that a file would read otherwise."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        pairs: dict[str, Any] = {}
        for word in values:
            key, _, text = word.partition(":")
            if may_be_thousands(text):
                pairs[key] = text
                continue
            python = text.capitalize() if text in ("true", "false") else re.sub(r"^0+(?=\d+$)", "", text)
            try:
                super().__call__(parser, namespace, [f"{key}:{python}"], option_string)
            except (NameError, SyntaxError) as error:
                raise InputError(
                    f"Cannot read {option_string} {word}: {error}. A value is Python, so write numbers like 0.01, "
                    f"""and quote its text, as in "{key}:'text'"."""
                ) from error
            pairs |= getattr(namespace, self.dest)
        setattr(namespace, self.dest, pairs)


def _add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "sb3-attention", "-conf also takes 'asf' and 'self-attention'. With --policy, the default for -f is logs/NAME."
    )
    group.add_argument("--policy", metavar="NAME", help=f"The network to train: {', '.join(NETWORKS)}")
    group.add_argument("--native-env", action="store_true", help="Train Atari games on ALE's own vector environment")
    group.add_argument("--precision", choices=PRECISIONS, help="bf16 runs updates under autocast (default: fp32)")
    group.add_argument("--fast", action="store_true", help="Whichever of --native-env and --precision bf16 pay here")
    parser.set_defaults(log_folder=None)


def _check_flags(args: Any) -> None:
    """Refuse what the zoo accepts, and then ignores or crashes on in mid-run."""
    evaluates = args.eval_freq > 0 or args.optimize_hyperparameters
    for flag, count in (("--eval-episodes", args.eval_episodes), ("--n-eval-envs", args.n_eval_envs)):
        if evaluates and count < 1:
            raise InputError(f"{flag} {count} must be at least 1. --eval-freq -1 turns evaluation off.")
    if args.log_interval == 0:
        raise InputError("--log-interval 0 must be at least 1, or -2 for no logging.")
    if args.trial_id is not None and not (args.storage and args.study_name):
        raise InputError("--trial-id needs the --storage and --study-name of its search.")
    uses_tensorboard = (args.track or args.tensorboard_log) and not args.optimize_hyperparameters
    for package in ["wandb"] * args.track + ["tensorboard"] * bool(uses_tensorboard):
        if package not in sys.modules and importlib.util.find_spec(package) is None:
            raise InputError(f"{'--track' if args.track else '-tb'} needs {package}. Install it with: pip install {package}")


def _checked(args: Any) -> Any:
    """Settle what depends on the flags alone."""
    import_packages(args.gym_packages)
    if args.trained_agent:
        _check_continued(args)
    if args.policy is not None:
        args.policy = find_network(args.policy).name
        find_algorithm(args.algo)
    elif args.precision == "bf16":
        raise InputError("--precision bf16 needs --policy NAME. For the stock network, that is baseline.")
    if args.log_folder is None:
        args.log_folder = os.path.join("logs", args.policy) if args.policy else "logs"
    if conf := named_conf(args.conf_file):
        if args.algo != "ppo":
            raise InputError(f"-conf {args.conf_file} holds settings for PPO. Use --algo ppo, or leave -conf out.")
        args.conf_file = str(conf)
    if args.env not in gym.registry:
        raise InputError(f"Unknown environment {args.env!r}.{did_you_mean(args.env, gym.registry)}")
    if args.seed >= 2**32:
        raise InputError(f"--seed must be below {2**32}.")
    try:
        th.empty(0, device=get_device(args.device))
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"Cannot use --device {args.device}: {str(error).splitlines()[0]}. Try auto, cpu or cuda.") from error
    args.progress = args.progress or sys.stdout.isatty()
    return args


def _check_continued(args: Any) -> None:
    """The zoo trains the policy in ``-i``'s file, whatever else it is told."""
    path = args.trained_agent
    if not (path.endswith(".zip") and os.path.isfile(path)):
        raise InputError(f"-i needs a model's .zip file, and {path} is not one.")
    model = load_model(path, None)
    args.parent = describe_parent(Path(path), model.num_timesteps)
    found, ours = policy_name(model.policy), isinstance(model.policy, TunedPolicy)
    # These pairs store the same things.
    alike = [{"PPO", "A2C"}, {"TD3", "DDPG"}]
    if len(pair := {type(model).__name__, ALGOS[args.algo].__name__}) > 1 and pair not in alike:
        raise InputError(f"{path} was trained with {type(model).__name__}, and --algo {args.algo} cannot continue it.")
    if args.policy is None and ours and found in NETWORKS:
        args.policy = found
    if args.policy is not None and find_network(args.policy).name != found:
        raise InputError(
            f"{path} holds the policy {found!r}, and -i cannot change it to {args.policy!r}. Leave out --policy, or -i."
        )
    if not ours and args.precision == "bf16":
        raise InputError(f"{path} holds one of SB3's own policies, which need --precision fp32.")
    if not ours:
        args.precision = "fp32"
    if "policy_kwargs" in (args.hyperparams or {}):
        print("-i keeps the policy_kwargs of its file, so those of -params have no effect.")
