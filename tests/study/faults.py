"""A callback that records training from inside a worker, and does it harm at a chosen step. Each fault happens once."""

import json
import os
import resource
import signal
import threading
import time
import zipfile
from pathlib import Path

import torch as th
from stable_baselines3.common.callbacks import BaseCallback

from sb3_attention.files import write_text

# What a job that trains in the tests' own process watches in place of signals.
STOP = threading.Event()


class Faults(BaseCallback):
    """`folder/faults.json` maps a step, or "STEP of seed N", to a fault. `folder/trace` gets a line for each rollout."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)

    def _on_rollout_start(self):
        model, normalisation = self.model, self.model.get_vec_normalize_env()
        optimizer = getattr(model.policy, "optimizer", None)
        buffer = getattr(model, "replay_buffer", None)
        line = {
            "steps": model.num_timesteps,
            "pid": os.getpid(),
            "lr": optimizer.param_groups[0]["lr"],
            "clip": hasattr(model, "clip_range") and model.clip_range(model._current_progress_remaining),
            "adam": max([int(state["step"]) for state in optimizer.state.values()], default=0),
            "seen": normalisation and int(normalisation.obs_rms.count),
            "buffer": buffer and buffer.size(),
            "first_transitions": buffer and float(buffer.observations[:90].sum()),
            "threads": th.get_num_threads(),
            "setup": [getattr(model.policy, "precision", None), type(model.env.unwrapped).__name__],
            "obs": float(model._last_obs.sum()),
        }
        with (self.folder / "trace").open("a") as trace:
            trace.write(json.dumps(line) + "\n")

    def _on_step(self):
        path = self.folder / "faults.json"
        faults = json.loads(path.read_text()) if path.exists() else {}
        if fault := faults.pop(str(self.num_timesteps), None) or faults.pop(
            f"{self.num_timesteps} of seed {self.model.seed}", None
        ):
            write_text(path, json.dumps(faults))
            getattr(self, fault)()
        return True

    def stop(self):
        STOP.set()

    def term_command(self):
        os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(1)

    def ctrl_c(self):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(1)

    def kill_command(self):
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)

    def kill_while_saving(self):
        zipfile.ZipFile.close = lambda _: os.kill(os.getpid(), signal.SIGKILL)

    def fill_disk(self):
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    def crash(self):
        raise RuntimeError("the [red]simulator broke")

    def wait(self):
        (self.folder / "waiting").touch()
        deadline = time.monotonic() + 120
        while (self.folder / "waiting").exists() and time.monotonic() < deadline:
            time.sleep(0.1)
