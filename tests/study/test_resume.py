"""Real processes, really killed."""

import json
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import PPO as Algorithm
from stable_baselines3.common.monitor import load_results
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sb3_attention import DeviceRolloutBuffer, load_agent
from sb3_attention.study.running import prepare
from sb3_attention.study.training import train
from tests.commands import child_env, python
from tests.policies.fake_cuda import FakeCuda
from tests.report.logs import edit_args
from tests.study.helpers import PPO, Trial, wait_for

pytestmark = pytest.mark.slow
QUADRANTS = {"envs": "Quadrants-v0", "zoo_args": ["--gym-packages", "tests.envs", "--eval-freq", 60, "--eval-episodes", 2]}


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


def test_every_kind_of_death_then_the_planned_end(tmp_path):
    faults = {50: "term_command", 110: "kill_command", 170: "kill_while_saving", 230: "fill_disk", 260: "ctrl_c"}
    policy = {"policy": "baseline", "policy_kwargs": {"features_extractor_kwargs": {"features_dim": 8}}}
    trial = Trial(tmp_path, faults, policies=policy, **{**QUADRANTS, "zoo_args": [*QUADRANTS["zoo_args"][:3], 140]})

    assert trial.run(check=False).returncode == 143
    assert trial.record()["saved_steps"] == 60
    assert trial.run("--checkpoint-every", 0, check=False).returncode == -9
    wait_for(lambda: not is_alive(trial.trace()[-1]["pid"]), 10)
    assert "Killed by signal 9" in trial.run("--checkpoint-every", 0, check=False).stderr
    assert list(trial.run_folder().glob(".partial-*.zip")) and trial.record()["saved_steps"] == 150
    assert "disk is full" in trial.run("--checkpoint-every", 0, check=False).stderr
    assert Algorithm.load(trial.run_folder() / "checkpoint.zip").num_timesteps == 210
    assert trial.run(check=False).returncode == 130
    trial.run()

    run, trace = trial.run_folder(), trial.trace()
    assert [segment["from_step"] for segment in trial.record()["segments"]] == [0, 60, 90, 150, 210, 270]
    for line in trace:
        remaining = 1 - line["steps"] / 300
        assert (line["lr"], line["clip"]) == pytest.approx((0.001 * remaining, 0.2 * remaining))
        assert line["adam"] == line["steps"] // 30
    assert load_agent(run)[0].num_timesteps == 300
    # Each segment's environments finish a game every 10 of their steps.
    episodes = load_results(run)
    assert len(episodes) == 2 * (3 + 1 + 3 + 3 + 3 + 1) and set(episodes.l) == {10}
    assert np.load(run / "evaluations.npz")["timesteps"].tolist() == [140, 280]
    assert not list(run.glob(".partial*")) and not (run / "checkpoint.zip").exists()
    assert (tmp_path / "logs/s/report/report.html").exists()


def test_normalisation_and_the_best_score_survive_and_episodes_are_new(tmp_path):
    trial = Trial(tmp_path, {130: "term_command"}, {**PPO, "normalize": True}, zoo_args=["--eval-freq", 60])
    trial.run(check=False)
    trial.run()
    first, stopped, resumed = (trial.trace()[index] for index in (0, 5, 6))
    assert stopped["steps"] == resumed["steps"] == 150 and resumed["seen"] == stopped["seen"] + 2
    run = trial.run_folder()
    evaluations = np.load(run / "evaluations.npz")
    assert evaluations["timesteps"].tolist() == [60, 120, 180, 240, 300]
    best = evaluations["timesteps"][evaluations["results"].mean(axis=1).argmax()]
    assert Algorithm.load(run / "best_model.zip").num_timesteps == best
    assert len({segment["seed"] for segment in trial.record()["segments"]}) == 2 and first["obs"] != resumed["obs"]


def test_cuda_graphs_may_come_on_a_resume(tmp_path):
    Trial(tmp_path, {130: "term_command"}).run(check=False)
    policy = {"policy": "asf", "label": "asf", "policy_kwargs": {"cuda_graphs": True}}
    trial = Trial(tmp_path, policies=policy, zoo_args=["--eval-freq", -1, "--cuda-graphs"])
    trial.run()
    model = load_agent(trial.run_folder())[0]
    assert len(trial.record()["segments"]) == 2 and model.num_timesteps == 300 and model.policy.graphs is not None


def test_a_run_that_moves_to_a_gpu_takes_up_graphs_and_the_buffer(tmp_path, monkeypatch):
    trial = Trial(tmp_path)
    trial.run("--fast", "--stop-at", 120)
    cuda = FakeCuda(monkeypatch)
    monkeypatch.setattr("sb3_attention.zoo.speed.is_cuda", lambda _: True)
    monkeypatch.setattr(sys, "orig_argv", [])
    monkeypatch.chdir(tmp_path)
    train(prepare("s.yml", None, fast=True).todo[0], threading.Event())
    model = load_agent(trial.run_folder())[0]
    assert cuda.replays["update"] == 1 + 6 and isinstance(model.rollout_buffer, DeviceRolloutBuffer)


def test_a_run_keeps_its_precision_and_environment(tmp_path):
    keys = {"envs": "Breakout", "policies": "baseline", "n_timesteps": 60}
    trial = Trial(tmp_path, {10: "term_command"}, zoo_args="--eval-freq -1 --precision bf16", **keys)
    trial.run("--fast", check=False)
    trial.run("--dry-run")
    trial.run(check=False)
    assert [line["setup"] for line in trial.trace()] == [["bf16", "NativeAtariVecEnv"]] * 3
    assert trial.record()["state"] == "finished"


def test_failures_additions_and_changes(tmp_path):
    mine = {"label": "mine", "policy": "sb3_attention.ASFPolicy", "policy_kwargs": {"net_arch": [4]}}
    trial = Trial(tmp_path, {10: "crash"}, {**PPO, "policy_kwargs": "dict(activation_fn=nn.ELU)"}, policies=mine, seeds=[0, 1])
    failed = trial.run(check=False)
    assert failed.returncode == 1 and "the [red]simulator broke" in failed.stderr and "Finished mine" in failed.stdout
    status = trial.run("--status", check=False)
    assert status.returncode == 1 and "1 failed, 1 finished" in status.stdout and "_1/train.log" in status.stdout

    out = trial.run("--seeds", 0, 1, 2, "--jobs", 2).stdout
    assert out.count("Started") == 2 and "3 run(s) of 1 method(s)" in out
    policy = load_agent(trial.run_folder())[0].policy
    assert (policy.net_arch, policy.activation_fn.__name__) == ([4], "ELU")

    _, *command = shlex.split((trial.run_folder(2) / "CartPole-v1/command.txt").read_text())
    python("-m", "sb3_attention", *command, "-f", "again", cwd=tmp_path)
    assert sorted(load_results(tmp_path / "again/ppo/CartPole-v1_1").l) == sorted(load_results(trial.run_folder(2)).l)

    trial.run("-f", "other", "--seeds", 1)
    episodes = [load_results(folder)[["r", "l"]] for folder in (trial.run_folder(2), *tmp_path.glob("other/mine/ppo/*"))]
    assert sorted(episodes[0].l) == sorted(episodes[1].l) != sorted(load_results(trial.run_folder(1)).l)

    (tmp_path / "s.yml").write_text((tmp_path / "s.yml").read_text().replace("lin_0.2", "lin_0.3"))
    assert "clip_range: 'lin_0.2' -> 'lin_0.3'" in trial.run(check=False).stderr


def test_two_commands_never_train_one_run(tmp_path):
    trial = Trial(tmp_path, {10: "wait"}, seeds=[0, 1])
    command = [sys.executable, "-m", "sb3_attention", "study", "s.yml"]
    with subprocess.Popen(command, cwd=tmp_path, env=child_env(), stdout=subprocess.PIPE, text=True) as first:
        wait_for((tmp_path / "waiting").exists)
        assert "1 running, 1 waiting" in trial.run("--status").stdout
        assert "Skipped asf on CartPole-v1, seed 0" in trial.run().stdout
        (tmp_path / "waiting").unlink()
        assert "2 run(s) of 1 method(s)" in first.communicate()[0]
    assert len(trial.trace()) == 20


@pytest.mark.parametrize("keep", [True, False])
def test_the_replay_buffer_is_kept_or_marked_as_lost(tmp_path, keep):
    dqn = {"buffer_size": 500, "learning_starts": 10, "train_freq": 10, "gradient_steps": 1}
    zoo_args = ["--eval-freq", -1, *["--save-replay-buffer"] * keep]
    trial = Trial(tmp_path, {95: "term_command"}, dqn, algo="dqn", zoo_args=zoo_args)
    assert trial.run(check=False).returncode == 143 and trial.record()["saved_steps"] == 100
    stopped = trial.trace()[-1]
    trial.run()
    assert [segment["from_step"] for segment in trial.record()["segments"]] == [0, 100]
    last = trial.trace()[-1]
    assert (last["steps"], last["buffer"]) == (290, 290 if keep else 190)
    assert (last["first_transitions"] == stopped["first_transitions"]) == keep
    assert ("lost its replay buffer" in trial.run("--status").stdout) != keep


WANDB = """
import json, pathlib

class Config(dict):
    def setdefaults(self, values):
        pathlib.Path("tracked.json").write_text(json.dumps(values | self))

class Run:
    def __init__(self, config, **_):
        self.config = Config(config)
        with open("opened", "a") as file:
            file.write("x")

init = Run
"""


def test_each_run_keeps_one_tensorboard_folder(tmp_path):
    trial = Trial(tmp_path, {130: "crash"}, seeds=[0, 1], zoo_args="--eval-freq -1 -tb board")
    assert "1 run(s) failed" in trial.run("--checkpoint-every", 0, check=False).stderr
    trial.run()
    folders = sorted(tmp_path.glob("board/CartPole-v1/*"))
    steps = [[event.step for event in EventAccumulator(str(folder)).Reload().Scalars("time/fps")] for folder in folders]
    assert steps == [list(range(30, 301, 30))] * 2


def test_the_tracker_gets_what_the_zoo_sends(tmp_path):
    (tmp_path / "wandb.py").write_text(WANDB)
    trial = Trial(tmp_path, n_timesteps=30, zoo_args="--eval-freq -1 --track")
    trial.run()
    tracked = json.loads((tmp_path / "tracked.json").read_text())
    assert PPO.items() <= tracked["saved_hyperparams"].items() and "--policy asf" in tracked["command"]
    assert (tmp_path / "opened").read_text() == "x"


def test_a_released_run_keeps_its_frames_on_an_id_that_skips(tmp_path):
    """The first release let `Pong-v4` and its wrapper both skip, and recorded no `env_kwargs`."""
    trial = Trial(tmp_path, {10: "term_command"}, envs="Pong-v4", policies="baseline", n_timesteps=60)
    trial.run(check=False)
    args, log = trial.run_folder() / "Pong-v4/args.yml", trial.run_folder() / "train.log"
    assert log.read_text().count("Setting frameskip=1") == 1
    edit_args(trial.run_folder(), env_kwargs=None)
    # It finishes no game, so there is no report.
    resumed = trial.run(check=False)
    assert "Finished baseline" in resumed.stdout and "skips frames twice" in resumed.stderr
    assert log.read_text().count("Setting frameskip=1") == 1 and "frameskip" not in args.read_text()
