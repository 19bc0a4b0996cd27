import contextlib
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
import rl_zoo3.train

from sb3_attention.hyperparams_path import CONFS
from tests.commands import SHORT, child_env, python

pytestmark = pytest.mark.slow


@pytest.fixture
def empty_zoo():
    """Stands in for the zoo, which takes seconds to import."""
    Path("rl_zoo3").mkdir()
    Path("rl_zoo3/__init__.py").touch()
    Path("rl_zoo3/train.py").write_text("print('the stock zoo')")


@pytest.mark.parametrize(
    "argv",
    [["-c", "pass"], ["-c", "pass", "-m", "rl_zoo3.train", "--policy", "asf"], ["-m", "rl_zoo3.train", "--help"]],
)
def test_other_starts_import_nothing_of_ours(argv, empty_zoo):
    imported = [line.split("|")[-1].strip() for line in python("-X", "importtime", *argv).stderr.splitlines()]
    assert "site" in imported and not [name for name in imported if name.startswith("sb3_attention")]


def test_the_hook_can_be_turned_off(empty_zoo):
    assert (
        python("-m", "rl_zoo3.train", "--policy", "asf", env=child_env(SB3_ATTENTION_NO_HOOK="1")).stdout == "the stock zoo\n"
    )


def test_the_stock_zoo_trains_from_our_files(monkeypatch, capsys):
    flags = ["--env", "NearestKind-v0", "--gym-packages", "sb3_attention.envs", "-conf", CONFS["action-queries"], *SHORT]
    printed = [python("-m", "rl_zoo3.train", *flags).stdout]
    for name in ("asf", "self-attention"):
        monkeypatch.setattr(
            sys, "argv", ["train", "--env", "PongNoFrameskip-v4", "-conf", str(CONFS[name]), *SHORT, "n_epochs:1"]
        )
        rl_zoo3.train.train()
        printed.append(capsys.readouterr().out)
    assert all("sb3_attention." in out and "Saving to" in out for out in printed)


def test_a_mistake_has_no_traceback():
    done = python("-m", "rl_zoo3.train", "--policy", "san", check=False)
    assert done.returncode == 1 and "needs an image" in done.stderr and "Traceback" not in done.stderr


def test_subprocess_environments_and_a_progress_bar_in_a_terminal():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-u", "-m", "rl_zoo3.train", "--policy=asf", "--vec-env", "subproc", *SHORT, "n_envs:1"]
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=child_env(TERM="xterm")), contextlib.suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 4096):
            shown += chunk
    assert b"100%" in shown and b"32/32" in shown and Path("logs/asf/ppo/CartPole-v1_1/CartPole-v1.zip").is_file()


def test_importing_the_package_and_help_do_not_load_torch():
    assert " torch" not in python("-X", "importtime", "-m", "sb3_attention", "--help").stderr
