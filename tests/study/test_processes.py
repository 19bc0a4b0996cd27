"""Real workers, really killed."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import PPO as Algorithm
from stable_baselines3.common.monitor import load_results

from sb3_attention import load_agent
from tests.commands import child_env, cli, python
from tests.study.helpers import PPO, SmallStudy, wait_for

pytestmark = pytest.mark.slow


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


def test_every_kind_of_death_then_the_planned_end():
    faults = {50: "term_command", 110: "kill_command", 170: "kill_while_saving", 230: "fill_disk", 260: "ctrl_c"}
    policy = {"policy": "baseline", "policy_kwargs": {"features_extractor_kwargs": {"features_dim": 8}}}
    zoo_args = "--gym-packages tests.envs --eval-freq 140"
    study = SmallStudy(faults, policies=policy, envs="Quadrants-v0", zoo_args=zoo_args)

    study.command(ends_with=143)
    assert study.record()["saved_steps"] == 60
    assert python("-m", "sb3_attention", "study", "s.yml", "--checkpoint-every", 0, check=False).returncode == -9
    wait_for(lambda: not is_alive(study.trace()[-1]["pid"]), 10)
    study.command("--checkpoint-every", 0, ends_with="Killed by signal 9")
    assert list(study.run_folder().glob(".partial-*.zip")) and study.record()["saved_steps"] == 150
    study.command("--checkpoint-every", 0, ends_with="disk is full")
    assert Algorithm.load(study.run_folder() / "checkpoint.zip").num_timesteps == 210
    assert "Resumed baseline" in study.command(ends_with=130)
    study.train()

    run = study.run_folder()
    assert study.starts() == [0, 60, 90, 150, 210, 270]
    for line in study.trace():
        remaining = 1 - line["steps"] / 300
        assert (line["lr"], line["clip"]) == pytest.approx((0.001 * remaining, 0.2 * remaining))
        assert line["adam"] == line["steps"] // 30
    assert load_agent(run)[0].num_timesteps == 300
    # Each segment's environments finish a game every 10 of their steps.
    episodes = load_results(run)
    assert len(episodes) == 2 * (3 + 1 + 3 + 3 + 3 + 1) and set(episodes.l) == {10}
    assert np.load(run / "evaluations.npz")["timesteps"].tolist() == [140, 280]
    assert not list(run.glob(".partial*")) and not (run / "checkpoint.zip").exists()


def test_failures_additions_and_changes():
    mine = {"label": "mine", "policy": "sb3_attention.ASFPolicy", "policy_kwargs": {"net_arch": [4]}}
    hyperparams = {**PPO, "policy_kwargs": "dict(activation_fn=nn.ELU)"}
    study = SmallStudy({"10 of seed 0": "crash"}, hyperparams, policies=mine, seeds=[0, 1])
    out = study.command("--jobs", 2, ends_with="the [red]simulator broke")
    assert [line.split()[0] for line in out.splitlines()[1:3]] == ["Started"] * 2 and "Finished mine" in out
    status = study.command("--status", ends_with="1 run(s) failed")
    assert "1 failed, 1 finished" in status and "_1/train.log" in status

    assert [job.seed for job in study.train(seeds=[0, 1, 2])] == [0, 2]
    assert "3 run(s) of 1 method(s)" in study.command() and Path("logs/s/report/report.html").exists()
    policy = load_agent(study.run_folder())[0].policy
    assert (policy.net_arch, policy.activation_fn.__name__) == ([4], "ELU")

    # The run's own command repeats it, and so does the study in another folder.
    cli(*shlex.split((study.run_folder(2) / "CartPole-v1/command.txt").read_text())[1:], "-f", "again")
    (other,) = study.train(Path("other"), seeds=[1])
    folders = (study.run_folder(2), "again/ppo/CartPole-v1_1", other.folder, study.run_folder(1))
    lengths = [sorted(load_results(folder).l) for folder in folders]
    assert lengths[0] == lengths[1] == lengths[2] != lengths[3]

    Path("s.yml").write_text(Path("s.yml").read_text().replace("lin_0.2", "lin_0.3"))
    study.command(ends_with="clip_range: 'lin_0.2' -> 'lin_0.3'")


def test_two_commands_never_train_one_run():
    study = SmallStudy({10: "wait"}, seeds=[0, 1])
    command = [sys.executable, "-m", "sb3_attention", "study", "s.yml"]
    with subprocess.Popen(command, env=child_env(), stdout=subprocess.PIPE, text=True) as first:
        wait_for(Path("waiting").exists)
        assert "1 running, 1 waiting" in study.command("--status")
        study.train(seeds=[1])
        out = study.command()
        assert "Skipped asf on CartPole-v1, seed 0" in out and "1 run(s) are not finished yet" in out
        Path("waiting").unlink()
        out = first.communicate()[0]
    assert "seed 1: another command has trained it" in out and "2 run(s) of 1 method(s)" in out
    assert len(study.trace()) == 20
