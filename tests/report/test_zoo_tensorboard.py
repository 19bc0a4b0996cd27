"""The event files that the zoo writes with -tb belong to their run, even where every score is the same."""

from pathlib import Path

import pytest

from sb3_attention.report import read_runs
from tests.commands import cli, refusal
from tests.report.logs import column, report, write_events, write_run

pytestmark = pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning")
LOGS, OUT, ENV = Path("logs"), Path("out"), "MountainCar-v0"
FLAT = [-200] * 5


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, without_plots):
    monkeypatch.chdir(tmp_path)


def zoo_run(policy, started, scores=FLAT, tb="logs/tb"):
    """Its first episode ends half a second after its start."""
    return write_run(LOGS / policy, scores, policy, ENV, length=100, args={"tensorboard_log": tb}, started=started)


def zoo_events(name, started, loss, means=FLAT):
    write_events(LOGS / "tb" / ENV / name, means, started, others={"train/loss": [loss] * len(means)})


def losses():
    return read_runs(LOGS, metric="train/loss")[["label", "final_score"]].values.tolist()


def test_a_real_run_on_mountain_car():
    flags = ["--env", ENV, "--env-kwargs", "max_episode_steps:4", "-n", 32, "--eval-freq", -1, "-f", LOGS, "-tb", LOGS / "tb"]
    cli("train", "--policy", "asf", *flags, "-params", "n_envs:1", "n_steps:8", "batch_size:8", "n_epochs:1")
    assert read_runs(LOGS)[["label", "source", "final_score"]].values.tolist() == [["asf", "monitor", -4]]
    assert [label for label, _ in losses()] == ["asf"]


def test_runs_one_after_another_each_get_their_own():
    zoo_run("baseline", 100.25), zoo_events("PPO_1", 100.5, loss=1)
    zoo_run("asf", 200.25), zoo_events("PPO_2", 200.5, loss=2)
    assert losses() == [["baseline", 1], ["asf", 2]]
    assert "do not name their method" not in report(OUT, LOGS)[1]


def test_of_runs_that_begin_together_the_means_decide():
    zoo_run("baseline", 100.25), zoo_events("PPO_2", 100.625, loss=1)
    zoo_run("asf", 100.375, [-150] * 5), zoo_events("PPO_1", 100.5, 2, [-150] * 5)
    assert losses() == [["baseline", 1], ["asf", 2]]


def test_where_nothing_decides_they_are_no_further_methods():
    zoo_run("baseline", 100.25), zoo_events("PPO_2", 100.625, loss=1)
    zoo_run("asf", 100.375), zoo_events("PPO_1", 100.5, loss=2)
    rows, text = report(OUT, LOGS)
    assert column(rows, "label") == ["baseline", "asf"] and text.count("could hold the means of") == 2
    assert "could hold the means of" in refusal("report", LOGS, "--metric", "train/loss")


def test_a_study_names_each_runs_folder():
    for policy, started, loss in (("baseline", 100.25, 1), ("asf", 100.375, 2)):
        (zoo_run(policy, started) / "study-run.yml").write_text(f"tensorboard: PPO_{policy}_seed0_1")
        zoo_events(f"PPO_{policy}_seed0_1", 100.5 + loss / 16, loss)
    assert losses() == [["baseline", 1], ["asf", 2]]


@pytest.mark.parametrize("tb, started, means", [("", 100.5, FLAT), ("tb", 101.5, FLAT), ("tb", 100.5, [-100] * 5)])
def test_the_events_of_another_training_stay_a_run(tb, started, means):
    zoo_run("asf", 100.25, tb=tb), zoo_events("PPO_1", started, 1, means)
    assert sorted(read_runs(LOGS).source) == ["monitor", "tensorboard"]
