import contextlib
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from sb3_attention.hyperparams_path import CONFS
from tests.commands import SHORT, child_env, python

pytestmark = pytest.mark.slow


def test_subprocess_environments():
    python("-u", "-m", "rl_zoo3.train", "--policy=asf", "--vec-env", "subproc", *SHORT)
    assert Path("logs/asf/ppo/CartPole-v1_1/CartPole-v1.zip").is_file()


@pytest.mark.parametrize(
    "argv",
    [["-c", "pass"], ["-c", "pass", "-m", "rl_zoo3.train", "--policy", "asf"], ["-m", "rl_zoo3.train", "--help"]],
)
def test_other_starts_import_nothing_of_ours(argv):
    imported = [line.split("|")[-1].strip() for line in python("-X", "importtime", *argv).stderr.splitlines()]
    assert "site" in imported and not [name for name in imported if name.startswith("sb3_attention")]


def test_the_hook_can_be_turned_off_and_the_files_need_none():
    env = child_env(SB3_ATTENTION_NO_HOOK="1")
    assert "unrecognized arguments: --policy" in python("-m", "rl_zoo3.train", "--policy", "asf", env=env, check=False).stderr
    for name, conf in CONFS.items():
        task = (
            ["NearestKind-v0", "--gym-packages", "sb3_attention.envs"] if name == "action-queries" else ["PongNoFrameskip-v4"]
        )
        done = python("-m", "rl_zoo3.train", "--env", *task, "-conf", conf, *SHORT, env=env)
        assert "sb3_attention." in done.stdout and "Saving to" in done.stdout


def test_a_mistake_has_no_traceback():
    done = python("-m", "rl_zoo3.train", "--policy", "san", check=False)
    assert done.returncode == 1 and "needs an image" in done.stderr and "Traceback" not in done.stderr


def test_a_terminal_shows_a_progress_bar():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "rl_zoo3.train", "--policy", "asf", *SHORT]
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=child_env(TERM="xterm")), contextlib.suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 4096):
            shown += chunk
    assert b"100%" in shown and b"32/32" in shown


def test_importing_the_package_and_help_do_not_load_torch():
    assert " torch" not in python("-X", "importtime", "-m", "sb3_attention", "--help").stderr
