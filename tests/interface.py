"""
The public interface as plain data. `python -m tests.interface > FILE`, in a release's checkout, makes its snapshot.

Nothing here may depend on the version of another library.
"""

import argparse
import contextlib
import gzip
import importlib
import inspect
import io
import json
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import nn

import sb3_attention
from sb3_attention.cli import COMMANDS, main
from tests.envs import floats, pixels

OUR_TRAIN_FLAGS = ("--policy", "--native-env", "--precision", "--fast")
OPTIONS = ("per_action", "gate_over", "gate_activation", "diversity_coef", "precision")
SHORT = ["--eval-freq", "-1", "--seed", "0", "-params", "n_envs:1", "n_steps:8", "batch_size:8", "n_epochs:1"]


def exported():
    for module in map(
        importlib.import_module, ("sb3_attention", "sb3_attention.nn", "sb3_attention.explain", "sb3_attention.report")
    ):
        yield from ((f"{module.__name__}.{name}", getattr(module, name)) for name in getattr(module, "__all__", ()))


def signature(function):
    """Its arguments in order. `*` stands before those that go by name only."""
    words = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name != "self" and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            words += ["*"] * (parameter.kind == parameter.KEYWORD_ONLY and "*" not in words)
            default = getattr(parameter.default, "__name__", None) or repr(parameter.default)
            words.append(name if parameter.default is parameter.empty else f"{name}={default}")
    return words


def signatures():
    found = {}
    for name, thing in exported():
        found[name] = signature(thing.__init__ if isinstance(thing, type) else thing)
        if isinstance(thing, type) and issubclass(thing, nn.Module) and ".nn." in name:
            methods = [method for method in vars(thing) if not method.startswith("_") and callable(getattr(thing, method))]
            found |= {f"{name}.{method}": signature(getattr(thing, method)) for method in methods}
    return found


def policy_options():
    """The defaults of each policy's own options, on a vector and on an image. It is then built with them by name."""

    found = {}
    for name, policy_class in exported():
        if not (isinstance(policy_class, type) and issubclass(policy_class, BasePolicy)):
            continue
        actions = floats(2) if policy_class.__name__.startswith(("SAC", "TQC", "TD3")) else spaces.Discrete(3)
        for kind, space in (("vector", floats()), ("image", pixels(1, 36, 36)))[policy_class.variant is not None :]:
            policy = policy_class(space, actions, lambda _: 0.001)
            options = {option: getattr(policy, option) for option in OPTIONS if hasattr(policy, option)}
            policy_class(space, actions, lambda _: 0.001, **options)
            network = {"net_arch": policy.net_arch, "activation_fn": policy.activation_fn.__name__}
            found[f"{name} on {kind}"] = [f"{key}={value}" for key, value in (options | network).items()]
    return found


def flags():
    class Parsing(Exception):
        pass

    def stop(parser, *_):
        raise Parsing(parser)

    found = {}
    for command in COMMANDS:
        with patch.multiple(argparse.ArgumentParser, parse_args=stop, parse_intermixed_args=stop):
            try:
                importlib.import_module(f"sb3_attention.cli.{command}").run([])
            except Parsing as parsing:
                actions = parsing.args[0]._actions
        for index, action in enumerate(action for action in actions if not action.option_strings):
            found[f"{command} argument {index + 1}"] = [f"nargs={action.nargs}"]
        for flag, action in {flag: each for each in actions for flag in each.option_strings}.items():
            if flag not in ("-h", "--help") and (command != "train" or flag in OUR_TRAIN_FLAGS):
                facts = [f"default={action.default}", f"nargs={action.nargs}", f"required={action.required}"]
                found[f"{command} {flag}"] = [*facts, *(action.choices or [])]
    return found


def run(*argv):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        main([str(word) for word in argv])
    return out.getvalue()


def keys(data, prefix=""):
    if isinstance(data, list):
        return list(dict.fromkeys(key for each in data for key in keys(each, prefix)))
    if not isinstance(data, dict):
        return [prefix[:-1]]
    return [key for name, value in data.items() for key in keys(value, f"{prefix}{name}.") or [f"{prefix}{name}"]]


def outputs(folder):
    """The keys and columns of what the commands write."""
    found = {}
    for policy, env in (("asf", "CartPole-v1"), ("san-asf", "Quadrants-v0")):
        logs = folder / policy
        run("train", "--env", env, "--policy", policy, "-f", logs, "--gym-packages", "tests.envs", "-n", 96, *SHORT)
        run("explain", logs, "-o", folder / "a.npz", "--steps", 2)
        found[f"npz of {policy}"] = list(np.load(folder / "a.npz"))
        checked = run("check", logs, "--json", "--samples", 2, "--episodes", 2, "--max-steps", 3)
        found[f"check --json of {policy}"] = keys(json.loads(checked))
    run("evaluate", logs, "--steps", 20)
    found["evaluation.json"] = keys(json.loads(next(logs.rglob("evaluation.json")).read_text()))
    run("report", logs, "-o", folder)
    found["runs.csv"] = (folder / "runs.csv").read_text().splitlines()[0].split(",")
    found["episodes.csv.gz"] = gzip.decompress((folder / "episodes.csv.gz").read_bytes()).decode().splitlines()[0].split(",")
    return found


def bench_keys():
    flags = ["--env", "CartPole-v1", "--policies", "baseline", "--repeats", 1, "--json", *SHORT[4:]]
    return {"bench --json": keys(json.loads(run("bench", *flags)))}


if __name__ == "__main__":
    print(f"Describing {Path(sb3_attention.__file__).parent}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        parts = {"signatures": signatures(), "policies": policy_options(), "flags": flags()}
        parts |= {"outputs": outputs(Path(scratch)), "bench": bench_keys()}
    lines = {
        part: ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in own.items())
        for part, own in parts.items()
    }
    print("{\n" + ",\n".join(f' "{part}": {{\n{text}\n }}' for part, text in lines.items()) + "\n}")
