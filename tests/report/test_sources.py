"""What a plain SB3 script leaves: TensorBoard's event files, evaluations and bare monitor files."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import load_results

from sb3_attention.errors import InputError
from sb3_attention.report import ReportWarning, read_runs
from sb3_attention.runs.reading import read_run
from tests.commands import refusal
from tests.report.logs import column, figures, report, write_evaluations, write_events, write_monitor, write_run

pytestmark = pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, without_plots):
    monkeypatch.chdir(tmp_path)


LOGS, OUT = Path("logs"), Path("out")


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    """Two seeds, each with all three kinds of log, and resumed halfway."""
    logs = tmp_path_factory.mktemp("script")
    for seed in range(2):
        name = f"asf_s{seed}"
        env = make_vec_env("CartPole-v1", 2, seed, monitor_dir=logs / name)
        evaluate = EvalCallback(make_vec_env("CartPole-v1", seed=9), None, None, 1, 50, logs / "eval" / name, verbose=0)
        model = A2C("MlpPolicy", env, n_steps=25, seed=seed, tensorboard_log=logs / "tb", device="cpu")
        for resumed in (False, True):
            model.learn(200, evaluate, 1, name, reset_num_timesteps=not resumed).logger.close()
    return logs


@pytest.mark.slow
def test_a_real_scripts_three_logs_are_one_run(script):
    rows, text = report(OUT, script)
    assert [(row["label"], row["seed"], row["source"]) for row in rows] == [("asf", "0", "monitor"), ("asf", "1", "monitor")]
    assert "Source: monitor files." in text and "mixes" not in text and "Evaluations during training" in text


@pytest.mark.slow
def test_real_event_files_give_the_monitors_mean(script):
    assert len(list(script.glob("tb/asf_s0_1/*tfevents*"))) == 2
    runs = read_runs(script / "tb", env="CartPole-v1")
    assert runs[["label", "env", "seed", "steps", "source"]].values.tolist() == [
        ["asf", "CartPole-v1", seed, 400, "tensorboard"] for seed in range(2)
    ]
    assert list(runs.final_score) == pytest.approx([load_results(script / f"asf_s{seed}").r.mean() for seed in range(2)])
    assert runs[["episodes", "learning_speed"]].isna().all(axis=None)


@pytest.mark.slow
def test_a_real_lone_evaluations_file(script):
    file = script / "eval/asf_s1/evaluations.npz"
    (run,) = read_runs(file).itertuples()
    means = np.load(file)["results"].mean(axis=1)
    assert (run.label, run.seed, run.source, run.final_score, run.max_score) == (
        "asf",
        1,
        "evaluations",
        means[-1],
        max(means),
    )


@pytest.mark.slow
def test_event_files_under_another_name_are_known_by_their_means(script):
    shutil.copytree(script / "asf_s0", LOGS / "mine")
    for seed in range(2):
        shutil.copytree(script / f"tb/asf_s{seed}_1", LOGS / f"tb/A2C_{seed + 1}")
    assert read_runs(LOGS)[["label", "source"]].values.tolist() == [["A2C_2", "tensorboard"], ["mine", "monitor"]]


def test_monitor_files_win_in_their_folder_and_event_files_over_evaluations():
    write_events(LOGS / "a", [50, 60]), write_evaluations(LOGS / "a", [70, 80])
    assert read_runs(LOGS)[["final_score", "source"]].values.tolist() == [[60, "tensorboard"]]
    write_monitor(LOGS / "a/monitor.csv", [(1, 100, 1), (2, 100, 2)])
    assert read_runs(LOGS)[["final_score", "source"]].values.tolist() == [[1.5, "monitor"]]


def test_scores_that_need_episodes_stay_blank():
    write_events(LOGS / "asf_s0_1", [1, 9, float("nan"), 4])
    (row,), text = report(OUT, LOGS)
    names = ("steps", "episodes", "final_score", "learning_speed", "max_score", "source")
    assert [row[name] for name in names] == ["400", "", "4.0", "", "9.0", "tensorboard"]
    assert "It stays blank" in text and "last 100 training episodes" not in text and "--env names it" in text
    assert "Source: TensorBoard." in (OUT / "final-score.tex").read_text()
    pd.testing.assert_frame_equal(read_runs(LOGS), pd.read_csv(OUT / "runs.csv"))


@pytest.mark.parametrize(
    "names, labels, seeds",
    [
        (["asf_s0_1", "asf_s1_2", "san-s7_1"], ["asf", "asf", "san"], ["0", "1", "7"]),
        (["asf_s0/PPO_1", "asf/s1/tb/PPO_1", "tensorboard/asf_seed_2"], ["asf"] * 3, ["0", "1", "2"]),
        (["asf_1", "asf_2", "san/PPO_1", "san/PPO_2"], ["asf", "asf", "san", "san"], [""] * 4),
        (["PPO_1", "PPO_2", "batch_128", "batch_64", "nets2"], ["PPO_1", "PPO_2", "batch_128", "batch_64", "nets2"], [""] * 5),
    ],
)
def test_folder_names(names, labels, seeds):
    for index, name in enumerate(names):
        write_events(LOGS / name, [index])
    rows, _ = report(OUT, LOGS)
    assert column(rows, "label") == labels and column(rows, "seed") == seeds


def test_naming_the_environment_and_the_method():
    for index, name in enumerate(["PPO_1", "PPO_2", "Acrobot-v1/PPO_1", "pong/PPO_1"]):
        write_events(LOGS / name, [index])
    write_run(LOGS, [5], "asf", "MountainCar-v0")
    rows, text = report(OUT, LOGS, "--label", "mine", "--env", "CartPole-v1", "--env", "ALE/Pong-v5=logs/pong")
    assert [(row["label"], row["env"]) for row in rows] == [
        ("asf", "MountainCar-v0"),
        *(("mine", env) for env in ("ALE/Pong-v5", "Acrobot-v1", "CartPole-v1", "CartPole-v1")),
    ]
    assert "--env names it" not in text
    assert list(read_runs(LOGS, env=["CartPole-v1", "ALE/Pong-v5=logs/pong"], label="mine").env) == column(rows, "env")
    assert "a path that exists" in refusal("report", LOGS, "--env", "A-v0=absent")
    assert "second environment" in refusal("report", LOGS, "--env", "A-v0", "--env", "B-v0")


def test_a_named_atari_game_counts_steps_and_not_frames():
    write_monitor(LOGS / "a/monitor.csv", [(1, 400, 1)], env="None")
    assert list(read_runs(LOGS, env="PongNoFrameskip-v4").steps) == [100]


def three_seeds(name, write, level):
    for seed in range(3):
        write(LOGS / f"{name}_s{seed}", [0, level + seed])


def write_episodes(folder, scores):
    rows = [(score, 100, index + 1) for index, score in enumerate(scores)]
    write_monitor(folder / "monitor.csv", rows, 1000.25 + sum(scores))


def test_mixed_sources_are_announced_wherever_they_meet():
    three_seeds("baseline", write_episodes, 2), three_seeds("asf", write_events, 50), three_seeds("san", write_evaluations, 90)
    _, text = report(OUT, LOGS, "--env", "CartPole-v1")
    verdict = text.split("## ")[1]
    assert "asf [TensorBoard] is better than baseline [monitor files]" in verdict
    assert "san [evaluations] gets no verdict" in verdict and "san [evaluations] is better" not in verdict
    assert "Warning: this report mixes scores from monitor files and TensorBoard and evaluations" in verdict
    assert "| CartPole-v1 | 1.50 ± 1.24 (n=3) | - | - |" in text.split("## Learning Speed")[1]
    assert "| Learning Speed | - | - | - | - |" in text and "| asf [TensorBoard] | CartPole-v1 | 0 | 3 | 0 |" in text
    tables = [file.read_text() for file in OUT.glob("*.tex")]
    assert len(tables) == 7 and all("asf {[}TensorBoard{]}" in table for table in tables)
    with pytest.warns(ReportWarning, match="mixes scores"):
        read_runs(LOGS, env="CartPole-v1")


def test_the_archive_keeps_each_source():
    three_seeds("baseline", write_episodes, 2), three_seeds("asf", write_events, 50), three_seeds("san", write_evaluations, 90)
    write_evaluations(LOGS / "eval/asf_s0", [3, 4])
    first = report(OUT, LOGS, "--env", "CartPole-v1")
    assert len(report(Path("both"), LOGS, OUT / "episodes.csv.gz", "--env", "CartPole-v1")[0]) == 9
    shutil.rmtree(LOGS)
    rows, text = report(Path("again"), OUT / "episodes.csv.gz")
    assert rows == first[0] and text.partition("## Final Score")[2] == first[1].partition("## Final Score")[2]
    table = pd.read_csv(OUT / "episodes.csv.gz")
    assert table.groupby("label").source.agg(set).tolist() == [{"tensorboard"}, {"monitor"}, {"evaluations"}]
    # A reader of format 1 refuses a later one, and so cannot take these means for episodes.
    lines = gzip.decompress((OUT / "episodes.csv.gz").read_bytes()).decode().splitlines()
    assert all(('""format"": 1' in line) == line.endswith(",monitor") for line in lines if "format" in line)
    write_events(LOGS / "other", [1])
    assert "held 9 run(s) whose logs are gone" in report(OUT, LOGS)[1]


@pytest.mark.parametrize("write", [write_events, write_evaluations])
def test_a_copy_counts_once_and_equal_scores_make_no_copy(write):
    for name in ("asf_s0", "asf_s1", "baseline_s0"):
        write(LOGS / name, [-200, -200, -200])
    write(LOGS / "san_s0", [-200, -150, -120])
    before = figures(report(OUT, LOGS)[0])
    shutil.copytree(LOGS / "san_s0", LOGS / "san_s1")
    assert len(before) == 4 and figures(report(OUT, LOGS)[0]) == before


def test_a_run_resumed_from_a_checkpoint_drops_what_it_took_back():
    shutil.copy(write_events(LOGS, {100: 1, 200: 2, 300: 99}, 990.5), LOGS / "events.out.tfevents.990 copy")
    write_events(LOGS, {250: 3, 350: 4}, 1000.5)
    notes = []
    run = read_run(LOGS, notes)
    assert (run.steps.tolist(), run.scores.tolist()) == ([100, 200, 250, 350], [1, 2, 3, 4]) and "step 250" in notes[0]
    write_events(LOGS, {400: 8}, 2000.4).rename(LOGS / "tfevents.other")
    write_events(LOGS, {400: 7, 500: 9}, 2000.2)
    with pytest.raises(InputError, match="at the same time"):
        read_run(LOGS, [])


def test_episodes_that_end_together_are_no_second_run():
    """An off-policy algorithm then logs one step twice."""
    path, notes = write_events(LOGS, {100: 1}, 100.5), []
    path.write_bytes(path.read_bytes() + write_events(Path("more"), {100: 2, 200: 3}, 100.5).read_bytes())
    assert read_run(LOGS, notes).scores.tolist() == [2, 3] and notes == []


@pytest.mark.parametrize("first", [80, 100, 130])
def test_two_seeds_in_one_folder_of_event_files_are_not_one_run(first):
    """With reset_num_timesteps=False, SB3 logs every fresh model to PPO_0."""
    write_events(LOGS / "PPO_0", {100: 1, 200: 2}, 100.5), write_events(LOGS / "PPO_0", {first: 3, 300: 4}, 200.5)
    assert "holds several runs. Give each run a folder" in refusal("report", LOGS)


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:-50], lambda data: data[:-6] + b"\0" * 6])
def test_a_damaged_event_file_is_read_as_far_as_it_goes(damage):
    path, notes = write_events(LOGS, [1, 2, 3]), []
    path.write_bytes(damage(path.read_bytes()))
    assert read_run(LOGS, notes).scores.tolist() == [1, 2] and "cut off or damaged" in notes[0]


def test_what_holds_no_scores_is_named(monkeypatch):
    write_events(LOGS / "losses", [1], tag="train/loss")
    write_events(LOGS / "text", [1]).write_text("no events")
    write_evaluations(LOGS / "cut", [1]).write_bytes(b"PK")
    write_evaluations(LOGS / "nan", [np.nan])
    np.savez(write_evaluations(LOGS / "twice", [1]), timesteps=[1, 2, 1], results=[[1], [2], [3]])
    message = refusal("report", LOGS)
    assert all(
        words in message for words in ("no rollout/ep_rew_mean", "damaged", "cut/evaluations.npz", "not numbers", "again")
    )
    assert "keep the name" in refusal("report", write_evaluations(LOGS, [1]).rename("asf.npz"))
    monkeypatch.setattr("sb3_attention.runs.scalars.MAX_BYTES", 10)
    assert "take over 0 MB" in refusal("report", LOGS / "losses")


def test_tensorboards_evaluations_serve_where_it_has_no_training_scores():
    write_events(LOGS / "a", [1, 2], tag="eval/mean_reward")
    assert read_runs(LOGS)[["final_score", "source"]].values.tolist() == [[2, "evaluations"]]


@pytest.mark.parametrize("flags, drawn", [([], [100, 200, 300]), (["--steps", 250], [100, 200])])
def test_the_last_evaluation_is_drawn_though_it_follows_the_last_episode(flags, drawn, monkeypatch):
    plots = []
    monkeypatch.setattr("sb3_attention.report.plots.curve_grid", lambda *own: plots.append(own[0]) or {"pdf": b"", "svg": b""})
    write_monitor(LOGS / "asf/monitor.csv", [(score, 90, score) for score in (1, 2, 3)])
    write_evaluations(LOGS / "asf", [5, 6, 7])
    report(OUT, LOGS, *flags)
    assert plots[-1]["CartPole-v1"]["asf"].x.tolist() == drawn
