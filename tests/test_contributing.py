"""The guide's new kind of attention, added to a copy of the package just as the guide says."""

import re
import shutil

import pytest

from tests.commands import ROOT, SHORT, child_env, python

USE = f"""
import inspect
import pytest
from stable_baselines3 import DQN
from sb3_attention import load_agent, resolve_policy
from sb3_attention.cli import main
from sb3_attention.explain import attention, check

main(["train", "--env", "CartPole-v1", "--policy", "spotlight", *{SHORT}, "policy_kwargs:dict(temperature=0.5)"])
model, env = load_agent("logs/spotlight")
assert model.policy.mlp_extractor.policy_net.temperature == 0.5
assert attention(model, env.reset())["spotlight"].sum(-1).tolist() == [pytest.approx([1, 1])]
assert "temperature" in inspect.signature(type(model.policy)).parameters and "sharpen" in model.policy.__doc__
main(["explain", "logs/spotlight", "-o", "a.png"])
main(["check", "logs/spotlight", "--episodes", "2", "--samples", "2"])
main(["report", "logs", "-o", "report"])

policy, kwargs = resolve_policy("spotlight", DQN, env)
assert attention(DQN(policy, env, learning_starts=4).learn(16), env.reset())["spotlight"].shape == (1, 2, 4)
with pytest.raises(ValueError, match="Use PPO, A2C, TRPO, DQN."):
    resolve_policy("spotlight", "sac", "Pendulum-v1")
"""


@pytest.mark.slow
def test_a_new_kind_is_two_files_and_a_row(tmp_path):
    for folder in ("sb3_attention", "hyperparams"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    blocks = re.findall(r"```py\n# (\S+)\n(.*?)```", (ROOT / "docs/contributing.md").read_text(encoding="utf-8"), re.DOTALL)
    assert len(blocks) == 3
    for name, code in blocks:
        file, after_the_table = tmp_path / name, "#: Those that change"
        file.write_text(file.read_text().replace(after_the_table, code + after_the_table) if file.exists() else code)
    done = python("-c", USE.replace("'32'", "'128'"), cwd=tmp_path, env=child_env(PYTHONPATH=str(tmp_path)))
    assert "With every action given the mean" in done.stdout and (tmp_path / "a.png").exists()
    assert "spotlight" in (tmp_path / "report/runs.csv").read_text()
