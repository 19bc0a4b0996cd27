"""The script that makes an agent small enough to come with the project."""

import zipfile

import pytest
import torch as th
from stable_baselines3 import PPO

from tests.commands import ROOT, SHORT, python


@pytest.mark.slow
def test_a_packed_agent_keeps_each_weight_once_in_two_bytes(tmp_path):
    game = "PongNoFrameskip-v4"
    python("-m", "rl_zoo3.train", "--algo", "ppo", "--env", game, "--policy", "san", "-f", tmp_path / "logs", *SHORT)
    (original,) = (tmp_path / "logs").rglob(f"{game}.zip")
    python(ROOT / "benchmarks/pack_agent.py", original.parent, tmp_path / "packed")
    packed = tmp_path / "packed" / original.name

    full, half = PPO.load(original).policy, PPO.load(packed).policy
    for name, weights in full.state_dict().items():
        assert th.equal(half.state_dict()[name], weights.half().float())
    with zipfile.ZipFile(packed) as archive:
        stored = sum(archive.getinfo(name).file_size for name in ("policy.pth", "policy.optimizer.pth"))
    assert stored < 2.1 * sum(each.numel() for each in full.parameters())
