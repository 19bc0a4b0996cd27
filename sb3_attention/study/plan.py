"""From a study to its jobs, checked whole before anything starts."""

import contextlib
import dataclasses
import glob
import io
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.hyperparams_path import CONF_VERSION, named_conf
from sb3_attention.runs.folder import STUDY_RECORD, RunFolder, read_record
from sb3_attention.study.job import Job, has_ended, refuse_changes
from sb3_attention.study.manager import StudyManager, manager_for
from sb3_attention.study.settings import changes
from sb3_attention.study.spec import Method, Study, unique
from sb3_attention.zoo.manager import PolicyManager
from sb3_attention.zoo.train import make_manager

# Flags that the study itself sets, or that make no single resumable run.
_RESERVED = {
    **{"algo": "--algo", "env": "--env", "seed": "--seed", "log_folder": "-f", "n_timesteps": "-n", "conf_file": "-conf"},
    **{"policy": "--policy", "trained_agent": "-i", "optimize_hyperparameters": "-optimize", "uuid": "-uuid"},
    "env_seed": "--env-seed",
}
# Each seed has a block of this many for its environments. All stay below 2^31, which some simulators need.
_SEED_BLOCK, _SEED_BLOCKS = 10_000, 214_741


def plan(study: Study, root: Path, fast: bool = False, try_out: bool = True) -> list[Job]:
    """
    Every run, seed by seed, so that an unfinished study already covers the whole table.

    :param try_out: Build each kind of model once, which finds settings that cannot work and sizes the runs.
    """
    with contextlib.redirect_stdout(io.StringIO()):
        _check_zoo_args(study.zoo_args)
        envs = unique([_env_id(name) for name in study.envs], "envs")
        sizes: dict[str, int] = {}
        cells, conf_version = [], _conf_version(study, root)
        for env in envs:
            for method in study.policies:
                job = dataclasses.replace(_job(study, method, env, root, fast), conf_version=conf_version)
                try:
                    job.merges_nested = _merges_nested(job)
                    manager = manager_for(job)
                    job.settings, job.device = manager.requested_settings(), manager.args.device
                    job.eval_episodes = manager.n_eval_episodes if manager.eval_freq > 0 else None
                    job.params_flag = tuple(manager.params_flag())
                    if "frameskip" in manager.env_kwargs:
                        _warn_of_longer_steps(job.folder)
                    if try_out and job.kind not in sizes:
                        sizes[job.kind] = _disk(manager, job.end, keeps_checkpoint=job.end < job.total)
                except InputError as error:
                    raise InputError(f"{method.label} on {env}: {error}") from error
                cells.append(dataclasses.replace(job, disk=sizes.get(job.kind, 0)))
    env_seeds = _env_seeds(study.seeds)
    return [
        dataclasses.replace(
            job,
            seed=seed,
            # The zoo numbers runs from 1.
            folder=Path(f"{job.folder}_{seed + 1}"),
            argv=[*job.argv, "--seed", str(seed), "--env-seed", str(env_seeds[seed])],
        )
        for seed in study.seeds
        for job in cells
    ]


def _env_seeds(seeds: list[int]) -> dict[int, int]:
    """SB3 gives environment i the seed ``seed + i``, so neighbouring seeds would share all but one of their streams."""
    owners: dict[int, int] = {}
    for seed in seeds:
        if (other := owners.setdefault(seed % _SEED_BLOCKS * _SEED_BLOCK, seed)) != seed:
            raise InputError(f"The seeds {other} and {seed} would play the same episodes. Change one.")
    return {seed: env_seed for env_seed, seed in owners.items()}


def _merges_nested(job: Job) -> bool:
    """It does, unless the method began with nested ``policy_kwargs`` replaced. ``job`` stands for all its seeds."""
    if not job.policy_kwargs or (begun := _begun_seed(job, job.folder)) is None:
        return True
    replaced = manager_for(dataclasses.replace(job, merges_nested=False)).requested_settings()
    return "policy_kwargs" in changes(begun.record().get("settings", {}), replaced)


def check_new_seeds(jobs: Sequence[Job]) -> None:
    """Refuse to add a seed to a method whose other seeds had other settings. A report allows for another length."""
    new = {Path(str(job.folder).rpartition("_")[0]): job for job in jobs if not job.has_begun()}
    for stem, job in new.items():
        if begun := _begun_seed(job, stem):
            settings = begun.record().get("settings", job.settings) | {"n_timesteps": job.total}
            refuse_changes(begun.folder, changes(settings, job.settings))


def _begun_seed(job: Job, stem: Path) -> Job | None:
    """A run of the job's method and environment that has begun, in a folder whose name starts with ``stem``."""
    others = (dataclasses.replace(job, folder=folder) for folder in _seed_folders(stem))
    return next((other for other in others if other.has_begun()), None)


def _seed_folders(stem: Path) -> list[Path]:
    return sorted(stem.parent.glob(f"{glob.escape(stem.name)}_[0-9]*"))


def _job(study: Study, method: Method, env: str, root: Path, fast: bool) -> Job:
    argv = [*study.zoo_args, "--algo", study.algo, "--env", env, f"--log-folder={root / method.label}", *["--fast"] * fast]
    argv += [f"--conf-file={study.conf}"] * bool(study.conf) + ["-n", str(study.n_timesteps)] * bool(study.n_timesteps)
    argv += ["--policy", method.policy]
    hyperparams = {**study.hyperparams, **method.hyperparams}
    folder = root / method.label / study.algo / env.replace("/", "-")
    return Job(method.label, env, 0, folder, argv, hyperparams, method.policy_kwargs, stop_at=study.stop_at)


def _conf_version(study: Study, root: Path) -> int:
    """That under which the folder's runs began, so that they go on, and new seeds compare with them."""
    name = (named_conf(study.conf) or Path(study.conf or "")).name
    for path in root.glob(f"*/*/*/{STUDY_RECORD}"):
        record = read_record(path)
        version, has_saved = record.get("conf_version", 1), has_ended(record) or record.get("saved_steps")
        if version < CONF_VERSION and has_saved and Path(RunFolder.read(path.parent).args.get("conf_file") or "").name == name:
            return version
    return CONF_VERSION


def _warn_of_longer_steps(stem: Path) -> None:
    """The first release let ids like ``Pong-v4`` skip frames twice, and such a run resumes as it began."""
    runs = map(RunFolder.read, _seed_folders(stem))
    if old := next((run.path for run in runs if run.args and "frameskip" not in run.env_kwargs), None):
        warnings.warn(f"{old} skips frames twice, and new runs do not. Reports will take them for two methods.", stacklevel=1)


def _check_zoo_args(zoo_args: list[str]) -> None:
    """This also imports ``--gym-packages``."""
    try:
        ours = ["--seed", "12345", "--policy", "baseline"]
        plain, given = (vars(make_manager([*ours, *argv], PolicyManager).args) for argv in ([], zoo_args))
    except InputError as error:
        raise InputError(f"zoo_args: {error}") from error
    if flags := [flag for name, flag in _RESERVED.items() if given[name] != plain[name]]:
        raise InputError(f"zoo_args cannot hold {', '.join(flags)}. Use the study's own keys.")


def _env_id(name: str) -> str:
    """An id in any letter case, or a game's name for its NoFrameskip-v4 id."""
    known = {env.removesuffix("NoFrameskip-v4"): env for env in gym.registry} | {env: env for env in gym.registry}
    found = known.get(name) or {key.lower(): env for key, env in known.items()}.get(name.lower())
    if found is None:
        raise InputError(f"Unknown environment {name!r}.{did_you_mean(name, known)}")
    return found


def _disk(manager: StudyManager, total: int, keeps_checkpoint: bool) -> int:
    manager._preprocess_hyperparams(manager.read_hyperparameters()[0])
    model: Any = manager.trial_model
    # Weights and Adam's two moments, for the final model and for the best.
    size = 12 * sum(parameter.numel() for parameter in model.policy.parameters())
    size *= (1 + (manager.eval_freq > 0)) * (1 + keeps_checkpoint) + (
        total // manager.save_freq if manager.save_freq > 0 else 0
    )
    if isinstance(model, OffPolicyAlgorithm):
        space = model.observation_space
        parts = space.spaces.values() if isinstance(space, gym.spaces.Dict) else [space]
        observation = sum(math.prod(part.shape or ()) * np.dtype(part.dtype).itemsize for part in parts)
        copies = 1 if model.optimize_memory_usage else 2
        capacity = int(manager.saved_hyperparams.get("buffer_size", 1e6))
        # A checkpoint's buffer is compressed, so its unused part takes no room.
        size += (capacity * manager.save_replay_buffer + min(capacity, total) * keeps_checkpoint) * observation * copies
    # The log and the monitor files.
    return size + total
