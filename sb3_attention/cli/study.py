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
from sb3_attention.cli.study_progress import StudyProgress, in_words, time_left
from sb3_attention.errors import InputError
from sb3_attention.runs.atari import game_of
from sb3_attention.study import slurm
from sb3_attention.study.job import Job, Status
from sb3_attention.study.running import Prepared, prepare, statuses
from sb3_attention.study.spec import STUDIES


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = make_parser("study")
    add = parser.add_argument
    add("study", metavar="NAME|FILE", help=f"{', '.join(STUDIES)}, or a YAML file")
    add("-f", "--log-folder", type=Path, metavar="DIR", help="default: logs/NAME")
    add("--envs", nargs="+", metavar="ID", help="in place of the study's")
    add("--policies", nargs="+", metavar="NAME", help="the study's labels, other policies, or classes such as my_nets.CBAM")
    add("--seeds", nargs="+", metavar="SEED", help="in place of the study's")
    add("-n", "--n-timesteps", type=positive, metavar="STEPS", help="the length of each run")
    add("--stop-at", type=positive, metavar="STEPS", help="end each run early, and keep its schedules; raise it to go on")
    add("--jobs", type=positive, metavar="N", help="runs at a time (default: 1, or Slurm's choice)")
    add("--fast", action="store_true", help="as in train; a resumed run keeps its environment and precision")
    add("--checkpoint-every", type=float, default=300, metavar="SECONDS", help="default: %(default)s")
    add("--slurm", nargs="*", metavar="KEY=VALUE", help="submit to Slurm, as in: --slurm partition=gpu time=12:00:00 gpus=1")
    add("--dry-run", action="store_true", help="check the study, list its runs, and estimate its time here")
    add("--status", action="store_true", help="show the state of each run")
    return parser.parse_args(argv)


def run(argv: Sequence[str]) -> None:
    args = _parse(argv)
    options = slurm.parse_options([*([f"array_parallelism={args.jobs}"] if args.jobs else []), *(args.slurm or [])])
    keys = {
        key: getattr(args, key) for key in ("envs", "policies", "seeds", "n_timesteps", "stop_at", "fast", "checkpoint_every")
    }
    study = prepare(args.study, args.log_folder, check=not args.status, **keys)
    if args.status:
        _show_status(statuses(study))
    elif args.dry_run:
        _show_plan(study, None if args.slurm is None else options)
        if args.slurm is None and study.todo:
            _show_time(study.todo, args.jobs or 1)
    elif args.slurm is not None and study.todo:
        _submit(study, options)
    else:
        _train_here(study, args.jobs or 1)


def _train_here(study: Prepared, slots: int) -> None:
    from sb3_attention.study.local import Pool
    from sb3_attention.study.results import write_results

    _show_size(study)
    todo = study.todo
    with StudyProgress(todo) as progress:
        pool = Pool(todo, slots, progress.say)
        pool.run(progress.show)
    if pool.signals:
        print("Interrupted. The same command resumes the study.")
        sys.exit(128 + pool.signals[0])
    if unfinished := len(study.todo):
        print(f"{unfinished} run(s) are not finished yet. The command that finishes the last one writes the report.")
    else:
        show(write_results(study.root), study.root / "report")


def _submit(study: Prepared, options: dict[str, Any]) -> None:
    _show_size(study)
    todo, submitted = study.todo, slurm.submit(study.jobs, study.root, options)
    print(f"Submitted {submitted} run(s); {len(todo) - submitted} were already queued or running. Follow them with --status.")
    for job in slurm.queued(todo).values():
        if job.held:
            print(job)


def _show_size(study: Prepared) -> None:
    todo, free = study.todo, shutil.disk_usage(study.existing_folder).free
    disk = f"needing about {decimal(sum(job.disk for job in todo))} of disk ({decimal(free)} is free)"
    steps = sum(job.end for job in study.jobs)
    print(f"{len(study.jobs)} run(s), {steps:,} steps in all. Still to finish: {len(todo)}, {disk}.", flush=True)
    if going_on := sum(bool(job.stopped_at) for job in todo):
        print(f"{going_on} run(s) that an earlier stop_at ended will go on, and get new final models.", flush=True)


def _show_plan(study: Prepared, slurm_options: dict[str, Any] | None) -> None:
    rows = [[job.label, job.env, str(job.seed), f"{job.end:,}", job.status().state, str(job.folder)] for job in study.jobs]
    print_table(["Method", "Environment", "Seed", "Steps", "State", "Folder"], rows)
    if slurm_options is not None:
        _show_sbatch(slurm_options)
    _show_size(study)


def _show_time(jobs: list[Job], slots: int) -> None:
    from sb3_attention.study.estimate import MAX_TRIAL_SECONDS, measure_speed, total_seconds

    print("Timing a short trial of each kind of run...", flush=True)
    speeds = {}
    for kind, job in {job.kind: job for job in jobs}.items():
        speeds[kind] = speed = measure_speed(job, min(slots, len(jobs)))
        found = f"{speed:,.0f} steps a second" if speed else f"too slow to time in {MAX_TRIAL_SECONDS} seconds"
        print(f"  {job.label} on {'Atari' if game_of(job.env) else job.env}: {found}", flush=True)
    durations = [(job.end - job.status().steps) / speed for job in jobs if (speed := speeds[job.kind])]
    if len(durations) == len(jobs):
        length = in_words(total_seconds(durations, slots))
        print(f"With --jobs {slots}, training takes about {length} on this machine. Evaluations and start-up add to that.")


def _show_sbatch(options: dict[str, Any]) -> None:
    print(f"sbatch options: {' '.join(slurm.sbatch_options(options))}")
    if "array_parallelism" in options:
        print(f"At most {options['array_parallelism']} run(s) at a time.")
    if "setup" in options:
        print(f"Before each run: {options['setup'][0]}")


def _show_status(runs: list[tuple[Job, Status]]) -> None:
    rows, states = [], Counter(status.state for _, status in runs)
    for job, status in runs:
        detail = status.detail or (time_left(job.end - status.steps, job.progress()[1]) if status.state == "running" else "")
        rows.append([job.label, job.env, str(job.seed), status.state, f"{status.steps / job.end:.0%}", str(job.log), detail])
    print_table(["Method", "Environment", "Seed", "State", "Done", "Log", ""], rows)
    print(", ".join(f"{count} {state}" for state, count in states.items()))
    if states["failed"]:
        raise InputError(f"{states['failed']} run(s) failed. The same command without --status retries them.")
