import json
import time

import yaml

from tests.commands import python

# Ten rollouts of 2 x 15 steps. Every episode of Quadrants lasts 10 steps.
PPO = {"n_envs": 2, "n_steps": 15, "batch_size": 30, "n_epochs": 1, "learning_rate": "lin_0.001", "clip_range": "lin_0.2"}


class Trial:
    """A small study in a folder of its own, run as a real command."""

    def __init__(self, folder, faults=None, hyperparams=PPO, **keys):
        self.folder, self.env = folder, None
        hyperparams = {**hyperparams, "callback": [{"tests.study.faults.Faults": {"folder": str(folder)}}]}
        study = {"policies": "asf", "envs": "CartPole-v1", "n_timesteps": 300, "zoo_args": ["--eval-freq", -1], **keys}
        (folder / "s.yml").write_text(yaml.safe_dump({**study, "hyperparams": hyperparams}))
        (folder / "faults.json").write_text(json.dumps(faults or {}))

    def run(self, *flags, check=True):
        return python("-m", "sb3_attention", "study", "s.yml", *flags, cwd=self.folder, check=check, env=self.env)

    def run_folder(self, number=1):
        return next(self.folder.glob(f"logs/s/*/*/*_{number}"))

    def record(self, number=1):
        return yaml.safe_load((self.run_folder(number) / "study-run.yml").read_text())

    def trace(self):
        return [json.loads(line) for line in (self.folder / "trace").read_text().splitlines()]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
