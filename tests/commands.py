"""Running the project's commands, in this process or another."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sb3_attention.cli import main

ROOT = Path(__file__).parent.parent
# The zoo's flags for a few tiny updates.
SHORT = ["-n", "32", "--eval-freq", "-1", "--seed", "0", "-params", "n_envs:2", "n_steps:8", "batch_size:8"]
needs_box2d = pytest.mark.skipif(importlib.util.find_spec("Box2D") is None, reason="LunarLander needs Box2D")


def cli(*argv):
    main([str(word) for word in argv])


def refusal(*argv):
    """The message with which a command ends."""
    with pytest.raises(SystemExit) as ended:
        cli(*argv)
    assert isinstance(ended.value.code, str)
    return ended.value.code


def child_env(**extra):
    """An environment in which a process can import `tests.envs`."""
    return {**os.environ, "PYTHONPATH": str(ROOT), **extra}


def python(*argv, cwd=None, check=True, executable=sys.executable, env=None):
    done = subprocess.run([executable, *map(str, argv)], cwd=cwd, env=env or child_env(), capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done
