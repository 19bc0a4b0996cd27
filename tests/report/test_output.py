import gzip
import json
import shutil
import sys

import numpy as np
import pytest
from rl_zoo3.enjoy import enjoy
from stable_baselines3.common.monitor import load_results

from sb3_attention.report.plots import styles_for
from tests.commands import cli, refusal
from tests.report.logs import column, report, write_run

PONG = "PongNoFrameskip-v4"


def test_the_asf_papers_known_answers(tmp_path, without_plots):
    _, text = report(tmp_path, "--published", "asf")
    assert "| Final Score | 14 | 11 | 32 | 1 |" in text and "Tied in Final Score: Robotank" in text
    assert "+12.57% | +3.18% | +6.51% (MontezumaRevenge)" in text and "+27.63% | +3.47% | +10.57% (MontezumaRevenge)" in text
    assert all(f"| {value} |" in text for value in ("1.208", "1.158", "1.245"))
    assert "53 game" in text and "AirRaid, Carnival, ElevatorAction, JourneyEscape, Pooyan" in text


def test_the_self_attention_papers_known_answers(tmp_path, without_plots):
    _, text = report(tmp_path, "--published", "self-attention")
    assert "| san over baseline | 5 of 10 |" in text and "higher than baseline in 6 of 10" in text


def test_scores_worked_out_on_paper(tmp_path, without_plots):
    # Each seed peaks at 10 while the other scores 2, and one lucky first game is no peak.
    write_run(tmp_path / "logs", [100] + [0] * 99 + [10] * 100 + [2] * 100, "asf", PONG, seed=0)
    write_run(tmp_path / "logs", [2] * 200 + [10] * 100, "asf", PONG, seed=1)
    rows, text = report(tmp_path / "out", tmp_path / "logs", "--published", "asf")
    assert column(rows, "final_score", float) == [2, 10] and column(rows, "max_score", float) == [10, 10]
    assert column(rows, "learning_speed", float) == pytest.approx([13 / 3, 14 / 3]) and column(rows, "steps") == ["3000"] * 2
    assert "| Pong | 6.00 ± 50.82 (n=2) |" in text.split("## Maximum of the mean curve")[1]
    assert "| Pong | 3,000 | 6.00 ± 50.82 (n=2) | 20." in text and "asf, paper at 20M" in text


def test_unequal_runs_meet_at_a_stated_step(tmp_path, without_plots):
    logs = tmp_path / "logs"
    write_run(logs, range(10)), write_run(logs, range(30), "asf"), write_run(logs, range(50), "asf", "Acrobot-v1")
    rows, text = report(tmp_path / "out", logs)
    assert column(rows, "episodes", int) == [10, 50, 10] and "compared at step 100" in text
    assert "Warning: on CartPole-v1 this covers less than half" in text.split("## ")[1]
    rows, text = report(tmp_path / "out", logs, "--steps", 200)
    assert column(rows, "episodes", int) == [20, 20] and "ends at step 100, before 200" in text
    assert "less than half" not in report(tmp_path / "out", logs, "--steps", 250)[1]


def test_one_or_two_scores_make_no_profile(tmp_path, without_plots):
    for count in (1, 2, 3):
        write_run(tmp_path / "logs", range(10), env=PONG, seed=count)
        assert ("Performance profile" in report(tmp_path / "out", tmp_path / "logs")[1]) == (count == 3)


@pytest.mark.slow
def test_an_archive_gives_the_same_report(tmp_path):
    random, logs = np.random.default_rng(0), tmp_path / "logs"
    for seed in range(3):
        write_run(logs, random.normal(size=120 + seed * 20), None, PONG, seed)
        folder = write_run(logs, random.normal(size=150), "san", PONG, seed, ent_coef=0.1, args={"precision": "bf16"})
        (folder / "evaluation.json").write_text(json.dumps({"mean": 7 + seed, "std": 1, "episodes": 5, "steps": 1000}))
        np.savez(folder / "evaluations.npz", timesteps=[100, 200], results=random.normal(size=(2, 5)))
    first, second = tmp_path / "first", tmp_path / "second"
    assert (
        "| Pong | -1, NA | 8.00 ± 2.48 (n=3) | 1,000 |"
        in report(first, f"-1, NA={logs}/ppo/{PONG}_2", f"-1, NA={logs}/ppo/{PONG}_4", f"-1, NA={logs}/ppo/{PONG}_6")[1]
    )
    report(first, logs)
    shutil.rmtree(logs)
    report(second, first / "episodes.csv.gz")
    assert {path.name: path.read_bytes() for path in first.iterdir()} == {
        path.name: path.read_bytes() for path in second.iterdir()
    }
    assert (second / "evaluations.png").exists()

    lines = gzip.decompress((first / "episodes.csv.gz").read_bytes()).splitlines(keepends=True)
    (first / "episodes.csv.gz").write_bytes(gzip.compress(b"".join(lines[:-1])))
    assert "sorted, added to or cut" in refusal("report", first, "-o", second)


LABELS = ["=1+1", "<img src=x onerror=boom()>", r"$\nope$ | *é* [a](b)", "_hidden", "'@x"]


@pytest.fixture
def labelled(tmp_path, without_plots):
    sources = [f"{label}={write_run(tmp_path / 'logs', [index], env=PONG, seed=index)}" for index, label in enumerate(LABELS)]
    cli("report", *sources, "-o", tmp_path / "out")
    return tmp_path / "out"


@pytest.mark.slow
def test_labels_stay_text_in_csv_and_markdown(labelled, tmp_path):
    from markdown_it import MarkdownIt

    rows, _ = report(tmp_path / "again", labelled / "episodes.csv.gz")
    assert sorted(column(rows, "label")) == sorted(["'=1+1", *LABELS[1:4], "''@x"])
    tokens = MarkdownIt().enable("table").parse((labelled / "report.md").read_text())
    inline = [child for token in tokens for child in token.children or []]
    assert set(LABELS) <= {child.content for child in inline}
    assert {child.type for child in inline} <= {"text", "image", "strong_open", "strong_close"}


def test_a_policy_keeps_its_colour():
    few, many = styles_for({"x": "asf"}), styles_for({"a": "mine", "b": "san", "c": "asf", "d": "asf"})
    assert few["x"] == many["c"] != many["d"] and many["c"]["color"] == many["d"]["color"] != many["a"]["color"]


@pytest.mark.slow
def test_evaluate_follows_the_zoos_benchmark(trained, tmp_path, monkeypatch, without_plots):
    logs = tmp_path / "logs"
    run = shutil.copytree(trained("asf", "CartPole-v1", "normalize:True"), logs / "ppo/CartPole-v1_1")
    assert "finished no episode" in refusal("evaluate", run, "--steps", 2)
    cli("evaluate", logs, "--steps", 600)
    flags = ["--env", "CartPole-v1", "-f", logs, "-n", 600, "--no-render", "--seed", 0, "--reward-log", tmp_path / "zoo"]
    monkeypatch.setattr(sys, "argv", ["enjoy", *map(str, flags)])
    enjoy()
    theirs, ours = load_results(tmp_path / "zoo").r, json.loads((run / "evaluation.json").read_text())
    assert ours["returns"] == theirs.tolist() and ours["std"] == pytest.approx(np.std(theirs))
    rows, text = report(tmp_path / "out", logs, "--published", "zoo")
    assert (
        column(rows, "eval_score", float) == pytest.approx([theirs.mean()])
        and "(n=1) in 600 steps | 500.0 ± 0.00 | 100,000 |" in text
    )


def test_a_report_beside_its_runs_changes_nothing(tmp_path, without_plots):
    logs = tmp_path / "logs"
    write_run(logs, [1, 2, 3])
    first = report(logs / "report", logs)
    assert report(tmp_path / "again", logs) == first
    rows, text = report(tmp_path / "named", logs / "ppo", logs / "report/episodes.csv.gz")
    assert len(rows) == 1 and "1 archived run(s) were already found elsewhere" in text


def test_the_zoos_score_on_another_version_is_named(tmp_path, without_plots):
    for env in ("LunarLander-v3", "Lunar-v3"):
        write_run(tmp_path / "logs", [1, 2, 3], env=env)
    text = report(tmp_path / "out", tmp_path / "logs", "--published", "zoo")[1]
    assert text.count("| 242.1 ± 31.82 on LunarLander-v2 | 1,000,000 |") == text.count("| none: not among the zoo's") == 1
