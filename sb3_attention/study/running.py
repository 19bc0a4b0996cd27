"""A whole study: preparing it, training it here or on Slurm, and how far it has got."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sb3_attention.errors import InputError
from sb3_attention.report.document import Section
from sb3_attention.study import slurm
from sb3_attention.study.job import Job, Status
from sb3_attention.study.locks import check_locks
from sb3_attention.study.spec import find_study, load_study


@dataclass(frozen=True)
class Prepared:
    """
    A study's runs.

    :param root: The study's folder, which may not exist yet.
    :param todo: The jobs that are not finished.
    """

    root: Path
    jobs: list[Job]
    todo: list[Job]

    @property
    def free_disk(self) -> int:
        return shutil.disk_usage(_existing(self.root)).free


class Ending(NamedTuple):
    """
    :param signal: The one that interrupted the study.
    :param unfinished: The runs that are left, to this command or another.
    :param report: Written once there are none.
    """

    signal: int | None
    unfinished: int
    report: list[Section] | None = None


class Submission(NamedTuple):
    """:param held: The jobs that Slurm will not start until they are released."""

    submitted: int
    already_there: int
    held: list[slurm.Queued]


def prepare(
    study: str,
    root: Path | None = None,
    *,
    envs: Sequence[str] | None = None,
    policies: Sequence[str] | None = None,
    seeds: Sequence[int | str] | None = None,
    n_timesteps: int | None = None,
    stop_at: int | None = None,
    fast: bool = False,
    checkpoint_every: float = 300,
    check: bool = True,
) -> Prepared:
    """
    List a study's runs. Nothing is written. The arguments from ``envs`` to ``stop_at`` replace the study's own.

    :param study: A shipped study's name, or a YAML file.
    :param root: The default is ``logs/NAME``.
    :param check: Whether to check that the runs can be trained, and trained in this folder.
    """
    path = find_study(study)
    lists = {key: list(value) for key, value in {"envs": envs, "policies": policies, "seeds": seeds}.items() if value}
    spec, root = load_study(path, **lists, n_timesteps=n_timesteps, stop_at=stop_at), root or Path("logs", path.stem)
    # Only now, so that a mistake in the file is reported before torch loads.
    from sb3_attention.study.checkpoint import check_can_go_on
    from sb3_attention.study.plan import check_new_seeds, plan

    try:
        jobs = plan(spec, root, fast, try_out=check)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if check:
        check_locks(_existing(root))
        for job in jobs:
            job.check_unchanged()
            if not job.is_finished():
                check_can_go_on(job)
            job.checkpoint_every = checkpoint_every
        check_new_seeds(jobs)
    return Prepared(root, jobs, [job for job in jobs if job.status().state != "finished"])


def _existing(folder: Path) -> Path:
    return next(each for each in (folder.resolve(), *folder.resolve().parents) if each.exists())


def run_here(study: Prepared, slots: int, say: Callable[[str], None], on_tick: Callable[[dict[int, Job]], None]) -> Ending:
    """
    Train what is left of a study, and write its report.

    :param slots: How many runs train at a time.
    :param say: Gets a line as each run starts and ends.
    :param on_tick: Gets the job in each busy slot, several times a second.
    :raises InputError: If any run failed, once the others have ended.
    """
    from sb3_attention.study.local import Pool
    from sb3_attention.study.results import write_results

    pool = Pool(study.todo, slots, say)
    pool.run(on_tick)
    if pool.errors:
        lines = [f"{job}: {pool.errors[job.folder]}\n  See {job.log}" for job in study.todo if job.folder in pool.errors]
        raise InputError("\n".join([f"{len(lines)} run(s) failed. The same command retries them.", *lines]))
    unfinished = sum(job.status().state != "finished" for job in study.jobs)
    if pool.signals or unfinished:
        return Ending(next(iter(pool.signals), None), unfinished)
    return Ending(None, 0, write_results(study.root))


def run_on_slurm(study: Prepared, options: dict[str, Any]) -> Submission:
    """:param options: From :func:`slurm.parse_options`."""
    submitted = len(slurm.submit(study.jobs, study.root, options))
    return Submission(submitted, len(study.todo) - submitted, [job for job in slurm.queued(study.todo).values() if job.held])


def statuses(study: Prepared) -> list[tuple[Job, Status]]:
    """Each run's state by its folder, with what Slurm says of those that wait."""
    queued, found = slurm.queued(study.jobs), []
    for job in study.jobs:
        # The command that began the run may have had another -n.
        job.settings = job.record().get("settings", job.settings)
        status = job.status()
        if job.folder in queued and status.state in ("waiting", "failed"):
            status = Status("waiting", status.steps, str(queued[job.folder]))
        elif status.state == "waiting" and not job.stopped_at and (ended := slurm.last_id(job)):
            status = status._replace(detail=f"Slurm job {ended} ended before the run did: submit it again with --slurm")
        found.append((job, status))
    return found
