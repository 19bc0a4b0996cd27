"""
A run's checkpoint: one file, replaced atomically.

It is SB3's model zip, so it loads as a model, with the rest of the run's state added under ``study/``.
"""

import contextlib
import io
import json
import os
import pickle
import zipfile
from pathlib import Path
from typing import Any, cast

import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from sb3_attention.errors import InputError
from sb3_attention.files import atomic
from sb3_attention.study.job import Job

# The zoo rewrites these in place, so a copy on disk can be cut short, or newer than the checkpoint.
_EVALUATION_FILES = ("best_model.zip", "evaluations.npz")
_STATE, _NORMALISATION, _BUFFER = "study/state.json", "study/vecnormalize.pkl", "study/replay_buffer.pkl"


def save(job: Job, model: Any, with_buffer: bool) -> None:
    """Call it at the start of a rollout. In mid-rollout, a resumed run would overshoot its total and its schedules."""
    path, normalisation = job.checkpoint, model.get_vec_normalize_env()
    monitors = {file.name: file.stat().st_size for file in job.folder.glob("[0-9]*.monitor.csv")}
    with atomic(path) as partial:
        model.save(partial)
        with zipfile.ZipFile(partial, "a") as archive:
            archive.writestr(_STATE, json.dumps({"steps": model.num_timesteps, "monitors": monitors}))
            for name in _EVALUATION_FILES:
                if path.with_name(name).exists():
                    archive.write(path.with_name(name), f"study/{name}")
            if normalisation is not None:
                archive.writestr(_NORMALISATION, pickle.dumps(normalisation))
            if with_buffer and isinstance(model, OffPolicyAlgorithm):
                # A pickled buffer has its whole capacity, however little of that is used.
                archive.compression, archive.compresslevel = zipfile.ZIP_DEFLATED, 1
                # SB3 takes an open file only if it is of one of io's own classes.
                with io.BufferedWriter(archive.open(_BUFFER, "w", force_zip64=True)) as file:
                    model.save_replay_buffer(file)
    job.update_record(saved_steps=model.num_timesteps)
    if normalisation is not None:
        # Where `enjoy` and `explain` look, so that an unfinished run can be played.
        with atomic(job.vecnormalize) as partial:
            normalisation.save(str(partial))


def roll_back(job: Job) -> int:
    """
    Put the run's folder back as it was at the checkpoint, or at the start if there is none. Safe to interrupt.

    :return: The checkpoint's step.
    """
    path, folder = job.checkpoint, job.folder
    if path.exists() and not _is_whole(path):
        raise InputError(f"{path} is damaged. Restore it, or delete it to train this run from the start.")
    targets = {f"study/{name}": folder / name for name in _EVALUATION_FILES} | {_NORMALISATION: job.vecnormalize}
    for stale in [*targets.values(), *folder.glob(".partial-*")]:
        stale.unlink(missing_ok=True)
    if not path.exists():
        for monitor in folder.glob("*.monitor.csv"):
            monitor.unlink()
        return 0
    with zipfile.ZipFile(path) as archive:
        state = json.loads(archive.read(_STATE))
        for member in targets.keys() & archive.namelist():
            targets[member].write_bytes(archive.read(member))
    # Earlier episodes keep a file and a clock of their own, and the zoo starts new files under the usual names.
    for name, size in state["monitors"].items():
        current, kept = folder / name, folder / f"until-{state['steps']}.{name}"
        if not kept.exists() and current.exists():
            os.truncate(current, min(size, current.stat().st_size))
            current.rename(kept)
    return state["steps"]


def check_can_go_on(job: Job) -> None:
    """Refuse a resume that would train over a finished run, or crash at its next evaluation."""
    if job.stopped_at and not _is_whole(job.checkpoint):
        raise InputError(
            f"{job.checkpoint} is missing or damaged, so the run cannot go on from step {job.stopped_at:,}. "
            "Restore it, put stop_at back, or use another -f."
        )
    if job.eval_episodes and (count := _eval_episodes(job.checkpoint)) not in (None, job.eval_episodes):
        raise InputError(
            f"The evaluations in {job.folder} have {count} episodes each, and SB3 cannot add any of another size. "
            f"Put --eval-episodes {count} in zoo_args, or use another -f."
        )


def _eval_episodes(path: Path) -> int | None:
    with contextlib.suppress(FileNotFoundError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return np.load(io.BytesIO(archive.read("study/evaluations.npz")))["results"].shape[1]
    return None


def _is_whole(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return _STATE in archive.namelist() and archive.testzip() is None
    return False


def restore_buffer(job: Job, model: OffPolicyAlgorithm) -> bool:
    """Whether the checkpoint had a replay buffer for the model."""
    with zipfile.ZipFile(job.checkpoint) as archive:
        if _BUFFER not in archive.namelist():
            return False
        with io.BufferedReader(cast(io.RawIOBase, archive.open(_BUFFER))) as file:
            model.load_replay_buffer(file)
    return True
