"""The zoo's own ``train()``, with our flags and our experiment manager."""

import argparse
import importlib.util
import os
import re
import sys
import uuid
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar

import gymnasium as gym
import rl_zoo3.utils
import torch as th
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import StoreDict
from stable_baselines3.common.utils import get_device

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.hyperparams_path import CONFS, named_conf
from sb3_attention.loading.environment import import_packages
from sb3_attention.policies.dotted import import_class
from sb3_attention.registry import NETWORKS, PRECISIONS, find_algorithm, find_policy, is_dotted, short_name
from sb3_attention.zoo.classes import quote_extractor
from sb3_attention.zoo.continuing import settle_continued
from sb3_attention.zoo.manager import PolicyManager
from sb3_attention.zoo.pairs import read_pair
from sb3_attention.zoo.seam import MASKABLE, run_zoo

Manager = TypeVar("Manager", bound=PolicyManager)


def train(argv: Sequence[str], manager: Callable[..., ExperimentManager] = PolicyManager, prog: str | None = None) -> None:
    """
    Run the zoo's training command.

    :param argv: The zoo's flags and ours.
    :param manager: Makes the experiment manager from the zoo's arguments.
    :param prog: The command's name in ``--help``.
    """
    run_zoo(_Parser(argv, prog, track=True), manager)


def make_manager(argv: Sequence[str], manager: Callable[..., Manager]) -> Manager:
    """The manager that :func:`train` would use, before it has done anything."""
    made: list[Manager] = []

    def keep(*args: Any, **kwargs: Any) -> SimpleNamespace:
        made.append(manager(*args, **kwargs))
        # The zoo ends when it is given no model to train.
        return SimpleNamespace(setup_experiment=lambda: (None, {}))

    run_zoo(_Parser(argv, None, track=False), keep)
    return made[0]


class _Parser(argparse.ArgumentParser):
    """
    Takes the zoo's flags, adds ours, and reads ``argv`` in place of the process's own.

    :param track: Whether ``--track`` may open a Weights & Biases run.
    """

    def __init__(self, argv: Sequence[str], prog: str | None, track: bool) -> None:
        super().__init__(prog)
        self.argv, self.track = argv, track

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        _add_flags(self)
        parsed = super().parse_args(self.argv)
        _check_flags(parsed)
        parsed.track &= self.track
        return _checked(parsed)

    def add_argument(self, *flags: Any, **options: Any) -> argparse.Action:
        if options.get("action") is StoreDict:
            options["action"] = _Hyperparams if "--hyperparams" in flags else _Pairs
        return super().add_argument(*flags, **options)

    def error(self, message: str) -> NoReturn:
        # The zoo's usage takes forty lines.
        raise InputError(f"{message}. See --help.")


class _Pairs(StoreDict):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, dict(read_pair(word, str(option_string)) for word in values))


class _Hyperparams(_Pairs):
    """``-params``, which may name a class that nothing has imported."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        words = []
        for word in values:
            key, _, text = word.partition(":")
            if key == "policy_kwargs":
                word = f"{key}:{quote_extractor(text, vars(rl_zoo3.utils))}"
            elif key == "policy" and re.fullmatch(r"\w+([.:]\w+)+", text):
                word = f"{key}:{text!r}"
            words.append(word)
        super().__call__(parser, namespace, words, option_string)


def _add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "sb3-attention",
        "-conf also takes 'asf', 'self-attention' and 'action-queries'. With --policy, the default for -f is logs/NAME.",
    )
    group.add_argument(
        "--policy",
        metavar="NAME",
        help=f"The network to train: {', '.join(NETWORKS)}, or a policy or extractor class, as in my_nets.CBAM",
    )
    group.add_argument("--native-env", action="store_true", help="Train Atari games on ALE's own vector environment")
    group.add_argument("--precision", choices=PRECISIONS, help="bf16 runs updates under autocast (default: fp32)")
    group.add_argument("--cuda-graphs", action="store_true", help="On a GPU, replay PPO's or A2C's passes as CUDA graphs")
    group.add_argument("--fast", action="store_true", help="Whichever of these pay here, and a rollout buffer on a GPU")
    group.add_argument("--env-seed", type=int, metavar="N", help="Seed environment i with N + i (default: N is --seed)")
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
    if args.track and "wandb" not in sys.modules and importlib.util.find_spec("wandb") is None:
        raise InputError("--track needs wandb. Install it with: pip install wandb")


def _checked(args: Any) -> Any:
    """Settle what depends on the flags alone."""
    import_packages(args.gym_packages)
    if args.policy is not None:
        args.policy = find_policy(args.policy)
        if is_dotted(args.policy):
            import_class(args.policy)
    if args.trained_agent:
        settle_continued(args)
    elif args.policy is None and named_conf(args.conf_file) == CONFS["action-queries"]:
        # Its entries name the class for PPO, and MaskablePPO has another.
        args.policy = "action-queries"
    if args.policy is not None:
        find_algorithm(args.algo)
    elif args.precision == "bf16" or args.cuda_graphs:
        flag = "--cuda-graphs" if args.cuda_graphs else "--precision bf16"
        raise InputError(f"{flag} needs --policy NAME. For the stock network, that is baseline.")
    if args.log_folder is None:
        args.log_folder = os.path.join("logs", short_name(args.policy)) if args.policy else "logs"
    if conf := named_conf(args.conf_file):
        if args.algo not in ("ppo", MASKABLE):
            raise InputError(f"-conf {args.conf_file} holds settings for PPO. Use --algo ppo, or leave -conf out.")
        args.conf_file = str(conf)
    if args.env not in gym.registry:
        raise InputError(f"Unknown environment {args.env!r}.{did_you_mean(args.env, gym.registry)}")
    if args.seed >= 2**32:
        raise InputError(f"--seed must be below {2**32}.")
    if not 0 <= (args.env_seed or 0) < 2**32:
        raise InputError(f"--env-seed must be from 0 to {2**32 - 1}.")
    try:
        th.empty(0, device=get_device(args.device))
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"Cannot use --device {args.device}: {str(error).splitlines()[0]}. Try auto, cpu or cuda.") from error
    # The zoo writes it to args.yml, where reports tell a run from its copies by it.
    args.run_id = uuid.uuid4().hex
    args.progress = args.progress or sys.stdout.isatty()
    return args
