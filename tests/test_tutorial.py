"""The tutorial's commands, and those that open other pages, print what the manual shows."""

import re
import shlex

import pytest

from sb3_attention.study.running import prepare
from tests.commands import ROOT, cli
from tests.study.helpers import trained

pytestmark = pytest.mark.slow


def read(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def blocks(text):
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


def run(commands, capsys):
    """Run them in this process, and return what they print."""
    for line in commands.splitlines():
        # The start-up hook makes the same replacement, and has tests of its own.
        program, *argv = shlex.split(line.replace("python -m rl_zoo3.train", "sb3-attention train"))
        assert program == "sb3-attention"
        if argv[0] == "study":
            # Its workers would each import torch. They have tests of their own.
            trained(prepare(argv[1]).todo)
        cli(*argv)
    return capsys.readouterr().out


def without_figures(text):
    return re.sub(r"(?<![\w-])([=<] )?[-+]?\d[\d.]*", "N", " ".join(text.split()))


def assert_shows(shown, printed):
    """Figures vary between machines, the manual may wrap a line, and `...` stands for lines that it leaves out."""
    for passage in shown.split("\n...\n"):
        assert without_figures(passage) in without_figures(printed), printed


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, printed, outputs = read("tutorial.md"), "", 0
    for language, block in blocks(text):
        if language == "yaml":
            (tmp_path / re.search(r"Save this as `(.+?)`", text)[1]).write_text(block)
        elif language == "bash":
            printed = run(block, capsys)
        elif language == "text":
            assert_shows(block, printed)
            outputs += 1
    assert outputs == 3
    assert all((tmp_path / name).stat().st_size for name in ["rows.png", *re.findall(r"Open `(.+?)`", text)])


@pytest.mark.parametrize("page", ["zoo.md", "reports.md", "check.md"])
def test_the_command_that_opens_a_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "benchmark_results").symlink_to(ROOT / "benchmark_results")
    (_, commands), (_, shown), *_ = blocks(read(page))
    assert_shows(shown, run(commands, capsys))
