"""From a study to its jobs, checked whole before anything starts."""

import contextlib
import glob
import io
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from sb3_attention.errors import InputError, did_you_mean
from sb3_attention.policies.spaces import parts_of
from sb3_attention.study import migrations
from sb3_attention.study.description import building_rules, describe_job, settings_of
from sb3_attention.study.job import Job
from sb3_attention.study.settings import refuse_changes
from sb3_attention.study.spec import Method, Study, unique
from sb3_attention.zoo.flags import parse_flags
from sb3_attention.zoo.trial import Trial, try_out

# Flags that the study itself sets, or that make no single resumable run.
_RESERVED = {
    **{"algo": "--algo", "env": "--env", "seed": "--seed", "log_folder": "-f", "n_timesteps": "-n", "conf_file": "-conf"},
    **{"policy": "--policy", "trained_agent": "-i", "optimize_hyperparameters": "-optimize", "uuid": "-uuid"},
    "env_seed": "--env-seed",
}
# Each seed has a block of this many for its environments. All stay below 2^31, which some simulators need.
_SEED_BLOCK, _SEED_BLOCKS = 10_000, 214_741


def plan(study: Study, root: Path, fast: bool = False, build_models: bool = True) -> list[Job]:
    """
    Every run, seed by seed, so that an unfinished study already covers the whole table.

    :param build_models: Build each kind of model once, which finds settings that cannot work and sizes the runs.
    """
    _check_zoo_args(study.zoo_args)
    conf_version, env_seeds = migrations.conf_version(study.conf, root), _env_seeds(study.seeds)
    rules = {method.label: migrations.rules_version(root / method.label) for method in study.policies}
    cells, sizes = [], dict[str, int]()
    for env in unique([_env_id(name) for name in study.envs], "envs"):
        for method in study.policies:
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    job = _cell(study, method, env, root, fast, conf_version, rules[method.label])
                    if build_models and job.kind not in sizes:
                        with building_rules(job):
                            sizes[job.kind] = _disk(job, try_out(describe_job(job)))
            except InputError as error:
                raise InputError(f"{method.label} on {env}: {error}") from error
            cells.append(replace(job, disk=sizes.get(job.kind, 0)))
    return [
        replace(
            job,
            seed=seed,
            # The zoo numbers runs from 1.
            folder=Path(f"{job.folder}_{seed + 1}"),
            argv=[*job.argv, "--seed", str(seed), "--env-seed", str(env_seeds[seed])],
        )
        for seed in study.seeds
        for job in cells
    ]


def _cell(study: Study, method: Method, env: str, root: Path, fast: bool, conf_version: int, rules_version: int) -> Job:
    """What all the seeds of a method on an environment share. Its folder's name lacks the seed's number."""
    optional = {
        "--fast": fast,
        f"--conf-file={study.conf}": study.conf,
        f"--n-timesteps={study.n_timesteps}": study.n_timesteps,
    }
    argv = [*study.zoo_args, "--algo", study.algo, "--env", env, f"--log-folder={root / method.label}"]
    argv += [*(flag for flag, is_given in optional.items() if is_given), "--policy", method.policy]
    folder = root / method.label / study.algo / env.replace("/", "-")
    job = Job(method.label, env, 0, folder, argv, study.hyperparams | method.hyperparams, method.policy_kwargs)
    job = replace(job, stop_at=study.stop_at, conf_version=conf_version, rules_version=rules_version)
    run = describe_job(job)
    eval_episodes = run.flags.eval_episodes if run.flags.eval_freq > 0 else None
    return replace(job, settings=settings_of(run), device=run.flags.device, eval_episodes=eval_episodes)


def _env_seeds(seeds: list[int]) -> dict[int, int]:
    """SB3 gives environment i the seed ``seed + i``, so neighbouring seeds would share all but one of their streams."""
    owners: dict[int, int] = {}
    for seed in seeds:
        if (other := owners.setdefault(seed % _SEED_BLOCKS * _SEED_BLOCK, seed)) != seed:
            raise InputError(f"The seeds {other} and {seed} would play the same episodes. Change one.")
    return {seed: env_seed for env_seed, seed in owners.items()}


def check_new_seeds(jobs: Sequence[Job]) -> None:
    """Refuse to add a seed to a method whose other seeds had other settings. A report allows for another length."""
    new = {Path(str(job.folder).rpartition("_")[0]): job for job in jobs if not job.has_begun()}
    for stem, job in new.items():
        others = (replace(job, folder=folder) for folder in sorted(stem.parent.glob(f"{glob.escape(stem.name)}_[0-9]*")))
        if begun := next((other for other in others if other.has_begun()), None):
            settings = begun.record().get("settings", job.settings) | {"n_timesteps": job.total}
            refuse_changes(begun.folder, settings, job.settings)


def _check_zoo_args(zoo_args: list[str]) -> None:
    """This also imports ``--gym-packages``."""
    try:
        defaults, given = vars(parse_flags([])), vars(parse_flags(zoo_args))
    except InputError as error:
        raise InputError(f"zoo_args: {error}") from error
    if flags := [flag for name, flag in _RESERVED.items() if given[name] != defaults[name]]:
        raise InputError(f"zoo_args cannot hold {', '.join(flags)}. Use the study's own keys.")


def _env_id(name: str) -> str:
    """An id in any letter case, or a game's name for its NoFrameskip-v4 id."""
    known = {env.removesuffix("NoFrameskip-v4"): env for env in gym.registry} | {env: env for env in gym.registry}
    found = known.get(name) or {key.lower(): env for key, env in known.items()}.get(name.lower())
    if found is None:
        raise InputError(f"Unknown environment {name!r}.{did_you_mean(name, known)}")
    return found


def _disk(job: Job, trial: Trial) -> int:
    """The bytes that a finished run takes, roughly."""
    flags, model, keeps_checkpoint = trial.run.flags, trial.model, job.end < job.total
    # The final model and the best, again in a checkpoint, and those of --save-freq.
    models = (1 + (flags.eval_freq > 0)) * (1 + keeps_checkpoint) + (job.end // flags.save_freq if flags.save_freq > 0 else 0)
    # Each has weights and Adam's two moments. The log and the monitor files take about a byte a step.
    size = models * 12 * sum(parameter.numel() for parameter in model.policy.parameters()) + job.end
    if isinstance(model, OffPolicyAlgorithm):
        parts = parts_of(model.observation_space).values()
        observation = sum(math.prod(part.shape or ()) * np.dtype(part.dtype).itemsize for part in parts)
        capacity = int(trial.run.hyperparams.get("buffer_size", 1e6))
        # A checkpoint's buffer is compressed, so its unused part takes no room.
        transitions = capacity * flags.save_replay_buffer + min(capacity, job.end) * keeps_checkpoint
        size += transitions * observation * (1 if model.optimize_memory_usage else 2)
    return size
