"""A user's policy class or extractor in a study."""

from pathlib import Path

import pandas as pd
import pytest
import yaml
from stable_baselines3 import PPO

from sb3_attention.study.running import prepare
from tests.commands import refusal
from tests.study.helpers import SmallStudy
from tests.zoo import nets

# What version 0.1.0 recorded for the study in the test below.
RELEASED_SETTINGS = {"n_envs": 1, "n_timesteps": 64, "policy": "tests.zoo.nets.Plain", "policy_kwargs": {"net_arch": [4]}}


def written(policies):
    Path("c.yml").write_text("default: {policy: MlpPolicy, n_timesteps: 64, n_envs: 1}")
    Path("s.yml").write_text(f"{{envs: CartPole-v1, conf: c.yml, policies: {policies}}}")
    return "s.yml"


@pytest.mark.parametrize("name", ["tests.zoo.nets.Plain", "tests.zoo.nets:Plain"])
def test_a_released_studys_finished_run_is_recognised(name):
    folder = Path("logs/s/Plain/ppo/CartPole-v1_1")
    folder.mkdir(parents=True)
    record = {"format": 1, "label": "Plain", "state": "finished", "settings": RELEASED_SETTINGS}
    (folder / "study-run.yml").write_text(yaml.safe_dump(record))
    study = prepare(written(f"{{policy: '{name}', policy_kwargs: {{net_arch: [4]}}}}"))
    assert [job.folder for job in study.jobs] == [folder] and study.todo == []


@pytest.mark.parametrize(
    "policies, message",
    [
        ("[a.CBAM, b.CBAM]", "a label of its own"),
        ("[CBAM]", "my_nets.CBAM"),
        ("{policy: asf, policy_kwargs: {features_extractor_class: CBAM}}", "with its module: my_nets.CBAM"),
        ("{policy: asf, policy_kwargs: 'dict(features_extractor_class=tests.zoo.nets.Wde)'}", "Did you mean 'Wide'"),
    ],
)
def test_wrong_names(policies, message):
    assert message in refusal("study", written(policies))


@pytest.mark.slow
def test_an_extractor_is_resumed_and_reported():
    study = SmallStudy({100: "stop"}, policies="tests.zoo.nets:Wide")
    study.train()
    study.train()
    study.command()
    assert study.starts() == [0, 120]
    model = PPO.load("logs/s/Wide/ppo/CartPole-v1_1/CartPole-v1.zip")
    assert type(model.policy.features_extractor) is nets.Wide and model.num_timesteps == 300
    assert pd.read_csv("logs/s/report/runs.csv")[["label", "policy"]].values.tolist() == [["Wide", "tests.zoo.nets.Wide"]]
