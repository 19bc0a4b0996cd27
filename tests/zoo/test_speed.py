import json
import sys
from pathlib import Path

import pytest
from rl_zoo3.enjoy import enjoy
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import load_results

from tests.commands import SHORT, cli, refusal
from tests.zoo.test_train import PACMAN, record


@pytest.mark.parametrize(
    "env, has_bf16, flags, expected",
    [
        (PACMAN, True, [], (True, "bf16")),
        (PACMAN, False, [], (True, "fp32")),
        (PACMAN, True, ["--precision", "fp32", "--env-kwargs", "mode:1"], (False, "fp32")),
        ("CartPole-v1", True, [], (False, "fp32")),
    ],
)
@pytest.mark.slow
def test_fast_is_resolved_printed_and_recorded(env, has_bf16, flags, expected, monkeypatch, capsys):
    monkeypatch.setattr("sb3_attention.zoo.speed.cpu_has_bf16", lambda: has_bf16)
    cli("train", "--env", env, "--policy", "baseline", "--fast", *flags, *SHORT)
    args = record(f"logs/baseline/ppo/{env}_1", "args")
    assert (args["native_env"], args["precision"]) == expected
    assert PPO.load(f"logs/baseline/ppo/{env}_1/{env}.zip").policy.precision == expected[1]
    assert capsys.readouterr().out.count("--fast: ") == 1


@pytest.mark.slow
def test_a_native_run_is_an_ordinary_run(monkeypatch):
    flags = ["--seed", 2**32 - 2, "-n", 512, "--eval-freq", 500, "--eval-episodes", 1, "-params", "n_envs:1", "batch_size:128"]
    cli("train", "--env", "ALE/Breakout-v5", "--policy", "asf", "--native-env", *flags)
    episodes = load_results("logs/asf/ppo/ALE-Breakout-v5_1")
    assert 1000 < episodes.l.sum() <= 4 * 512 + 30 * len(episodes)
    assert Path("logs/asf/ppo/ALE-Breakout-v5_1/evaluations.npz").exists()
    monkeypatch.setattr(sys, "argv", ["enjoy", "--env", "ALE/Breakout-v5", "-f", "logs/asf", "--no-render", "-n", "5"])
    enjoy()


def test_fast_leaves_a_stock_model_in_float32(monkeypatch):
    monkeypatch.setattr("sb3_attention.zoo.speed.cpu_has_bf16", lambda: True)
    cli("train", "--env", "Quadrants-v0", *SHORT, "policy:'CnnPolicy'")
    cli(
        "train",
        "--env",
        "Quadrants-v0",
        "--policy",
        "baseline",
        "--fast",
        "-i",
        "logs/ppo/Quadrants-v0_1/Quadrants-v0.zip",
        *SHORT,
    )
    assert record("logs/baseline/ppo/Quadrants-v0_1", "args")["precision"] == "fp32"


def test_continuing_keeps_the_precision_unless_told():
    model = "logs/asf/ppo/CartPole-v1_{}/CartPole-v1.zip"
    cli("train", "--policy", "asf", "--precision", "bf16", *SHORT)
    cli("train", "--policy", "asf", "-i", model.format(1), *SHORT)
    cli("train", "--policy", "asf", "-i", model.format(1), "--precision", "fp32", *SHORT)
    assert [PPO.load(model.format(run)).policy.precision for run in (2, 3)] == ["bf16", "fp32"]
    assert record("logs/asf/ppo/CartPole-v1_2", "args")["precision"] == "bf16"


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--policy asf --native-env", "not CartPole-v1"),
        (f"--policy asf --native-env --env {PACMAN} -params normalize:True", "'normalize'"),
        ("--precision bf16", "needs --policy"),
    ],
)
def test_refusals(flags, message):
    assert message in refusal("train", *flags.split())
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_bench(capsys):
    cli(
        "bench",
        "--policies",
        "ASF",
        "--native-env",
        "--repeats",
        1,
        "--json",
        "-params",
        "n_envs:2",
        "n_steps:8",
        "batch_size:8",
    )
    stock, baseline, asf = json.loads(capsys.readouterr().out)["results"]
    assert [(row["policy"], row["native_env"]) for row in (stock, baseline, asf)] == [
        ("stock", False),
        ("baseline", True),
        ("asf", True),
    ]
    assert asf["steps_per_second"] == pytest.approx(16 / (asf["rollout_seconds"] + asf["update_seconds"]))
    assert asf["ratio"] == pytest.approx(asf["steps_per_second"] / stock["steps_per_second"])
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_bench_passes_on_a_refusal():
    assert "needs an image" in refusal("bench", "--env", "CartPole-v1", "--policies", "san")
