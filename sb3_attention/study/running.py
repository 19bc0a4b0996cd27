"""A whole study: preparing it, and how far it has got."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sb3_attention.errors import InputError
from sb3_attention.study import slurm
from sb3_attention.study.job import Job, Status
from sb3_attention.study.locks import check_locks
from sb3_attention.study.spec import find_study, load_study


@dataclass(frozen=True)
class Prepared:
    """
    A study's runs.

    :param root: The study's folder, which may not exist yet.
    """

    root: Path
    jobs: list[Job]

    @property
    def todo(self) -> list[Job]:
        """The jobs that are not finished now."""
        return [job for job in self.jobs if not job.is_finished()]

    @property
    def existing_folder(self) -> Path:
        """The study's folder, or the nearest one above it."""
        return next(each for each in (self.root.resolve(), *self.root.resolve().parents) if each.exists())


def prepare(
    study: str, root: Path | None = None, *, fast: bool = False, checkpoint_every: float = 300, check: bool = True, **keys: Any
) -> Prepared:
    """
    List a study's runs. Nothing is written.

    :param study: A shipped study's name, or a YAML file.
    :param root: The default is ``logs/NAME``.
    :param check: Whether to check that the runs can be trained, and trained in this folder.
    :param keys: Replace the file's, unless ``None``.
    """
    path = find_study(study)
    spec, root = load_study(path, **keys), root or Path("logs", path.stem)
    # Only now, so that a mistake in the file is reported before torch loads.
    from sb3_attention.study.checkpoint import check_can_go_on
    from sb3_attention.study.plan import check_new_seeds, plan

    try:
        prepared = Prepared(root, [replace(job, checkpoint_every=checkpoint_every) for job in plan(spec, root, fast, check)])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if check:
        check_locks(prepared.existing_folder)
        for job in prepared.jobs:
            job.check_unchanged()
        for job in prepared.todo:
            check_can_go_on(job)
        check_new_seeds(prepared.jobs)
    return prepared


def statuses(study: Prepared) -> list[tuple[Job, Status]]:
    """Each run's state by its folder, with what Slurm says of those that wait."""
    queued, found = slurm.queued(study.jobs), []
    for planned in study.jobs:
        # The command that began the run may have had another -n.
        job = replace(planned, settings=planned.record().get("settings", planned.settings))
        status = job.status()
        if job.folder in queued and status.state in ("waiting", "failed"):
            status = Status("waiting", status.steps, str(queued[job.folder]))
        elif status.state == "waiting" and not job.stopped_at and (ended := slurm.last_id(job)):
            status = status._replace(detail=f"Slurm job {ended} ended before the run did: submit it again with --slurm")
        found.append((job, status))
    return found
