"""Scoring something else than the return."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_attention.report import ReportWarning, read_runs
from tests.commands import cli, refusal
from tests.report.logs import column, report, write_events, write_monitor, write_run
from tests.report.test_resaved import ARCHIVES

pytestmark = pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning")
LOGS, OUT, ARCHIVE = Path("logs"), Path("out"), Path("out/episodes.csv.gz")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, without_plots):
    monkeypatch.chdir(tmp_path)


def write_columns(name, started=100.5, env="CartPole-v1", returns=None, **columns):
    """An episode takes 100 steps and a second, and by default pays 1."""
    rows = [(returns[i] if returns else 1, 100, i + 1, *cells) for i, cells in enumerate(zip(*columns.values(), strict=True))]
    return write_monitor(LOGS / name / "monitor.csv", rows, started, env, ",".join(["r,l,t", *columns]))


def two_methods(env="CartPole-v1"):
    """asf succeeds more and crashes less, and the returns are all equal."""
    for index, (name, level) in enumerate((("baseline", 1), ("asf", 7))):
        for seed in range(3):
            won = [episode < level + seed for episode in range(10)]
            crashes = [10 - level + seed] * 10
            write_columns(f"{env}/{name}_s{seed}", 100.5 + 10 * index + seed, env, is_success=won, crashes=crashes)


def final(metric, source=LOGS, **options):
    return list(read_runs(source, metric=metric, **options).final_score)


def test_success_has_a_verdict_and_names_its_headings_and_axis(monkeypatch):
    axes = []
    monkeypatch.setattr("sb3_attention.report.plots.curve_grid", lambda *own: axes.append(own[3]) or {"pdf": b"", "svg": b""})
    two_methods()
    rows, text = report(OUT, LOGS, "--metric", "is_success")
    assert column(rows, "final_score", float) == [0.7, 0.8, 0.9, 0.1, 0.2, 0.3] and {*column(rows, "metric")} == {"is_success"}
    p = stats.ttest_ind([1, 2, 3], [7, 8, 9], equal_var=False).pvalue
    assert "asf is better than baseline" in text and "+0.60 in is_success" in text and f"p = {p:.3f}" in text
    assert "## Final is_success" in text and "Final Score" not in text and axes == ["is_success"]


def test_a_metric_that_may_be_a_cost_has_no_winner_and_no_human_score():
    two_methods("PongNoFrameskip-v4"), two_methods("BreakoutNoFrameskip-v4")
    text = report(OUT, LOGS, "--metric", "crashes")[1]
    assert "asf is lower than baseline" in text and "standard deviations of crashes" in text
    text = text.partition("## Success rate")[0] + text.partition("## Mean crashes")[2]
    assert [word for word in ("better", "worse", "**", "help", "uman", "won", "mprovement") if word in text] == []
    assert "Published figures are returns" in refusal("report", LOGS, "--metric", "crashes", "--published", "zoo")


def test_the_success_rate_shows_without_being_asked_at_the_reports_step():
    two_methods()
    rows, text = report(OUT, LOGS, "--steps", 400)
    assert column(rows, "success_rate", float) == [1, 1, 1, 0.25, 0.5, 0.75] and {*column(rows, "final_score")} == {"1.0"}
    assert "| CartPole-v1 | 0.50 ± 0.62 (n=3) | **1.00 ± 0.00 (n=3)** |" in text.partition("## Success rate")[2]
    assert report(Path("again"), ARCHIVE, "--steps", 400) == (rows, text)


@pytest.mark.parametrize(
    "yes, no",
    [("True", "False"), ("TRUE", "false"), ("1.0", "0"), ("WAHR", "FALSCH"), ("[ True]", "tensor(0.)"), ("True", "0.0")],
)
def test_booleans_and_gaps_as_files_have_them(yes, no):
    write_columns("a", Won=[yes, no, "", yes, "None", yes, "nan"])
    with pytest.warns(ReportWarning, match="3 episode.s. have no number for Won"):
        assert final("Won") == [0.75]


def test_files_merge_with_their_columns_and_the_last_100_values_count():
    rows = [(0, 10, 2 * index + 1, index) for index in range(150)]
    write_monitor(LOGS / "0.monitor.csv", rows, columns="r,l,t,depth")
    write_monitor(LOGS / "1.monitor.csv", [(0, 30, 2 * index + 2) for index in range(150)])
    assert (final("depth"), final("l"), final("r")) == ([99.5], [20], [0])


def test_what_cannot_be_scored_is_named():
    write_columns("a", crashes=[1], outcome=["timeout"]), write_events(LOGS / "b", [1], others={"train/loss": [1]})
    message = refusal("report", LOGS, "--metric", "crash")
    assert "Did you mean 'crashes'?" in message and "have: crashes, l, r, rollout/ep_rew_mean, t, train/loss." in message
    assert "'outcome' holds text" in refusal("report", LOGS, "--metric", "outcome")
    assert "Warning: logs/b has no crashes. It is left out." in report(OUT, LOGS, "--metric", "crashes")[1]


def test_returns_decide_which_runs_are_one():
    for seed in range(2):
        returns = np.random.default_rng(seed).normal(size=30).tolist()
        write_columns(f"asf/run{seed}", 100.5 + seed, returns=returns, level=range(30))
    shutil.copytree(LOGS / "asf/run0", LOGS / "copy")
    assert list(read_runs(LOGS, metric="level").path) == list(read_runs(LOGS).path) and len(final("level")) == 2


def test_a_seed_that_was_trained_again_to_log_more():
    write_columns("asf/seed_0", returns=[1, 2], other=[0, 0]), write_columns("asf_s0", 200.5, returns=[1, 2], level=[3, 5])
    assert final("level", "asf=logs") == [4]


def test_scalars_come_from_the_event_files_of_the_same_training():
    write_columns("asf_s0", level=[1, 2, 3])
    for number, started in ((1, 10.5), (2, 100.75), (3, 900.5)):
        write_events(LOGS / f"tb/asf_s0_{number}", [1, 1], started, others={"train/Loss": [9, 3e-7 * number]})
    rows, text = report(OUT, LOGS, "--metric", "train/Loss")
    assert column(rows, "final_score", float) == [6e-7] and "| 0.000000600 (n=1) |" in text and "latest logged value" in text


def test_parts_and_continued_runs_keep_a_metrics_steps():
    write_events(LOGS / "a_1", [1, 2], 100.5, others={"x": [10, 20]})
    write_events(LOGS / "a_0", {300: 3, 400: 4}, 200.5, others={"x": [30, 40]})
    assert [final("x", steps=steps) for steps in (200, 300, 400)] == [[20], [30], [40]]
    shutil.rmtree(LOGS)
    parent = write_run(LOGS, [1, 2], started=100.5)
    write_run(LOGS, [3], length=40, started=200.5, args={"trained_agent": str(parent.resolve() / "CartPole-v1.zip")})
    assert (final("l", steps=20), final("l")) == ([10], [20])


def test_a_log_without_returns_has_its_scalars():
    for seed in range(2):
        write_events(LOGS / f"asf_s{seed}_1", [5, seed], tag="train/loss")
    shutil.copytree(LOGS / "asf_s0_1", LOGS / "backup")
    rows, _ = report(OUT, LOGS, "--metric", "train/loss")
    assert sorted(column(rows, "final_score")) == ["0.0", "1.0"] and final("train/loss", [LOGS, ARCHIVE]) == final(
        "train/loss"
    )
    assert final("train/loss", ARCHIVE) == final("train/loss") and "no rollout/ep_rew_mean" in refusal("report", ARCHIVE)


@pytest.mark.parametrize("change", ["sorted by score", "decimal commas", "through pandas"])
def test_the_archive_keeps_metrics_under_any_name_however_it_is_saved(change):
    write_columns("a", returns=[0.5, 1.5, 2.5], score=[7.25, "", 8.25], is_success=[True, False, True])
    write_events(LOGS / "a", {150: 1, 300: 1}, 100.75, others={"=a, b": [0.5, 0.25]})
    write_events(LOGS / "b", [1, 2, 3], others={"=a, b": [3, 2, 1]})
    first = report(OUT, LOGS, "--metric", "=a, b")[0]
    expected = {metric: final(metric) for metric in ("r", "score", "is_success", "=a, b")}
    shutil.rmtree(LOGS)
    assert report(Path("again"), ARCHIVE, "--metric", "=a, b")[0] == first and expected["score"] == [7.75]
    # A report of the returns drops nothing that an archive had.
    report(OUT, ARCHIVE)
    table = pd.read_csv(ARCHIVE)
    # So that a reader of format 2 refuses it, and does not lose the metrics.
    assert table.details.dropna().str.contains('"format": 3').all()
    text = (
        table.sort_values("score").to_csv(index=False)
        if change == "sorted by score"
        else ARCHIVES[change](table.to_csv(index=False))
    )
    Path("episodes.csv").write_bytes(text.encode())
    assert {metric: final(metric, "episodes.csv") for metric in expected} == expected
    table.assign(is_success=None).to_csv("episodes.csv", index=False)
    assert "0 numbers for is_success, and had 3" in refusal("report", "episodes.csv")


def test_the_only_copy_of_a_metric_is_not_overwritten():
    write_columns("a", level=[1, 2])
    events = write_events(LOGS / "a", [1, 1], others={"x": [3, 4]})
    report(OUT, LOGS, "--metric", "x"), events.unlink(), report(OUT, LOGS)
    assert final("x", OUT / "earlier-1.csv.gz") == [4]


class EveryThird(gym.Wrapper):
    """Episodes of five steps, of which every third ends in success. Earlier steps say the opposite."""

    def __init__(self):
        super().__init__(gym.make("CartPole-v1", max_episode_steps=5))
        self.episodes = 0

    def step(self, action):
        obs, reward, terminated, truncated, _ = super().step(action)
        self.episodes += truncated
        return obs, reward, terminated, truncated, {"is_success": np.bool_(self.episodes % 3 == 0 or not truncated)}


def agent(env):
    return A2C("MlpPolicy", env, n_steps=25, seed=0, device="cpu", policy_kwargs={"net_arch": []})


@pytest.mark.slow
def test_each_of_sb3s_logs_gives_its_success_rate():
    Path("monitor").mkdir(), Path("played/eval").mkdir(parents=True)
    model = agent(Monitor(EveryThird(), "monitor", info_keywords=("is_success",)))
    model.set_logger(configure("csv", ["csv", "tensorboard"]))
    played = Monitor(EveryThird(), "played/eval", info_keywords=("is_success",))
    model.learn(50, EvalCallback(played, None, None, 4, 25, "npz", verbose=0), 1).logger.close()
    model.env.close(), played.close()
    shutil.move(next(Path("csv").glob("*tfevents*")), write_events(Path("tb"), []))
    assert load_results("monitor").is_success.mean() == 0.3
    found = [final("is_success", source)[0] for source in ("monitor", "csv", "tb", "npz")]
    assert found == pytest.approx([0.3, 0.3, 0.3, 0.25]) and final("l", "csv") == final("l", "npz") == [5]
    assert final("train/value_loss", "csv") == pytest.approx(final("train/value_loss", "tb"))
    shutil.move("played/eval", "monitor")
    assert final("eval/success_rate", "monitor") == [0.25]


def test_evaluate_counts_successes_and_the_report_shows_them(monkeypatch, capsys):
    run, model = write_run(LOGS, [1]), agent(EveryThird())
    model.num_timesteps = 10
    model.save(run / "CartPole-v1.zip")
    monkeypatch.setattr("sb3_attention.cli.agent.load", lambda *_: (model, DummyVecEnv([EveryThird]), True))
    cli("evaluate", run, "--steps", 37)
    assert "over 7 episode(s), success rate 28.6% of 7" in capsys.readouterr().out
    for source in (LOGS, ARCHIVE):
        assert "| baseline | 5.00 (n=1) | 0.29 (n=1) | 37 |" in report(OUT, source)[1]
