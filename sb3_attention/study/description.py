"""From a job to the description of its run, and from that to what the job's folder records."""

import argparse
import contextlib
import shlex
from dataclasses import replace
from typing import Any

from sb3_attention.hyperparams_path import named_conf
from sb3_attention.policies.migrations import as_saved
from sb3_attention.runs.policy_kwargs import comparable
from sb3_attention.study import migrations
from sb3_attention.study.job import Job
from sb3_attention.study.settings import as_data
from sb3_attention.zoo.expressions import as_dict
from sb3_attention.zoo.flags import parse_flags
from sb3_attention.zoo.hyperparams import read_policy_kwargs
from sb3_attention.zoo.run import RunDescription, describe_run, settings_errors


def describe_job(job: Job, resumed: bool = False) -> RunDescription:
    """:param resumed: Whether it goes on from its checkpoint. Whatever ``--fast`` chooses now, it then trains as it began."""
    given = parse_flags(job.argv)
    changed: dict[str, Any] = {"hyperparams": (given.hyperparams or {}) | job.hyperparams}
    if given.conf_file and job.conf_version < migrations.CONF_VERSION:
        changed["conf_file"] = migrations.conf_as_of(str(named_conf(given.conf_file) or given.conf_file), job.conf_version)
    if resumed:
        changed |= {key: job.record()[key] for key in ("precision", "native_env")}
    flags = argparse.Namespace(**vars(given) | changed)
    with settings_errors(job.env, "its entry under policies"):
        checked = read_policy_kwargs(as_dict(job.policy_kwargs), flags.algo, flags.policy)
    policy_kwargs = job.policy_kwargs if isinstance(job.policy_kwargs, str) else checked
    run = describe_run(flags, policy_kwargs, job.rules_version > 1, not resumed or migrations.skips_frames_once(job.folder))
    if not resumed:
        return run
    return replace(run, model_file=str(job.checkpoint), native_kwargs=run.native_kwargs if flags.native_env else None)


def building_rules(job: Job) -> contextlib.AbstractContextManager[None]:
    """Within it, the job's network is built as the other seeds of its method were."""
    return as_saved() if job.rules_version == 1 else contextlib.nullcontext()


def settings_of(run: RunDescription) -> dict[str, Any]:
    """What may not change once a run has begun. ``--fast`` may."""
    flags = {key: getattr(run.flags, key) for key in ("native_env", "env_kwargs", "eval_env_kwargs")}
    flags["precision"] = run.flags.precision == "bf16" and "bf16"
    settings = comparable(dict(sorted(run.hyperparams.items()))) | {"n_timesteps": run.n_timesteps, "policy": run.policy}
    return as_data(settings | {key: value for key, value in flags.items() if value})


def command_of(job: Job, run: RunDescription) -> list[str]:
    """The words, quoted for a shell, with which ``train`` would train the same."""
    keys = [*run.flags.hyperparams, *(["policy_kwargs"] if job.policy_kwargs else [])]
    params = [f"{key}:{run.hyperparams.get(key)!r}" for key in dict.fromkeys(keys)]
    return [shlex.quote(word) for word in ["sb3-attention", "train", *job.argv, *(["-params", *params] if params else [])]]
