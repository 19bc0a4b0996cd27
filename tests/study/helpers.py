import contextlib
import io
import json
import time
from pathlib import Path

import yaml

from sb3_attention.study.running import prepare
from sb3_attention.study.training import Stopped, train
from tests.commands import cli
from tests.study.faults import STOP

# Ten rollouts of 2 x 15 steps. Every episode of Quadrants lasts 10 steps.
PPO = {"n_envs": 2, "n_steps": 15, "batch_size": 30, "n_epochs": 1, "learning_rate": "lin_0.001", "clip_range": "lin_0.2"}


def trained(jobs):
    """The jobs, after training in this process. The fault `stop` ends one as a signal would."""
    for job in jobs:
        STOP.clear()
        job.folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(Stopped):
            train(job, STOP)
    return jobs


class SmallStudy:
    """Written to `s.yml` in the current folder."""

    def __init__(self, faults=None, hyperparams=PPO, **keys):
        hyperparams = {**hyperparams, "callback": [{"tests.study.faults.Faults": {"folder": str(Path.cwd())}}]}
        study = {"policies": "asf", "envs": "CartPole-v1", "n_timesteps": 300, "zoo_args": ["--eval-freq", -1], **keys}
        Path("s.yml").write_text(yaml.safe_dump({**study, "hyperparams": hyperparams}))
        Path("faults.json").write_text(json.dumps(faults or {}))

    def train(self, *root, **keys):
        """What is left of it, in this process. The arguments are those of `prepare`."""
        return trained(prepare("s.yml", *root, **keys).todo)

    def command(self, *flags, ends_with=None):
        """
        What the command prints. It runs in this process, and starts a real worker for each run that is left.

        :param ends_with: Its exit status, or a part of its error.
        """
        ending = None
        with contextlib.redirect_stdout(io.StringIO()) as out:
            try:
                cli("study", "s.yml", *flags)
            except SystemExit as ended:
                ending = ended.code
        assert ends_with in ending if isinstance(ends_with, str) and isinstance(ending, str) else ending == ends_with
        return out.getvalue()

    def run_folder(self, number=1):
        return next(Path.cwd().glob(f"logs/s/*/*/*_{number}"))

    def record(self, number=1):
        return yaml.safe_load((self.run_folder(number) / "study-run.yml").read_text())

    def starts(self, number=1):
        """The step from which each stretch of training began."""
        return [segment["from_step"] for segment in self.record(number)["segments"]]

    def trace(self):
        return [json.loads(line) for line in Path("trace").read_text().splitlines()]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
