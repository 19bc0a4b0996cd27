"""A report replaces its own files, and no others."""

import shutil
from pathlib import Path

import pytest

from sb3_attention.report import write_report
from tests.commands import ROOT
from tests.report.logs import report, write_run

OUT = Path("out")


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch, without_plots):
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        for policy in ("baseline", "asf"):
            write_run(Path("logs", policy), [seed], policy, "PongNoFrameskip-v4", seed)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("smaller", [["logs/asf/ppo/PongNoFrameskip-v4_1"], ["--published", "zoo"]])
def test_a_smaller_report_leaves_nothing_of_the_first_but_the_users_files_and_the_episodes(smaller):
    report(OUT, "logs")
    assert {"wins.tex", "profiles.pdf"} < set(contents(OUT))
    shutil.copy(OUT / "wins.tex", OUT / "wins-for-the-paper.tex")
    (OUT / "improvements.tex").write_text("edited")
    report(OUT, *smaller), report(Path("fresh"), *smaller)
    assert set(contents(OUT)) == {*contents(Path("fresh")), "wins-for-the-paper.tex", "improvements.tex", "episodes.csv.gz"}


@pytest.mark.parametrize("after_a_report", [False, True])
def test_a_users_files_stay_and_ours_go_beside_them(after_a_report):
    names = ["report.md", "report.html", "runs.csv", "curves.png", "wins.tex", "new-wins.tex"]
    report(OUT, "logs/asf") if after_a_report else OUT.mkdir()
    for name in names:
        (OUT / name).write_text("# My notes\n")
    report(Path("fresh"), "logs")
    for _ in range(2):
        write_report("logs", OUT)
        assert {contents(OUT)[name] for name in names} == {b"# My notes\n"}
        assert set(contents(OUT)) == {*contents(Path("fresh")), *names, *(f"new-{name}" for name in names)}
    assert contents(OUT)["new-runs.csv"] == contents(Path("fresh"))["runs.csv"]
    assert "This report's is new-new-wins.tex" in (OUT / "new-report.md").read_text()


def test_a_report_without_a_list_of_its_files_is_replaced_too():
    """As earlier releases wrote them."""
    shutil.copytree(ROOT / "benchmark_results/mspacman", OUT, ignore=shutil.ignore_patterns(".*"))
    (OUT / "aggregates.tex").write_text("the first report's")
    report(OUT, "logs/asf/ppo/PongNoFrameskip-v4_1")
    assert not list(OUT.glob("aggregates.*")) and not (OUT / "profiles.png").exists()
    assert {"README.md", "mspacman.yml", "zero-init.csv.gz", "earlier-1.csv.gz"} < set(contents(OUT))
