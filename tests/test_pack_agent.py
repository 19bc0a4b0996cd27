"""The scripts that make an agent or a checkpoint small enough to come with the project."""

import runpy
import shutil
import sys
import threading
import zipfile

import pytest
import torch as th
from stable_baselines3 import PPO

from sb3_attention.report import read_runs
from sb3_attention.study.running import prepare
from sb3_attention.study.training import train
from tests.commands import ROOT, SHORT, cli


@pytest.mark.slow
def test_a_packed_agent_keeps_each_weight_once_in_two_bytes(tmp_path, monkeypatch):
    game = "PongNoFrameskip-v4"
    cli("train", "--algo", "ppo", "--env", game, "--policy", "san", "-f", tmp_path / "logs", *SHORT)
    (original,) = (tmp_path / "logs").rglob(f"{game}.zip")
    monkeypatch.setattr(sys, "argv", ["pack_agent.py", str(original.parent), str(tmp_path / "packed")])
    runpy.run_path(str(ROOT / "benchmarks/pack_agent.py"), run_name="__main__")
    packed = tmp_path / "packed" / original.name

    full, half = PPO.load(original).policy, PPO.load(packed).policy
    for name, weights in full.state_dict().items():
        assert th.equal(half.state_dict()[name], weights.half().float())
    with zipfile.ZipFile(packed) as archive:
        stored = sum(archive.getinfo(name).file_size for name in ("policy.pth", "policy.optimizer.pth"))
    assert stored < 2.1 * sum(each.numel() for each in full.parameters())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning")
def test_a_study_goes_on_from_a_packed_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "orig_argv", [])
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from pack_checkpoint import pack

    (tmp_path / "s.yml").write_text(
        "{policies: asf, envs: CartPole-v1, n_timesteps: 256, hyperparams: {n_envs: 1, n_steps: 64, batch_size: 64}}"
    )
    (job,) = prepare("s.yml", stop_at=128).jobs
    job.folder.mkdir(parents=True)
    train(job, threading.Event())
    job.update_record(state="started", stopped_at=None)
    first = read_runs(job.folder).episodes[0]
    pack(job.folder, tmp_path / "packed")
    shutil.rmtree(job.folder)
    shutil.copytree("packed", job.folder)
    train(prepare("s.yml").todo[0], threading.Event())
    assert [segment["from_step"] for segment in job.record()["segments"]] == [0, 128]
    run = read_runs(job.folder)
    assert job.record()["saved_steps"] == 256 and run.steps[0] > 128 and run.episodes[0] > first > 0
