"""A run is known by what it logged, and keeps its history, wherever it lies."""

import gzip
import shutil

import numpy as np
import pytest
from stable_baselines3.common.monitor import load_results

from sb3_attention.report import write
from sb3_attention.report.measured import Measured
from tests.commands import SHORT, cli
from tests.report.logs import column, edit_args, figures, report, write_monitor, write_run

pytestmark = pytest.mark.usefixtures("without_plots")


def test_copies_with_other_seeds_count_once(tmp_path):
    for policy, level in (("asf", 100), (None, 0)):
        folder = write_run(tmp_path / "logs", [level, level + 1], policy)
        for seed in (1, 2):
            edit_args(shutil.copytree(folder, folder.with_name(f"{policy} {seed}")), seed=seed)
    rows, text = report(tmp_path / "out", tmp_path / "logs")
    assert column(rows, "label") == ["baseline", "asf"] and "too few seeds" in text and "under another seed" in text


def test_a_copy_counts_once_under_another_policy_or_label(tmp_path):
    folder = write_run(tmp_path / "logs", [1, 2])
    copy = edit_args(shutil.copytree(folder, tmp_path / "copy"), policy="asf")
    rows, text = report(tmp_path / "out", f"a={folder}", f"b={copy}")
    assert len(rows) == 1 and "Warning" in text and "under another policy" in text


@pytest.mark.parametrize("names", [("a", "b"), ("b", "a")])
def test_the_fullest_copy_counts(tmp_path, names):
    for name, count in zip(names, (3, 9), strict=True):
        write_run(tmp_path / "logs" / name, range(count), started=5.0)
    assert column(report(tmp_path / "out", tmp_path / "logs")[0], "episodes") == ["9"]


def test_seeds_that_all_score_the_same_stay_distinct(tmp_path):
    for seed in range(3):
        write_run(tmp_path / "zoo", [-200] * 50, env="MountainCar-v0", seed=seed)
        # Even where a coarse clock gives them one start.
        write_monitor(tmp_path / f"bare/mine/{seed}/monitor.csv", [(-200, 200, 0.3 + seed / 10)], 100.25, "MountainCar-v0")
        write_run(tmp_path / "converted", [-200] * 50, env="MountainCar-v0", seed=seed, started=1.0)
    for logs in ("zoo", "bare", "converted"):
        assert len(report(tmp_path / logs / "out", tmp_path / logs)[0]) == 3
        assert len(report(tmp_path / "again", tmp_path / logs / "out")[0]) == 3
    shutil.copytree(tmp_path / "bare/mine/0", tmp_path / "bare/mine/3")
    assert len(report(tmp_path / "out", tmp_path / "bare")[0]) == 3


def test_seeds_that_change_nothing_count_once(tmp_path):
    for seed in range(3):
        write_run(tmp_path / "logs", range(30), seed=seed)
    rows, text = report(tmp_path / "out", tmp_path / "logs")
    assert len(rows) == 1 and "repeats the episodes" in text


@pytest.mark.parametrize("again", [[1, 2], [7, 8, 9], [7]])
def test_a_run_trained_again_under_its_path_keeps_the_first(tmp_path, again):
    logs, out = tmp_path / "logs", tmp_path / "out"
    report(out, write_run(logs, [7, 8], started=100.0))
    shutil.rmtree(logs)
    assert "earlier-1.csv.gz" in report(out, write_run(logs, again, started=200.0))[1]
    assert column(report(tmp_path / "old", out / "earlier-1.csv.gz")[0], "final_score") == ["7.5"]


def test_a_run_that_a_report_left_out_is_kept_too(tmp_path):
    logs, out = tmp_path / "logs", tmp_path / "out"
    short, _ = write_run(logs, [7]), write_run(logs, range(9), seed=1)
    report(out, logs, "--steps", 90)
    shutil.rmtree(short)
    (out / "runs.csv").unlink()
    report(out, logs)
    assert len(report(tmp_path / "old", out / "earlier-1.csv.gz")[0]) == 2


def test_an_archive_that_cannot_be_read_is_kept(tmp_path):
    (tmp_path / "episodes.csv.gz").write_bytes(b"from a later release")
    report(tmp_path, write_run(tmp_path / "logs", [1]))
    assert (tmp_path / "earlier-1.csv.gz").read_bytes() == b"from a later release"


def test_nothing_is_kept_twice(tmp_path):
    logs, out = tmp_path / "logs", tmp_path / "out"
    first, second = write_run(logs, [1, 2], started=5.0), write_run(logs, [3], "asf")
    report(out, logs)
    write_monitor(first / "0.monitor.csv", [(1, 10, 0.5), (2, 10, 1.5), (3, 10, 2.5)], 5.0)
    report(out, first)
    report(out, first, second)
    report(out, logs.rename(tmp_path / "moved"))
    assert not list(out.glob("earlier*"))


def test_a_deleted_trial_stays_out(tmp_path):
    logs = tmp_path / "logs"
    write_run(logs, range(10))
    trial = write_run(logs, [5], seed=1)
    report(logs / "report", logs)
    shutil.rmtree(trial)
    rows, text = report(tmp_path / "out", logs)
    assert column(rows, "episodes") == ["10"] and "count only if you name that file" in text
    assert len(report(tmp_path / "out", logs, logs / "report/episodes.csv.gz")[0]) == 2
    shutil.rmtree(logs / "ppo")
    assert len(report(tmp_path / "out", logs)[0]) == 2


def test_archives_of_parts_add_up_to_the_report_of_the_whole(tmp_path):
    for index, (algo, rate) in enumerate([("ppo", 0.1), ("ppo", 0.2), ("a2c", 0.1), ("ppo", 0.1)]):
        folder = write_run(tmp_path / "logs", [index], "asf", seed=index, algo=algo, learning_rate=rate)
        report(tmp_path / f"parts/{min(index, 2)}", folder, *[tmp_path / "parts/2"] * (index == 3))
    assert report(tmp_path / "a", tmp_path / "parts")[0] == report(tmp_path / "b", tmp_path / "logs")[0]


def continued(logs, parent, scores, model="CartPole-v1.zip", started=200.0, **settings):
    """As the zoo's own command leaves it, run from the folder above `logs`."""
    args = {"log_folder": "logs", "trained_agent": f"logs/ppo/{parent.name}/{model}"}
    return write_run(logs, scores, seed=99, started=started, args=args, **settings)


@pytest.fixture
def parent(tmp_path):
    return write_run(tmp_path / "logs", [1, 2, 3, 4], "asf", seed=7, started=100.0, args={"log_folder": "logs"})


def episodes_of(monkeypatch, tmp_path, *sources):
    """Each compared run's steps and scores."""
    seen = []
    monkeypatch.setattr(write, "Measured", lambda runs, *rest: seen.extend(runs) or Measured(runs, *rest))
    report(tmp_path / "out", *sources)
    return [(run.steps.tolist(), run.scores.tolist()) for run in seen]


def test_a_continued_run_follows_its_parents(tmp_path, parent, monkeypatch):
    logs = tmp_path / "logs"
    continued(logs, continued(logs, parent, [5, 6]), [7], started=300.0)
    whole = [([10, 20, 30, 40, 50, 60, 70], [1, 2, 3, 4, 5, 6, 7])]
    (row,), _ = report(tmp_path / "first", logs)
    assert (row["label"], row["seed"], row["steps"], row["final_score"]) == ("asf", "7", "70", "4.0")
    assert episodes_of(monkeypatch, tmp_path, logs.rename(tmp_path / "moved")) == whole
    assert episodes_of(monkeypatch, tmp_path, tmp_path / "first/episodes.csv.gz") == whole


def test_a_parent_may_be_in_an_archive(tmp_path, parent):
    child = continued(tmp_path / "logs", parent, [5, 6])
    report(tmp_path / "old", parent)
    shutil.rmtree(parent)
    assert column(report(tmp_path / "out", child, tmp_path / "old")[0], "steps") == ["60"]


@pytest.mark.parametrize("model", ["rl_model_20_steps.zip", "best_model.zip", "checkpoints/rl_model_20_steps.zip"])
def test_a_run_continued_from_a_checkpoint_leaves_the_later_episodes_behind(tmp_path, parent, model, monkeypatch):
    np.savez(parent / "evaluations.npz", timesteps=[20, 40], results=[[9], [1]])
    continued(tmp_path / "logs", parent, [5, 6, 7], model)
    assert episodes_of(monkeypatch, tmp_path, tmp_path / "logs") == [([10, 20, 30, 40, 50], [1, 2, 5, 6, 7])]
    assert gzip.decompress((tmp_path / "out/episodes.csv.gz").read_bytes()).count(b"\n") == 1 + 4 + 3


def test_branches_of_one_parent_are_one_seed(tmp_path, parent):
    for index in range(3):
        continued(tmp_path / "logs", parent, [index, 9], started=200.0 + index)
    continued(tmp_path / "logs", parent, [8, 8], started=300.0, learning_rate=0.5)
    rows, text = report(tmp_path / "out", tmp_path / "logs")
    assert column(rows, "label") == ['asf (then=[{"learning_rate": 0.5}])', "asf (then=default)"] and "one seed" in text


@pytest.mark.parametrize("orphans", ["asf", None])
def test_with_no_parent_in_sight_there_is_no_verdict(tmp_path, orphans):
    for seed in range(3):
        for policy, level in (("asf", 100), (None, 0)):
            args = {"trained_agent": "gone/CartPole-v1.zip"} if policy == orphans else {}
            write_run(tmp_path / "logs", [level + seed], policy, seed=seed, args=args)
    for source in (tmp_path / "logs", tmp_path / "out/episodes.csv.gz"):
        rows, text = report(tmp_path / "out", source)
        assert len(rows) == 6 and f"{orphans or 'baseline'} gets no verdict" in text and "better than" not in text


def test_a_later_run_under_the_parents_path_is_not_the_parent(tmp_path, parent):
    continued(tmp_path / "logs", parent, [5, 6])
    write_monitor(parent / "0.monitor.csv", [(9, 10, 1), (9, 10, 2)], t_start=900.0)
    rows, text = report(tmp_path / "out", tmp_path / "logs")
    assert column(rows, "steps") == ["20", "20"] and "gets no verdict" in text


def test_a_parent_is_found_beside_its_copy_and_its_namesake(tmp_path, parent):
    continued(tmp_path / "logs", parent, [5, 6])
    shutil.copytree(parent, tmp_path / "backup")
    namesake = write_run(tmp_path / "other/logs", [0] * 6, "san", started=150.0, args={"log_folder": "logs"})
    rows, _ = report(tmp_path / "out", tmp_path / "logs", namesake)
    assert column(rows, "final_score") == ["3.5", "0.0"]
    assert column(report(tmp_path / "out", tmp_path / "logs", tmp_path / "backup")[0], "final_score") == ["3.5"]


@pytest.mark.parametrize("policy, words", [("san", "gets no verdict"), (None, "Warning: only its name shows")])
def test_another_experiments_namesake_is_not_the_parent_in_silence(tmp_path, parent, policy, words):
    continued(tmp_path / "logs", parent, [5, 6])
    shutil.rmtree(parent)
    write_run(tmp_path / "other/logs", [0] * 6, policy, started=150.0, args={"log_folder": "logs"})
    assert words in report(tmp_path / "out", tmp_path / "logs", tmp_path / "other")[1]


def test_a_seed_that_went_on_as_another_method_stays_in_its_own(tmp_path, parent):
    write_run(tmp_path / "logs", [4, 3, 2, 1], "asf", seed=8)
    continued(tmp_path / "logs", parent, [5, 6], learning_rate=0.5)
    rows, text = report(tmp_path / "out", tmp_path / "logs")
    assert column(rows, "label").count("asf (then=default)") == 2 and "has only its parent's episodes" in text


def test_a_rounded_copy_counts_once(tmp_path):
    for name, digits in (("a", 6), ("b", 0)):
        write_run(tmp_path / "logs" / name, np.round([1.234, 5.678], digits), started=100.25)
    assert len(report(tmp_path / "out", tmp_path / "logs")[0]) == 1


@pytest.mark.slow
def test_a_really_continued_run_finds_its_parent_under_any_name(trained, tmp_path):
    logs = tmp_path / "logs"
    parent = shutil.copytree(trained("asf", "Quadrants-v0", "n_envs:3"), tmp_path / "first")
    cli("train", "--env", "Quadrants-v0", "-i", parent / "Quadrants-v0.zip", "-f", logs, *SHORT, "n_envs:3")
    scores = [*load_results(parent).r, *load_results(logs / "ppo/Quadrants-v0_1").r]
    parent.rename(logs / "renamed")
    (row,), text = report(tmp_path / "out", logs)
    assert (row["label"], int(row["episodes"])) == ("asf", len(scores)) and "from step 48" in text
    assert float(row["learning_speed"]) == pytest.approx(np.mean(scores), abs=1e-6)


@pytest.mark.slow
def test_a_real_run_is_known_by_its_id_when_a_monitor_file_is_lost(trained, tmp_path):
    logs = tmp_path / "logs"
    parent = shutil.copytree(trained("asf", "Quadrants-v0", "n_envs:3"), tmp_path / "first")
    cli("train", "--env", "Quadrants-v0", "-i", parent / "Quadrants-v0.zip", "-f", logs, *SHORT, "n_envs:3")
    whole = report(tmp_path / "out", logs, shutil.copytree(parent, tmp_path / "backup"))[0]
    # The first file holds the run's start.
    (parent / "0.monitor.csv").unlink()
    assert report(tmp_path / "out", logs, parent, tmp_path / "backup")[0] == whole and len(whole) == 1
    report(tmp_path / "archived", parent.rename(tmp_path / "renamed"))
    rows, text = report(tmp_path / "out", logs, tmp_path / "archived")
    assert len(rows) == 1 and "from step 48" in text


def random_logs(logs, random):
    """Methods with their own settings, runs of unequal length, some with one score throughout, some continued."""
    folders, clock = [], iter(range(100, 1000))
    for env in ("CartPole-v1", "MountainCar-v0"):
        for policy, rate in ((None, 0.1), ("asf", 0.1), ("asf", 0.2)):
            for seed in range(3):
                scores = random.normal(size=random.integers(20, 40)) if env == "CartPole-v1" else [-200] * 30
                settings = dict(policy=policy, env=env, seed=seed, learning_rate=rate)
                folders.append(write_run(logs, scores, started=next(clock), args={"log_folder": "logs"}, **settings))
                if random.random() < 0.3:
                    args = {"log_folder": "logs", "trained_agent": f"logs/ppo/{folders[-1].name}/{env}.zip"}
                    folders.append(write_run(logs, random.normal(size=9), started=next(clock), args=args, **settings))
    return folders


@pytest.mark.slow
@pytest.mark.parametrize("seed, change", [(0, "copy"), (1, "move"), (2, "archive"), (3, "reorder")])
def test_scores_do_not_depend_on_where_runs_lie(tmp_path, change, seed):
    random = np.random.default_rng(seed)
    folders = random_logs(tmp_path / "logs", random)
    rows, text = report(tmp_path / "before", tmp_path / "logs")
    sources = [folders[index] for index in random.permutation(len(folders))]
    if change == "copy":
        for index, folder in enumerate(sources[:8]):
            copy = shutil.copytree(folder, tmp_path / f"a/{index}/{folder.name}")
            lines = (copy / "0.monitor.csv").read_text().splitlines(keepends=True)
            (copy / "0.monitor.csv").write_text("".join(lines[: random.integers(3, len(lines) + 1)]))
        sources.insert(0, tmp_path / "a")
    if change == "move":
        sources = [shutil.move(folder, tmp_path / f"b/{index}/{folder.name}") for index, folder in enumerate(sources)]
    if change == "archive":
        # They overlap, and can part a run from its parent.
        for index in range(3):
            report(tmp_path / f"archives/{index}", *sources[5 * index : 5 * index + 8])
        sources = [tmp_path / "archives", *sources[15:]]
    rows_after, text_after = report(tmp_path / "after", *sources)
    assert len(rows) == 18 and figures(rows_after) == figures(rows)

    def without_notes(text):
        return [section for section in text.split("\n## ") if not section.startswith("Notes")]

    assert [each.strip() for each in without_notes(text_after)] == [each.strip() for each in without_notes(text)]
