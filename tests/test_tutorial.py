"""The tutorial, word for word."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import ROOT

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def without_figures(line):
    return re.sub(r"(?<![\w-])([=<] )?[-+]?\d[\d.]*", "N", " ".join(line.split()))


@pytest.mark.slow
def test_its_commands_print_what_it_shows_and_write_what_it_names(tmp_path):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed, shown = "", 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        if language == "yaml":
            (tmp_path / re.search(r"Save this as `(.+?)`", PAGE)[1]).write_text(block)
        elif language == "text":
            assert set(map(without_figures, block.splitlines())) <= set(map(without_figures, printed.splitlines())), printed
            shown += 1
        elif language == "bash":
            done = subprocess.run(["bash", "-ec", block], cwd=tmp_path, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            printed = done.stdout
    assert shown == 3
    assert all((tmp_path / name).stat().st_size for name in ["rows.png", *re.findall(r"Open `(.+?)`", PAGE)])
