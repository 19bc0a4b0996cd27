"""The zoo's flags and ours, parsed and checked."""

import argparse
import importlib.util
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import gymnasium as gym
import torch as th
from rl_zoo3.utils import StoreDict
from stable_baselines3.common.utils import get_device

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.hyperparams_path import CONFS
from sb3_attention.loading.environment import import_packages
from sb3_attention.policies.dotted import import_class
from sb3_attention.registry import NETWORKS, PRECISIONS, find_policy, is_dotted
from sb3_attention.zoo.expressions import read_pairs
from sb3_attention.zoo.patches import add_zoo_flags


class _Parser(argparse.ArgumentParser):
    def add_argument(self, *names: Any, **options: Any) -> argparse.Action:
        if options.get("action") is StoreDict:
            options["action"] = _StorePairs
        return super().add_argument(*names, **options)

    def error(self, message: str) -> NoReturn:
        # The zoo's usage takes forty lines.
        raise InputError(f"{message}. See --help.")


class _StorePairs(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, read_pairs(values, str(option_string)))


def parse_flags(argv: Sequence[str]) -> argparse.Namespace:
    """The arguments of ``sb3-attention train``. This also imports ``--gym-packages``."""
    parser = _Parser("sb3-attention train")
    add_zoo_flags(parser.add_argument)
    parser.set_defaults(log_folder=None)
    remarks = f"-conf also takes {', '.join(CONFS)}. With --policy, the default for -f is logs/NAME."
    add = parser.add_argument_group("sb3-attention", remarks).add_argument
    networks = f"{', '.join(NETWORKS)}, or a policy or extractor class, as in my_nets.CBAM"
    add("--policy", metavar="NAME", help=f"The network to train: {networks}")
    add("--native-env", action="store_true", help="Train Atari games on ALE's own vector environment")
    add("--precision", choices=PRECISIONS, help="bf16 runs updates under autocast (default: fp32)")
    add("--cuda-graphs", action="store_true", help="On a GPU, replay PPO's or A2C's passes as CUDA graphs")
    add("--fast", action="store_true", help="Whichever of these pay here, and a rollout buffer on a GPU")
    add("--env-seed", type=int, metavar="N", help="Seed environment i with N + i (default: N is --seed)")
    flags = parser.parse_args(argv)

    import_packages(flags.gym_packages)
    if flags.policy is not None:
        flags.policy = find_policy(flags.policy)
        if is_dotted(flags.policy):
            import_class(flags.policy)
    _check(flags)
    return flags


def _check(flags: argparse.Namespace) -> None:
    """Refuse what the zoo accepts, and then ignores or crashes on."""
    if flags.env not in gym.registry:
        raise InputError(f"Unknown environment {flags.env!r}.{did_you_mean(flags.env, gym.registry)}")
    for flag, count in (("--eval-episodes", flags.eval_episodes), ("--n-eval-envs", flags.n_eval_envs)):
        if count < 1 and (flags.eval_freq > 0 or flags.optimize_hyperparameters):
            raise InputError(f"{flag} {count} must be at least 1. --eval-freq -1 turns evaluation off.")
    if flags.log_interval == 0:
        raise InputError("--log-interval 0 must be at least 1, or -2 for no logging.")
    if flags.trial_id is not None and not (flags.storage and flags.study_name):
        raise InputError("--trial-id needs the --storage and --study-name of its search.")
    if flags.track and "wandb" not in sys.modules and importlib.util.find_spec("wandb") is None:
        raise InputError("--track needs wandb. Install it with: pip install wandb")
    if flags.seed >= 2**32:
        raise InputError(f"--seed must be below {2**32}.")
    if not 0 <= (flags.env_seed or 0) < 2**32:
        raise InputError(f"--env-seed must be from 0 to {2**32 - 1}.")
    try:
        th.empty(0, device=get_device(flags.device))
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot use --device {flags.device}: {reason}. Try auto, cpu or cuda.") from error
