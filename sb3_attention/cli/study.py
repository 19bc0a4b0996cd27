"""``sb3-attention study``"""

import argparse
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from sb3_attention.cli.common import make_parser, positive, print_table
from sb3_attention.cli.report import show
from sb3_attention.cli.study_progress import StudyProgress, time_left
from sb3_attention.errors import InputError
from sb3_attention.study import slurm
from sb3_attention.study.job import Job, Status
from sb3_attention.study.locks import check_locks
from sb3_attention.study.spec import STUDIES, find_study, load_study


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = make_parser("study")
    add = parser.add_argument
    add("study", metavar="NAME|FILE", help=f"{', '.join(STUDIES)}, or a YAML file")
    add("-f", "--log-folder", type=Path, metavar="DIR", help="default: logs/NAME")
    add("--envs", nargs="+", metavar="ID", help="in place of the study's")
    add("--policies", nargs="+", metavar="NAME", help="some of the study's labels, or other policies")
    add("--seeds", nargs="+", metavar="SEED", help="in place of the study's")
    add("-n", "--n-timesteps", type=positive, metavar="STEPS", help="the length of each run")
    add("--jobs", type=positive, metavar="N", help="runs at a time (default: 1, or Slurm's choice)")
    add("--fast", action="store_true", help="as in train; a resumed run keeps what it began with")
    add("--checkpoint-every", type=float, default=300, metavar="SECONDS", help="default: %(default)s")
    add("--slurm", nargs="*", metavar="KEY=VALUE", help="submit to Slurm, as in: --slurm partition=gpu time=12:00:00 gpus=1")
    add("--dry-run", action="store_true", help="check the study and list its runs")
    add("--status", action="store_true", help="show the state of each run")
    return parser.parse_args(argv)


def run(argv: Sequence[str]) -> None:
    args = _parse(argv)
    path = find_study(args.study)
    study = load_study(path, envs=args.envs, policies=args.policies, seeds=args.seeds, n_timesteps=args.n_timesteps)
    root = args.log_folder or Path("logs", path.stem)
    options = slurm.parse_options([*[f"array_parallelism={args.jobs}"] * bool(args.jobs), *(args.slurm or [])])

    from sb3_attention.study.plan import plan

    try:
        jobs = plan(study, root, args.fast, try_out=not args.status)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if args.status:
        return _show_status(jobs)
    existing = next(folder for folder in (root.resolve(), *root.resolve().parents) if folder.exists())
    check_locks(existing)
    for job in jobs:
        job.check_unchanged()
        job.checkpoint_every = args.checkpoint_every
    todo = [job for job in jobs if job.status().state != "finished"]
    if args.dry_run:
        rows = [[job.label, job.env, str(job.seed), f"{job.total:,}", job.status().state, str(job.folder)] for job in jobs]
        print_table(["Method", "Environment", "Seed", "Steps", "State", "Folder"], rows)
        if args.slurm is not None:
            _show_sbatch(options)
    free = shutil.disk_usage(existing).free
    print(
        f"{len(jobs)} run(s), {sum(job.total for job in jobs):,} steps in all. Still to finish: {len(todo)}, "
        f"needing about {decimal(sum(job.disk for job in todo))} of disk ({decimal(free)} is free).",
        flush=True,
    )
    if args.dry_run:
        return None
    if args.slurm is not None and todo:
        submitted = slurm.submit(jobs, root, options)
        others = len(todo) - len(submitted)
        print(f"Submitted {len(submitted)} run(s); {others} were already queued or running. Follow them with --status.")
        for held in (each for each in slurm.queued(todo).values() if each.held):
            print(held)
        return None
    _run_here(todo, args.jobs or 1)
    if unfinished := sum(job.status().state != "finished" for job in jobs):
        print(f"{unfinished} run(s) are not finished yet. The command that finishes the last one writes the report.")
        return None

    from sb3_attention.study.results import write_results

    return show(write_results(root), root / "report")


def _show_sbatch(options: dict[str, Any]) -> None:
    print(f"sbatch options: {' '.join(slurm.sbatch_options(options))}")
    if "array_parallelism" in options:
        print(f"At most {options['array_parallelism']} run(s) at a time.")
    if "setup" in options:
        print(f"Before each run: {options['setup'][0]}")


def _run_here(jobs: list[Job], slots: int) -> None:
    from sb3_attention.study.local import Pool

    with StudyProgress(jobs) as progress:
        pool = Pool(jobs, slots, progress.say)
        pool.run(progress.show)
    if pool.errors:
        lines = [f"{job}: {pool.errors[job.folder]}\n  See {job.log}" for job in jobs if job.folder in pool.errors]
        raise InputError("\n".join([f"{len(lines)} run(s) failed. The same command retries them.", *lines]))
    if pool.signals:
        print("Interrupted. The same command resumes the study.")
        sys.exit(128 + pool.signals[0])


def _show_status(jobs: list[Job]) -> None:
    queued, rows, states = slurm.queued(jobs), [], Counter[str]()
    for job in jobs:
        # The command that began the run may have had another -n.
        job.settings = job.record().get("settings", job.settings)
        status = job.status()
        if job.folder in queued and status.state in ("waiting", "failed"):
            status = Status("waiting", status.steps, str(queued[job.folder]))
        elif status.state == "waiting" and (ended := slurm.last_id(job)):
            status = status._replace(detail=f"Slurm job {ended} ended before the run did: submit it again with --slurm")
        detail = status.detail or (time_left(job.total - status.steps, job.progress()[1]) if status.state == "running" else "")
        rows.append([job.label, job.env, str(job.seed), status.state, f"{status.steps / job.total:.0%}", str(job.log), detail])
        states[status.state] += 1
    print_table(["Method", "Environment", "Seed", "State", "Done", "Log", ""], rows)
    print(", ".join(f"{count} {state}" for state, count in states.items()))
    if states["failed"]:
        raise InputError(f"{states['failed']} run(s) failed. The same command without --status retries them.")
