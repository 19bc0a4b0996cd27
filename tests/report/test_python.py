"""Reports from Python."""

import warnings
from pathlib import Path

import pandas as pd
import pytest

from sb3_attention.report import ReportWarning, read_runs, write_report
from tests.commands import python
from tests.report.logs import write_monitor, write_run

pytestmark = pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning")


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch, without_plots):
    monkeypatch.chdir(tmp_path)
    write_run(Path("logs/asf"), range(100), "asf")
    write_run(Path("logs/baseline"), range(100, 200), "baseline", seed=3)


@pytest.mark.parametrize("sources", ["logs", Path("logs"), ["mine=logs/asf", Path("logs/baseline"), "bare"]])
def test_the_table_is_runs_csv_and_reading_writes_nothing(sources):
    write_monitor(Path("bare/monitor.csv"), [(index / 3, 10, index + 0.5) for index in range(100)])
    before = set(Path().rglob("*"))
    runs = read_runs(sources)
    assert set(Path().rglob("*")) == before
    write_report(sources, "out")
    pd.testing.assert_frame_equal(runs, pd.read_csv("out/runs.csv"))
    assert list(runs.final_score[:2]) == [149.5, 49.5]


def test_the_reports_warnings_are_not_hidden():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert list(read_runs("logs").label) == ["baseline", "asf"]
    write_run(Path("logs/san"), range(10), "san", gamma=0.5)
    write_monitor(Path("logs/empty/monitor.csv"), [])
    with pytest.warns(ReportWarning) as caught:
        read_runs("logs")
    said = " ".join(str(each.message) for each in caught)
    assert "no finished episodes" in said and "more than the policy: gamma" in said and "less than half" in said
    assert {each.filename for each in caught} == {__file__}


def test_steps_cut_the_runs():
    assert list(read_runs("logs", steps=100).final_score) == [104.5, 4.5]


def test_a_users_network_keeps_its_name_in_an_archive():
    args = {"policy_name": "CBAM"}
    write_run(Path("logs/CBAM"), range(50, 150), "my_nets.CBAM", args=args, policy_class="my_nets.CBAM")
    write_run(Path("logs/zoo"), range(60, 160), policy_class="my_nets.Policy")
    write_report("logs", "out")
    assert list(read_runs("out/episodes.csv.gz").label) == ["baseline", "asf", "CBAM", "my_nets.Policy"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (dict(sources=[]), "no run to report on"),
        (dict(sources="absent"), "absent does not exist"),
        (dict(sources="logs", published="nature"), "Choose from: asf"),
        (dict(sources="logs", steps=0), "above zero"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        write_report(**arguments)
    assert not Path("report").exists()


@pytest.mark.slow
def test_the_command_never_imports_torch():
    code = """
import sys, sb3_attention.cli.report
assert "pandas" not in sys.modules
from sb3_attention.report import read_runs
sb3_attention.cli.main(["report", "logs", "--published", "zoo"])
print(len(read_runs("logs")), "torch" in sys.modules)
"""
    assert python("-c", code).stdout.endswith("\n2 False\n") and Path("report/report.html").exists()
