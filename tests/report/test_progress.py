"""SB3's progress.csv."""

import csv
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor

from sb3_attention.report import read_runs
from sb3_attention.runs.reading import read_run
from tests.commands import refusal
from tests.report.logs import report, write_evaluations, write_monitor, write_progress
from tests.report.test_resaved import resaved

pytestmark = [
    pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning"),
    pytest.mark.usefixtures("without_plots"),
]


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """One training's progress.csv, and its event file and monitor files in other folders."""
    logs = tmp_path_factory.mktemp("progress")
    model = A2C(
        "MlpPolicy", make_vec_env("CartPole-v1", 2, 0, monitor_dir=logs / "episodes"), n_steps=25, seed=0, device="cpu"
    )
    model.set_logger(configure(str(logs / "asf_s0"), ["csv", "tensorboard"]))
    model.learn(400, EvalCallback(Monitor(gym.make("CartPole-v1")), None, None, 1, 100, verbose=0), 1).logger.close()
    (logs / "other").mkdir()
    (events,) = logs.glob("asf_s0/*tfevents*")
    events.rename(logs / "other" / events.name)
    return logs


@pytest.mark.slow
def test_it_reads_as_the_same_trainings_event_file_does(logged, tmp_path):
    ours, theirs = read_run(logged / "asf_s0", []), read_run(logged / "other", [])
    assert ours.steps.tolist() == theirs.steps.tolist() and ours.scores == pytest.approx(theirs.scores)
    assert len(ours.eval_curve) == 2 and ours.eval_curve == theirs.eval_curve
    rows, text = report(tmp_path, logged / "asf_s0/progress.csv")
    assert [(row["label"], row["seed"], row["source"]) for row in rows] == [("asf", "0", "progress")]
    assert "Source: progress.csv." in text and report(tmp_path / "again", tmp_path / "episodes.csv.gz")[0] == rows
    for other, source in (("other", "tensorboard"), ("episodes", "monitor")):
        assert list(read_runs([logged / "asf_s0", logged / other]).source) == [source]


@pytest.mark.slow
def test_environments_that_end_together_log_one_step_twice(tmp_path):
    env = make_vec_env("CartPole-v1", 2, 0, env_kwargs={"max_episode_steps": 5})
    model = DQN("MlpPolicy", env, buffer_size=50, learning_starts=99, device="cpu")
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(40, log_interval=1).logger.close()
    assert read_run(tmp_path, []).steps.tolist() == [10, 20, 30, 40]


def by_score(text):
    place = text.splitlines()[0].split(",").index("rollout/ep_rew_mean")
    return resaved(text, key=lambda row: row[place], top=1)


def with_totals(text):
    table = np.array([[float(cell or 0) for cell in row] for row in list(csv.reader(text.splitlines()))[1:]])
    return text + ",".join(map(str, table.sum(axis=0))) + "\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        by_score,
        with_totals,
        lambda text: "\ufeff" + resaved(text, ";", top=1, comma=True),
        lambda text: resaved(text, "\t", quoting=csv.QUOTE_ALL),
        lambda text: "My run\n\n" + text.upper() + ",,\n\n",
        lambda text: text.rstrip(),
        lambda text: text + "1,2,3",
    ],
)
def test_after_a_spreadsheet(logged, tmp_path, change):
    (tmp_path / "progress.csv").write_bytes(change((logged / "asf_s0/progress.csv").read_text()).encode())
    clean, run = read_run(logged / "asf_s0", []), read_run(tmp_path, [])
    assert (run.steps.tolist(), run.scores.tolist()) == (clean.steps.tolist(), clean.scores.tolist())
    assert run.eval_curve == clean.eval_curve


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda text: text.replace(",200", ',"2,000"'), "line 3 has '2,000'"),
        (lambda text: text.replace(",200", ",2.048"), "line 3 has '2.048'"),
        (lambda text: text.partition("\n")[0] + "\n", "no rollout/ep_rew_mean"),
        (lambda text: text + "7,9.5,100\n", "start again"),
        (lambda text: text.replace("time/total_timesteps", "steps"), "time/total_timesteps"),
    ],
)
def test_what_is_ambiguous_is_refused_by_its_cause(tmp_path, change, cause):
    path = write_progress(tmp_path, [1.5, 2.5, 3.5])
    path.write_text(change(path.read_text()))
    assert cause in refusal("report", tmp_path, "-o", tmp_path / "out")


def test_it_takes_nothing_from_the_logs_beside_it(tmp_path):
    write_monitor(tmp_path / "a/monitor.csv", [(-200, 100, 1), (-200, 100, 2)], 100.5)
    write_progress(tmp_path / "a/logger", [-200, -200])
    Path(write_evaluations(tmp_path / "b", [1, 2]).parent, "progress.csv").write_text("another,library\n1,2\n")
    assert read_runs(tmp_path)[["label", "source"]].values.tolist() == [["a", "monitor"], ["b", "evaluations"]]
