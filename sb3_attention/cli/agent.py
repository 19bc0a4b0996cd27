"""The flags of the commands that play a saved agent."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sb3_attention.cli.common import positive, seed
from sb3_attention.errors import InputError

_CHANGES = ("env_kwargs", "env_wrapper", "vec_env_wrapper", "frame_stack", "vecnormalize", "deterministic")


def add_flags(parser: argparse.ArgumentParser, marks: bool = False) -> None:
    """:param marks: Whether the command looks at attention."""
    group = parser.add_argument_group(
        "playing", "A run folder says how to build the environment. A lone zip file needs these."
    )
    add = group.add_argument
    add("--env", metavar="ID", help="Id, or module:Id or module:Class to import the module first")
    add("--gym-packages", nargs="+", default=[], metavar="MODULE", help="modules to import first")
    add("--env-kwargs", nargs="+", metavar="KEY:VALUE", help="arguments of the environment")
    wrappers: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": ("CLASS", "KEY:VALUE")}
    add("--env-wrapper", help="wrappers by dotted name, innermost first, each followed by its arguments", **wrappers)
    add("--vec-env-wrapper", help="the same, around the VecEnv", **wrappers)
    add("--frame-stack", type=positive, metavar="N", help="stack frames with VecFrameStack")
    add("--vecnormalize", type=Path, metavar="FILE", help="the file that VecNormalize.save wrote")
    way = group.add_mutually_exclusive_group().add_argument
    way(
        "--deterministic", action="store_true", default=None, help="take the best action (default, but for Atari and MiniGrid)"
    )
    way("--stochastic", action="store_false", default=None, dest="deterministic", help="sample the actions")
    add("--no-masking", action="store_false", dest="use_masking", help="play a MaskablePPO agent without action masks")
    add("--device", default="cpu", help="default: %(default)s")
    add("--seed", type=seed, default=0, help="default: %(default)s")
    parser.set_defaults(attention=[])
    if marks:
        words = "count a layer's output as attention, as in gate.sigmoid:positions or softmax:tokens:head,token"
        parser.add_argument(
            "--attention", nargs="+", action="extend", default=[], metavar="LAYER:OVER[:PER][:HxW]", help=words
        )


def load(path: str | Path, args: argparse.Namespace, n_envs: int = 1, render: bool = False) -> tuple[Any, Any, bool]:
    """The model, its environment, and whether it plays deterministically."""
    from sb3_attention.explain import mark_attention
    from sb3_attention.explain.environment import id_of
    from sb3_attention.loading.agent import load_agent, plays_deterministically
    from sb3_attention.zoo.expressions import read_pairs

    model, env = load_agent(
        path,
        args.env,
        args.vecnormalize,
        gym_packages=args.gym_packages,
        env_kwargs=read_pairs(args.env_kwargs or [], "--env-kwargs"),
        env_wrapper=args.env_wrapper and _wrappers(args.env_wrapper, "--env-wrapper"),
        vec_env_wrapper=args.vec_env_wrapper and _wrappers(args.vec_env_wrapper, "--vec-env-wrapper"),
        frame_stack=args.frame_stack,
        n_envs=n_envs,
        render=render,
        device=args.device,
        seed=args.seed,
    )
    for word in args.attention:
        mark_attention(model, *_parse_mark(word))
    return model, env, plays_deterministically(id_of(env)) if args.deterministic is None else args.deterministic


def _wrappers(words: Sequence[str], flag: str) -> list[dict[str, dict[str, Any]]]:
    """Dotted class names, each followed by its ``KEY:VALUE`` words, in the form of the zoo's ``env_wrapper``."""
    from sb3_attention.zoo.expressions import read_pairs

    wrappers: list[tuple[str, list[str]]] = []
    for word in words:
        if ":" not in word and "." in word:
            wrappers.append((word, []))
        elif wrappers and ":" in word:
            wrappers[-1][1].append(word)
        else:
            raise InputError(f"{flag} takes a dotted class name and its arguments, as in my_envs.Crop top:34, not {word}.")
    return [{name: read_pairs(pairs, flag)} for name, pairs in wrappers]


def _parse_mark(word: str) -> tuple[str, str, list[str], tuple[int, int] | None]:
    shape = re.search(r":(\d+)x(\d+)$", word)
    layer, over, per = [*word[: shape and shape.start()].split(":", 2), "", ""][:3]
    return layer, over, per.split(",") if per else [], shape and (int(shape[1]), int(shape[2]))


def as_trained(args: argparse.Namespace) -> bool:
    return args.use_masking and all(getattr(args, name) is None for name in _CHANGES)


def labels(paths: Sequence[str], models: Sequence[Any]) -> list[str]:
    """Each agent's policy, with its folder if that does not tell them apart."""
    from sb3_attention.loading.agent import locate
    from sb3_attention.policies.resolve import policy_name

    names = [policy_name(model.policy) for model in models]
    places = [(run.path.name if run.records else file.stem) for run, file in (locate(Path(path)) for path in paths)]
    return [name if names.count(name) == 1 else f"{name} ({place})" for name, place in zip(names, places, strict=True)]
