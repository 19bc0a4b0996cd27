"""A program that follows a release's manual keeps working. These tests use only what such a program could."""

import argparse
import inspect
import json
import pkgutil
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
import yaml
from gymnasium import spaces
from sb3_contrib import QRDQN, TQC, MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, TD3
from torch import nn

import sb3_attention
import sb3_attention.envs
from sb3_attention import resolve_policy
from sb3_attention.explain import attention, check, record, record_to
from tests.commands import cli
from tests.envs import Noise, floats, pixels
from tests.interface import RELEASED
from tests.policies.released_files import observations

OPTIONS, OUTPUTS = RELEASED["options"], RELEASED["outputs"]
SIGNATURES = {f"{module}:{name}": words for module, own in RELEASED["signatures"].items() for name, words in own.items()}
FAMILIES = {"": PPO, "Maskable": MaskablePPO, "Recurrent": RecurrentPPO, "DQN": DQN, "QRDQN": QRDQN}
FAMILIES |= {"SAC": SAC, "TQC": TQC, "TD3": TD3}
# Each policy's class, and its family.
POLICIES = dict.fromkeys(RELEASED["networks"].values(), "") | {
    f"{family}{kind}Policy": family for family in FAMILIES if family for kind in ("Tuned", "ASF", "ActionQuery")
}
SPACES = {"vector": floats(), "table": floats(3, 4), "image": pixels(1, 44, 36)}
SPACES["masked table"] = spaces.Dict(rows=SPACES["table"], present=spaces.MultiBinary(3))
TINY = dict(net_arch=[8])
# For the policies that take them.
QUICK = dict(ortho_init=False, lstm_hidden_size=8)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def arguments_of(function):
    """In order. `*` stands before those that go by name only."""
    words = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL) and "*" not in words:
            words.append("*")
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            default = getattr(parameter.default, "__name__", None) or repr(parameter.default)
            words.append(name if parameter.default is parameter.empty else f"{name}={default}")
    return words


def still_takes(old, new):
    """Whether every call that fits the old arguments means the same with the new. `...` is any default."""
    old_defaults, new_defaults = (dict(word.partition("=")[::2] for word in words) for words in (old, new))
    positional = list(old_defaults)[: old.index("*") if "*" in old else None]
    return (
        list(new_defaults)[: len(positional)] == positional
        and all(name in new_defaults for name in old_defaults if name != "*")
        and all(default in ("", "...", new_defaults.get(name)) for name, default in old_defaults.items())
        and all(default or name == "*" or name in old for name, default in new_defaults.items())
    )


@pytest.mark.parametrize(
    "new, fits",
    [
        ("a b=1 * c=2", True),
        ("a=0 b=1 c=2 d=3", True),
        ("a b=2 * c=2", False),
        ("a d=3 b=1 * c=2", False),
        ("a * b=1 c=2", False),
        ("a b=1 * c=2 d", False),
        ("a b * c=2", False),
        ("a b=1", False),
    ],
)
def test_what_counts_as_a_break(new, fits):
    assert still_takes(["a", "b=1", "*", "c=2"], new.split()) == fits


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments(name):
    assert still_takes(re.split(r", (?=[a-z*])", SIGNATURES[name]), arguments_of(pkgutil.resolve_name(name)))


@pytest.mark.parametrize("name", RELEASED["names"])
def test_other_names(name):
    assert pkgutil.resolve_name(name)


def actions_of(family):
    return floats(2) if family in ("SAC", "TQC", "TD3") else spaces.Discrete(3)


def test_networks_and_algorithms():
    for algo, family in RELEASED["algorithms"].items():
        for network, policy in RELEASED["networks"].items():
            kind = "ActionQuery" if "Query" in policy else "ASF" if "ASF" in policy or "State" in policy else "Tuned"
            found, _ = resolve_policy(network, algo, Noise(SPACES["image"], actions_of(family)))
            assert found is getattr(sb3_attention, f"{family}{kind}Policy" if family else policy)


def build(name, observation, *args, **options):
    th.manual_seed(0)
    return getattr(sb3_attention, name)(SPACES[observation], actions_of(POLICIES[name]), lambda _: 0.001, *args, **options)


def options_of(name):
    """The observation on which a class takes all of its options, and those."""
    family = POLICIES[name]
    options = OPTIONS["every policy"] | ({} if family else OPTIONS["PPO and A2C"])
    if "Query" in name:
        options |= OPTIONS["queries"]
        if family == "Recurrent" or isinstance(actions_of(family), spaces.Box):
            del options["pointer"]
        return "masked table", options
    if "ASF" in name or "State" in name:
        options |= OPTIONS["gates"]
    if "SAN" in name or "SADN" in name:
        return "image", options | OPTIONS["self-attention"]
    return "vector", options


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_takes_its_options_and_sb3s_arguments(name):
    observation, options = options_of(name)
    stock = FAMILIES[POLICIES[name]].policy_aliases["MlpLstmPolicy" if "Recurrent" in name else "MlpPolicy"]
    # Those after the spaces and the schedule. SB3's default extractor is one for vectors.
    sb3s = {parameter.name: parameter.default for parameter in list(inspect.signature(stock).parameters.values())[3:]}
    sb3s |= {"features_extractor_class": None, **TINY} | {key: value for key, value in QUICK.items() if key in sb3s}
    first = sb3s.pop(next(iter(sb3s)))
    policy = build(name, observation, first, **sb3s | options)
    assert isinstance(policy, stock)
    assert len(policy.predict(observations(SPACES[observation]))[0]) == 2


@pytest.mark.parametrize(
    "name, option", [("ASFPolicy", "width"), ("DQNTunedPolicy", "gate_over"), ("SACActionQueryPolicy", "per_action")]
)
def test_another_networks_option_is_refused(name, option):
    with pytest.raises(ValueError, match=option):
        build(name, "vector", **{option: (OPTIONS["gates"] | OPTIONS["queries"])[option]})


@pytest.mark.parametrize(
    "name, observation, options",
    [
        pytest.param(name, row["observation"], row["options"], id=f"{name}-{row['observation']}")
        for row in RELEASED["defaults"]
        for name in row["policies"]
    ],
)
def test_defaults(name, observation, options):
    """Naming the defaults gives the same network as leaving them out, or as None."""
    named = {key: getattr(nn, value) if key == "activation_fn" else value for key, value in options.items()}
    # Orthogonal weights would take most of the time.
    quick = {"ortho_init": False} if POLICIES[name] in ("", "Maskable", "Recurrent") else {}
    obs, found = observations(SPACES[observation]), []
    for given in (named, {}, dict.fromkeys(options.keys() - {"precision"})):
        policy = build(name, observation, **given, **quick)
        activations = {type(module).__name__ for module in policy.modules()} & {"Tanh", "ReLU"}
        found.append((activations, (policy.state_dict(), attention(policy, obs, episode_start=np.ones(2)))))
    for activations, numbers in found[1:]:
        assert activations == found[0][0]
        th.testing.assert_close(numbers, found[0][1])


@pytest.mark.parametrize("env_id", RELEASED["environments"])
def test_environments(env_id):
    env = gym.make(env_id, rows=7)
    assert len(env.reset(seed=0)[0]) == 7 and env.unwrapped.deciding_row in range(7)


@pytest.mark.parametrize(
    "line",
    RELEASED["commands"]
    + [f"{start} {flags}" for start in ("explain RUN -o a.png", "check RUN", "evaluate RUN") for flags in RELEASED["playing"]],
)
def test_flags(line, capsys):
    """An unknown flag at the end stops the command, and its message lists all that was not understood."""
    with pytest.raises(SystemExit) as ended:
        cli(*line.split(), "--the-end")
    assert "unrecognized arguments: --the-end" in f"{ended.value.code} {capsys.readouterr().err}"


@pytest.mark.parametrize("command", RELEASED["flag defaults"])
def test_flag_defaults(command, monkeypatch):
    parsers = []
    monkeypatch.setattr(argparse.ArgumentParser, "print_help", lambda parser: parsers.append(parser))
    with pytest.raises(SystemExit):
        cli(command, "--help")
    defaults = {flag: action.default for action in parsers[0]._actions for flag in action.option_strings}
    assert RELEASED["flag defaults"][command].items() <= defaults.items()


@pytest.mark.parametrize("study", RELEASED["studies"])
def test_named_studies(study, capsys):
    env = {"quick": "CartPole-v1", "asf-lunarlander": "LunarLander-v3"}.get(study, "Pong")
    cli("study", study, "--envs", env, "--policies", "baseline", "--seeds", 0, "--status")
    assert "1 waiting" in capsys.readouterr().out


@pytest.mark.parametrize("conf, env", RELEASED["confs"].items())
def test_named_hyperparameters(conf, env, capsys):
    Path("mine.yml").write_text(yaml.safe_dump({"conf": conf, "envs": env, "policies": "baseline"}))
    cli("study", "mine.yml", "--status")
    assert "1 waiting" in capsys.readouterr().out


def test_a_study_files_keys_and_slurms(capsys):
    Path("mine.yml").write_text(yaml.safe_dump(RELEASED["study file"]))
    cli("study", "mine.yml", "--dry-run", "--slurm", *RELEASED["slurm keys"])
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("asf-diverse", "500,000", "--partition=gpu", "--mem=16G"))


def model_of(network, algo, env):
    policy, kwargs = resolve_policy(network, algo, env, TINY)
    algorithm = FAMILIES[RELEASED["algorithms"][algo]]
    return algorithm(policy, env, policy_kwargs=kwargs, **({} if algo == "ppo" else {"buffer_size": 8}))


@pytest.mark.parametrize("algo, scores", OUTPUTS["npz by algorithm"].items())
def test_an_episodes_arrays(algo, scores):
    env_id = "Pendulum-v1" if algo == "sac" else "CartPole-v1"
    model, envs = model_of("asf", algo, gym.make(env_id)), [gym.make(env_id, render_mode="rgb_array") for _ in range(2)]
    own = [*OUTPUTS["npz of each run"], scores, "focus"]
    episode = record(model, envs[0], 2)
    assert len(episode) == 2 and all(isinstance(episode[name], np.ndarray) for name in OUTPUTS["npz"] + own)
    shown = inspect.signature(record).parameters.values()
    options = {
        each.name: each.default
        for each in shown
        if re.search(rf"\*.* {each.name}=", SIGNATURES["sb3_attention.explain:record"])
    }
    record_to("both.npz", [model, model], envs, 2, **options)
    with np.load("both.npz") as arrays:
        assert set(arrays) >= {*OUTPUTS["npz"], *(f"{name}_{run}" for name in own for run in (0, 1))}


@pytest.mark.parametrize("network, keys", OUTPUTS["attention"].items())
def test_the_keys_of_attention(network, keys):
    assert set(keys) <= set(attention(model_of(network, "ppo", Noise(SPACES["image"])), observations(SPACES["image"])))


def test_the_keys_of_check():
    result = check(model_of("san-asf", "ppo", Noise(pixels(2, 5, 5))), Noise(pixels(2, 5, 5)), samples=2, episodes=2)
    assert set(json.loads(json.dumps(result.to_dict()))["knock_outs"]) >= set(OUTPUTS["knock_outs"])
