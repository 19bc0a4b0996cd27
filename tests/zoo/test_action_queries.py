"""`-conf action-queries`, and MaskablePPO under the zoo."""

import itertools
import json
import sys

import numpy as np
import pytest
import yaml
from sb3_contrib import MaskablePPO

from sb3_attention import load_agent
from sb3_attention.hyperparams_path import CONFS
from sb3_attention.policies.resolve import policy_name
from sb3_attention.report import read_runs
from sb3_attention.study.running import prepare
from tests.commands import SHORT, cli, refusal
from tests.study.helpers import trained

ENTRIES = yaml.safe_load(CONFS["action-queries"].read_text(encoding="utf-8"))
# Gives an error if a forbidden action is taken, so an evaluation without masks cannot pass.
STRICT = ["--env", "Strict-v0", "--gym-packages", "tests.envs", "--algo", "maskable_ppo"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "env, policy", [*((env, "action-queries") for env in ENTRIES), *zip(ENTRIES, itertools.cycle(["asf", "baseline"]))]
)
def test_every_entry_serves_its_policy_and_others(env, policy, tmp_path):
    if env.startswith("LunarLander"):
        pytest.importorskip("Box2D")
    one_update = ["-n", 2, "--eval-freq", -1, "-params", "n_envs:1", "n_steps:2", "batch_size:2", "n_epochs:1"]
    cli("train", "--env", env, "--policy", policy, "-conf", "action-queries", "-f", tmp_path, *one_update)
    model = load_agent(tmp_path, render=False)[0]
    assert policy_name(model.policy) == policy and model.num_timesteps == 2
    assert policy != "action-queries" or model.policy_kwargs == ENTRIES[env].get("policy_kwargs", {})


@pytest.mark.slow
def test_maskable_ppo_trains_evaluates_and_goes_on_with_its_masks(tmp_path):
    flags = [*STRICT, "--policy", "action-queries", "-f", tmp_path, *SHORT, "--eval-freq", "16", "--eval-episodes", "20"]
    cli("train", *flags)
    first = tmp_path / "maskable_ppo/Strict-v0_1"
    assert np.load(first / "evaluations.npz")["results"].shape == (2, 20)
    cli("train", *flags, "-i", first / "Strict-v0.zip")
    assert type(load_agent(tmp_path / "maskable_ppo/Strict-v0_2")[0]) is MaskablePPO


@pytest.mark.slow
def test_maskable_ppo_is_searched_with_its_masks(short_trials, tmp_path):
    search = ["-optimize", "--n-trials", 1, "--n-evaluations", 1, "--eval-episodes", 20, "--no-optim-plots", "--seed", 0]
    cli("train", *STRICT, "--policy", "action-queries", "-f", tmp_path, "-n", "16", *search, "-params", "n_envs:1")
    assert "n_heads" in next(tmp_path.rglob("best.yml")).read_text()


def test_maskable_ppo_needs_masks(tmp_path):
    assert "action_masks()" in refusal("train", "--env", "CartPole-v1", "--algo", "maskable_ppo", "-f", tmp_path)
    assert not list(tmp_path.iterdir())


def test_normalising_entities_is_refused_before_a_folder_is_made(tmp_path):
    flags = ["--env", "NearestKind-v0", "-conf", "action-queries", "-f", tmp_path]
    assert "normalize: {norm_obs: false}" in refusal("train", *flags, "-params", "normalize:True")
    assert not list(tmp_path.iterdir())


def test_replacing_the_entrys_options_warns(tmp_path):
    with pytest.warns(UserWarning, match="drops tokens, pointer"):
        cli("train", "--env", "JobOrder-v0", "-conf", "action-queries", "-f", tmp_path, *SHORT, "policy_kwargs:dict(width=8)")


@pytest.mark.slow
def test_a_run_plays_with_more_rows(tmp_path, capsys):
    cli("train", "--env", "JobOrder-v0", "--algo", "maskable_ppo", "-conf", "action-queries", "-f", tmp_path, *SHORT)
    capsys.readouterr()
    cli("check", tmp_path, "--env-kwargs", "rows:30", "--samples", "4", "--episodes", "2", "--json")
    found = json.loads(capsys.readouterr().out)
    assert found["policy"] == "action-queries" and "on_deciding_row" in found["methods"]["attention"]
    assert load_agent(tmp_path, env_kwargs={"rows": 30})[0].action_space.n == 30


@pytest.mark.slow
def test_a_study_runs_maskable_ppo(tmp_path, monkeypatch, capsys, recwarn):
    study = dict(algo="maskable_ppo", conf="action-queries", policies=["baseline", "action-queries"], envs=["JobOrder-v0"])
    study |= dict(n_timesteps=64, hyperparams=dict(n_envs=2, n_steps=16, batch_size=16))
    (tmp_path / "jobs.yml").write_text(yaml.safe_dump(study))
    monkeypatch.setattr(sys, "orig_argv", [])
    trained(prepare("jobs.yml").jobs)
    cli("study", "jobs.yml")
    assert "more than the policy" not in str([*capsys.readouterr(), *(each.message for each in recwarn)])
    runs = read_runs(tmp_path)
    assert set(runs.policy) == {"baseline", "action-queries"} and set(runs.algo) == {"maskable_ppo"}
