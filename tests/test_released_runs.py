"""Run folders, studies and archives that a release wrote still open, whole. Never regenerate these files."""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rl_zoo3.enjoy
import torch as th
from stable_baselines3 import DQN, PPO

from sb3_attention import ASFPolicy, load_agent
from sb3_attention.report import read_runs
from sb3_attention.study.running import prepare
from tests.commands import cli
from tests.interface import RELEASED
from tests.study.helpers import trained

pytestmark = pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning")

RELEASES = ["420beb9", "6bf429a"]
RUN = Path("logs/asf/ppo/CartPole-v1_1")


@pytest.fixture(params=RELEASES)
def release(request, tmp_path, monkeypatch):
    """Works in a copy of the folder in which `make_runs.py` ran that release's commands."""
    with zipfile.ZipFile(Path(__file__).parent / f"released/{request.param}.zip") as bundle:
        bundle.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "orig_argv", [])


def assert_scores(runs, released_table):
    """A table of runs has every figure that the release gave."""
    expected = pd.read_csv(released_table).drop(columns="path").dropna(axis="columns", how="all").set_index("label")
    found = runs.set_index("label")[expected.columns]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_like=True, rtol=1e-9)


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file() and not file.name.startswith(".")}


def finish(study):
    """In this process, since workers have tests of their own. The command then writes the report."""
    trained(prepare(f"{study}.yml", Path(study)).todo)
    cli("study", f"{study}.yml", "-f", study)


def test_a_run_loads_with_its_normalisation(release):
    model, env = load_agent(RUN)
    assert type(model.policy) is ASFPolicy and model.num_timesteps == 3072
    assert env.obs_rms.count > 3072


def test_a_run_plays_as_it_did(release):
    file = RUN / "evaluation.json"
    released = json.loads(file.read_text())
    file.unlink()
    cli("evaluate", RUN, "--steps", released["steps"])
    assert released.items() <= json.loads(file.read_text()).items()


def test_the_zoo_plays_a_run(release, monkeypatch, capsys):
    command = "enjoy --algo ppo --env CartPole-v1 -f logs/asf -n 200 --no-render"
    monkeypatch.setattr(sys, "argv", command.split())
    rl_zoo3.enjoy.enjoy()
    assert "Mean reward" in capsys.readouterr().out


@pytest.mark.parametrize("source", ["logs", "report/episodes.csv.gz"])
def test_runs_and_their_archive_give_the_releases_scores(release, source):
    assert_scores(read_runs(source), "report/runs.csv")


def test_a_run_and_its_archive_count_once(release):
    assert_scores(read_runs(["logs", "report/episodes.csv.gz"]), "report/runs.csv")


@pytest.mark.parametrize("release", ["6bf429a"], indirect=True)
def test_an_archive_of_logged_means(release):
    assert_scores(read_runs("report-of-means/episodes.csv.gz"), "report-of-means/runs.csv")


@pytest.mark.slow
def test_an_archive_gives_a_report_that_keeps_every_episode(release):
    cli("report", "report/episodes.csv.gz", "-o", "again")
    assert_scores(pd.read_csv("again/runs.csv"), "report/runs.csv")
    old, new = (pd.read_csv(f"{folder}/episodes.csv.gz").groupby("label").score.agg(sorted) for folder in ("report", "again"))
    assert new.to_dict() == old.to_dict()
    shown = RELEASED["outputs"]
    assert {file.name for file in Path("again").iterdir()} >= set(shown["report"])
    for name in ("runs.csv", "episodes.csv.gz"):
        assert list(pd.read_csv(f"again/{name}"))[: len(shown[name])] == shown[name]


@pytest.mark.slow
def test_a_run_continues(release):
    flags = "--algo ppo --env CartPole-v1 -conf conf.yml --policy asf --eval-freq -1 -n 256 --seed 5"
    cli("train", *flags.split(), "-i", RUN / "CartPole-v1.zip")
    (parent, parents_env), (child, childs_env) = load_agent(RUN), load_agent(RUN.with_name("CartPole-v1_2"))
    before, after = (th.as_tensor(model.policy.parameters_to_vector()) for model in (parent, child))
    assert 0 < (after - before).abs().max() < 0.02
    assert childs_env.obs_rms.count >= parents_env.obs_rms.count + 256
    assert "- - policy\n    - asf\n" in (RUN.with_name("CartPole-v1_2") / "CartPole-v1/args.yml").read_text()
    # A report joins it to its parent.
    (joined,) = read_runs("logs/asf").itertuples()
    assert joined.seed == 0 and joined.steps > 3072


def test_a_half_finished_study_shows_its_state(release, capsys):
    cli("study", "interrupted.yml", "-f", "interrupted", "--status")
    printed = capsys.readouterr().out
    assert "1 finished" in printed and "1 waiting" in printed


@pytest.mark.slow
def test_a_half_finished_study_resumes_and_finishes(release):
    run = Path("interrupted/asf-diverse/ppo/CartPole-v1_2")
    finished, saved = contents("interrupted/baseline"), PPO.load(run / "checkpoint.zip")
    monitors = {file.name: file.read_text() for file in run.glob("*.monitor.csv")}
    evaluations = dict(np.load(run / "evaluations.npz"))
    assert 0 < saved.num_timesteps < 2048 and len(monitors) == 2

    finish("interrupted")

    assert contents("interrupted/baseline") == finished and not (run / "checkpoint.zip").exists()
    model, env = load_agent(run)
    assert (model.num_timesteps, model.policy_kwargs, model.ent_coef) == (2048, saved.policy_kwargs, 0.02)
    assert env.obs_rms.count > 2048
    assert {name: (run / f"until-{saved.num_timesteps}.{name}").read_text() for name in monitors} == monitors
    with np.load(run / "evaluations.npz") as now:
        assert now["timesteps"].tolist() == [512, 1024, 1536, 2048]
        np.testing.assert_array_equal(now["results"][: len(evaluations["results"])], evaluations["results"])
    assert sorted(pd.read_csv("interrupted/report/runs.csv").label) == ["asf-diverse", "baseline"]


@pytest.mark.slow
@pytest.mark.parametrize("release", ["6bf429a"], indirect=True)
def test_a_paused_study_goes_on_with_its_replay_buffer(release):
    run = Path("paused/action-queries/dqn/CartPole-v1_1")

    def final_model():
        model = DQN.load(run / "CartPole-v1.zip")
        model.load_replay_buffer(run / "replay_buffer.pkl")
        return model

    paused = final_model()
    finish("paused")
    model = final_model()
    assert (paused.num_timesteps, model.num_timesteps, model.replay_buffer.size()) == (128, 256, 256)
    np.testing.assert_array_equal(model.replay_buffer.observations[:128], paused.replay_buffer.observations[:128])
