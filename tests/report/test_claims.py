"""A report says no more than its runs support."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from sb3_attention.report import scores, stats
from sb3_attention.runs.run import Run
from tests.commands import ROOT
from tests.report.logs import report, write_monitor, write_run

LOGS, OUT = Path("logs"), Path("out")
PONG = "PongNoFrameskip-v4"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, without_plots):
    monkeypatch.chdir(tmp_path)


def report_on(names, *flags):
    for level, name in enumerate(names):
        for seed in range(3):
            write_monitor(LOGS / name / f"seed_{seed}/monitor.csv", [(100 * level + seed, 10, 1)], 100.5 + 10 * level + seed)
    return report(OUT, LOGS, *flags)[1]


@pytest.mark.parametrize(
    "other, baseline",
    [
        ("attn", "mlp"),
        ("attn", "PPO_MlpPolicy"),
        ("asf", "cnn"),
        ("attention", "no_attention"),
        ("attn_mlp", "vanilla"),
        ("attn", "ppo"),
        ("cbam_cnn", "cnn"),
        ("attn/train", "mlp/train"),
        ("a_mlp", "my_baseline"),
    ],
)
def test_the_baseline_is_the_one_whose_name_says_so(other, baseline):
    assert f"{other} is worse than {baseline}" in report_on([other, baseline])


@pytest.mark.parametrize("names", [("alpha", "beta"), ("asf", "san", "zeta"), ("a2c", "ppo"), ("attn_mlp", "zeta")])
def test_where_no_name_says_so_each_is_compared_with_each(names):
    text = report_on(names)
    assert "baseline" not in text.replace("No method's name says that it is the baseline", "").replace("--baseline", "")
    assert text.count("is better than") == len(names) * (len(names) - 1) // 2 and text.startswith("# Scores on CartPole-v1")
    assert f"{names[0]} is worse than {names[1]}" in report_on(names, "--baseline", names[1])


def test_a_score_stands_beside_its_own_step():
    _, text = report(OUT, ROOT / "benchmark_results/pong/episodes.csv.gz", "--published", "zoo")
    assert "| Pong | action-queries | 2,000,896 | 14.11 (n=1) |" in text


def test_a_finished_agents_evaluation_names_its_step():
    write_run(LOGS, range(10))
    (write_run(LOGS, range(30), "asf") / "evaluation.json").write_text('{"mean": 7, "std": 1, "episodes": 5, "steps": 1000}')
    _, text = report(OUT, LOGS, "--published", "zoo")
    assert "| asf | 7.00 (n=1) | 1,000 | 300 |" in text and "7.00 (n=1) in 1,000 steps, after 300 of training" in text


@pytest.mark.parametrize("seeds", [1, 2, 3])
def test_aggregates_and_the_question_need_seeds(seeds):
    for seed in range(seeds):
        write_run(LOGS, [seed], None, PONG, seed), write_run(LOGS, [seed + 9], "asf", PONG, seed)
    _, text = report(OUT, LOGS)
    claims = ("# Did attention help?", "Probability of improvement", "Interquartile mean", "Performance profile", "Games won")
    assert [claim in text for claim in claims] == [seeds == 3] * len(claims)


def test_one_seed_on_many_games_has_a_median_but_no_probability():
    for game in ("Pong", "Breakout", "Seaquest"):
        write_run(LOGS, [1], None, f"{game}NoFrameskip-v4"), write_run(LOGS, [9], "asf", f"{game}NoFrameskip-v4")
    _, text = report(OUT, LOGS)
    assert "Human-normalised median" in text and "Games won" in text and "Probability" not in text


@pytest.mark.parametrize("games, seeds", [(["Boxing"], 1), (["Boxing"], 3), (["Boxing", "Pong"], 1)])
def test_wins_count_only_the_games_that_all_ran(games, seeds):
    for seed in range(seeds):
        write_run(LOGS, [seed], "san", PONG, seed)
        for game in games:
            write_run(LOGS, [seed + 9], "asf", f"{game}NoFrameskip-v4", seed)
    assert "Games won" not in report(OUT, LOGS)[1]


@pytest.mark.parametrize("names, flags", [(("big", "mlp"), ()), (("asf", "san"), ("--baseline", "asf"))])
def test_the_question_needs_a_method_with_attention_and_one_without(names, flags):
    assert report_on(names, *flags).startswith("# Scores on CartPole-v1")


def test_a_run_that_lost_its_replay_buffer_is_marked():
    for seed in range(2):
        record = write_run(LOGS, [seed], "asf", seed=seed, algo="dqn") / "study-run.yml"
        record.write_text(f"label: asf\nlost_replay_buffer: {seed == 1}\n")
    for source in (LOGS, OUT / "episodes.csv.gz"):
        verdict = report(OUT, source)[1].split("## ")[1]
        assert "empty replay buffer" in verdict and "CartPole-v1_2" in verdict and "CartPole-v1_1" not in verdict
        assert "empty replay buffer: 1 of asf" in (OUT / "final-score.tex").read_text()


def seeds_of(count, episodes):
    random = np.random.default_rng(0)
    logged = [(random.integers(1, 9, episodes).cumsum(), random.normal(size=episodes)) for _ in range(count)]
    return [Run("", steps, values, int(steps[-1])) for steps, values in logged]


def test_the_peak_is_the_highest_of_all_steps():
    runs = seeds_of(5, 300)
    steps = range(max(run.steps[99] for run in runs), max(run.length for run in runs) + 1)
    best = max(([run.scores[run.steps <= step][-100:].mean() for run in runs] for step in steps), key=sum)
    assert scores.at_peak(runs) == pytest.approx(best)


def most_memory(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_grows_in_proportion_to_the_seeds():
    few, many = (most_memory(scores.at_peak, seeds_of(count, 1000)) for count in (5, 50))
    assert many < 12 * few
    few, many = (
        most_memory(stats.bootstrap, stats.probability_of_improvement, [np.arange(float(count))] * 2) for count in (5, 50)
    )
    assert many < 12 * few
