import json
import multiprocessing
import pkgutil
import sys
from pathlib import Path

import pytest
from rl_zoo3.enjoy import enjoy
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import load_results

from sb3_attention import ASFPolicy, DeviceRolloutBuffer
from sb3_attention.bench import _check_against_plain, _contend, _receive
from sb3_attention.policies.trained.verifying import errors_of
from sb3_attention.report import read_runs
from tests import equations
from tests.commands import SHORT, cli, refusal
from tests.policies.fake_cuda import FakeCuda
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
    cli("train", "--env", "ALE/Breakout-v5", "--policy", "asf", "--native-env", *flags, "n_epochs:1")
    episodes = load_results("logs/asf/ppo/ALE-Breakout-v5_1")
    assert 1000 < episodes.l.sum() <= 4 * 512 + 30 * len(episodes)
    assert Path("logs/asf/ppo/ALE-Breakout-v5_1/evaluations.npz").exists()
    monkeypatch.setattr(sys, "argv", ["enjoy", "--env", "ALE/Breakout-v5", "-f", "logs/asf", "--no-render", "-n", "5"])
    enjoy()


@pytest.mark.slow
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


@pytest.mark.slow
def test_fast_on_a_gpu_makes_an_ordinary_run(monkeypatch, capsys):
    model = "logs/asf/ppo/CartPole-v1_{}/CartPole-v1.zip"
    cli("train", "--policy", "asf", *SHORT)
    cli("train", "--policy", "asf", "--seed", 1, "-n", 32, *SHORT[2:4], *SHORT[6:], "policy_kwargs:dict(cuda_graphs=True)")
    with monkeypatch.context() as gpu:
        cuda = FakeCuda(gpu)
        gpu.setattr("sb3_attention.zoo.speed.is_cuda", lambda _: True)
        cli("train", "--policy", "asf", "--fast", "--seed", 2, "-n", 32, *SHORT[2:4], *SHORT[6:])
        assert read_runs("logs").label.tolist() == ["asf"] * 3
        cli("train", "--policy", "asf", "--fast", "-i", model.format(1), *SHORT)
    assert cuda.captures == 4 and capsys.readouterr().out.count("--cuda-graphs, rollouts on the device") == 2
    # Back on a CPU.
    cli("train", "--policy", "asf", "-i", model.format(3), *SHORT)
    cli("explain", model.format(5), "-o", "a.npz")
    for loaded in (PPO.load(model.format(run)) for run in (3, 4, 5)):
        assert isinstance(loaded.rollout_buffer, DeviceRolloutBuffer) and loaded.policy_kwargs == {"cuda_graphs": True}


@pytest.mark.slow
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
        ("--cuda-graphs", "--cuda-graphs needs --policy"),
        ("--policy asf --algo dqn --cuda-graphs", "DQN cannot use CUDA graphs"),
    ],
)
def test_refusals(flags, message):
    assert message in refusal("train", *flags.split())
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_bench(capsys):
    Path("my_nets.py").write_text("from tests.zoo import nets\n\nclass Mine(nets.CBAM):\n    pass\n")
    cli("bench", "--policies", "my_nets:Mine", "BASELINE", "--native-env", "--repeats", 1, "--json", *SHORT[6:])
    stock, ours, mine = rows = json.loads(capsys.readouterr().out)["results"]
    assert [(row["policy"], row["native_env"]) for row in rows] == [("stock", False), ("baseline", True), ("Mine", True)]
    assert ours["steps_per_second"] == pytest.approx(16 / (ours["rollout_seconds"] + ours["update_seconds"]))
    assert ours["ratio"] == pytest.approx(ours["steps_per_second"] / stock["steps_per_second"])
    assert stock["errors"] == mine["errors"] == {} and 0 < ours["errors"]["gradient"] < 1e-4 and ours["cuda_graphs"] == []
    assert {path.name for path in Path().iterdir()} <= {"my_nets.py", "__pycache__"}


@pytest.mark.parametrize(
    "broken, wrong",
    [
        (None, set()),
        ("sb3_attention.nn.asf.FocusGate._summed_terms", {"acting", "update", "gradient", "parameter"}),
        ("sb3_attention.policies.gpu.buffers.DeviceRolloutBuffer._upload", {"buffer", "acting"}),
    ],
)
def test_bench_notices_a_tuned_path_that_is_wrong(broken, wrong, monkeypatch):
    if broken:
        right = pkgutil.resolve_name(broken)
        monkeypatch.setattr(broken, lambda *args: right(*args).roll(1, -1))
    model = PPO(ASFPolicy, "CartPole-v1", n_steps=16, batch_size=16, rollout_buffer_class=DeviceRolloutBuffer, seed=0)
    equations.scrambled(model.policy, 0.3).float()
    model.collect_rollouts(model.env, model._setup_learn(16)[1], model.rollout_buffer, 16)
    assert {path for path, error in errors_of(model, 16).items() if error > 1e-3} == wrong


def test_bench_notices_a_gate_without_gradients(monkeypatch):
    right = pkgutil.resolve_name("sb3_attention.nn.asf.FocusGate._summed_terms")
    monkeypatch.setattr("sb3_attention.nn.asf.FocusGate._summed_terms", lambda *args: right(*args).detach())
    model = PPO(ASFPolicy, "CartPole-v1", n_steps=16, batch_size=16, seed=0)
    model.collect_rollouts(model.env, model._setup_learn(16)[1], model.rollout_buffer, 16)
    with pytest.raises(ValueError, match="gradient of one parameter"):
        _check_against_plain(model, "asf")


def test_bench_passes_on_a_refusal():
    ours, theirs = multiprocessing.Pipe()
    _contend(["--policy", "san"], theirs)
    with pytest.raises(ValueError, match="needs an image"):
        _receive(ours, "san")
    theirs.close()
    with pytest.raises(ValueError, match="trains san has ended"):
        _receive(ours, "san")
