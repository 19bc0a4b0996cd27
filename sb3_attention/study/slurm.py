"""Running jobs as a Slurm array, through submitit."""

import getpass
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import submitit

from sb3_attention.errors import InputError
from sb3_attention.files import write_text
from sb3_attention.runs.folder import STUDY_RECORD, read_record
from sb3_attention.study.job import Job, is_finished
from sb3_attention.study.locks import locked
from sb3_attention.study.worker import Outcome, thread_variables, work

# Slurm's default MaxArraySize is 1,001.
MAX_ARRAY = 1000
_ALIASES = {"gpus": "gpus_per_node", "cpus": "cpus_per_task", "timeout_min": "time", "name": "job_name"}
# submitit passes the first on to sbatch under their own names, and acts on the others itself.
_SBATCH_KEYS = ("job_name", "partition", "time", "cpus_per_task", "gpus_per_node")
_SUBMITIT_KEYS = (*_SBATCH_KEYS, "array_parallelism", "signal_delay_s", "setup")


def parse_options(pairs: Sequence[str]) -> dict[str, Any]:
    """``KEY=VALUE`` words as submitit's parameters. Keys that it has no use for go to ``sbatch`` as they are."""
    options: dict[str, Any] = {"job_name": "sb3-attention", "time": "240", "cpus_per_task": 2}
    for pair in pairs:
        if not (match := re.fullmatch(r"([a-z][\w-]*)=([^\r\n]+)", pair)):
            raise InputError(f"--slurm takes KEY=VALUE words, such as partition=gpu time=12:00:00 gpus=1, not {pair!r}.")
        key = match[1].replace("-", "_")
        if key in ("array", "signal", "output", "error", "nodes", "ntasks", "ntasks_per_node"):
            raise InputError(
                f"--slurm cannot set {key}: the study makes one task for each run. --jobs limits how many run at once."
            )
        options[_ALIASES.get(key, key)] = match[2]
    options["time"] = _minutes(options["time"])
    # Long enough to finish a rollout and save.
    options.setdefault("signal_delay_s", min(120, 20 * options["time"]))
    for key in {"cpus_per_task", "array_parallelism", "signal_delay_s"} & options.keys():
        if not str(options[key]).isdecimal():
            raise InputError(f"--slurm {key} must be a whole number, not {options[key]!r}.")
        options[key] = int(options[key])
    if "setup" in options:
        options["setup"] = [options["setup"]]
    others = {key: options.pop(key) for key in list(options) if key not in _SUBMITIT_KEYS}
    return {**options, "additional_parameters": {"requeue": True, **others}, "stderr_to_stdout": True}


def _minutes(text: str) -> int:
    """Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)) or not text.strip("0:-"):
        raise InputError(f"--slurm time must be minutes, H:M:S or D-H:M:S, and above zero, not {text!r}.")
    parts = [int(part) for part in match[2].split(":")]
    units = (60, 1, 1 / 60) if match[1] or len(parts) == 3 else (1, 1 / 60)
    return math.ceil(1440 * int(match[1] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False)))


def sbatch_options(options: dict[str, Any]) -> list[str]:
    """What ``sbatch`` is given for :func:`parse_options`' result, besides the array and the log files."""
    own: dict[str, Any] = {key: options[key] for key in _SBATCH_KEYS if key in options}
    own |= {"signal": f"{submitit.JobEnvironment.USR_SIG}@{options['signal_delay_s']}", **options["additional_parameters"]}
    return [
        f"--{key.replace('_', '-')}" + ("" if value is True else f"={shlex.quote(str(value))}") for key, value in own.items()
    ]


class Queued(NamedTuple):
    """:param reason: Why Slurm has not started it."""

    id: str
    reason: str

    @property
    def held(self) -> bool:
        return bool(re.search("held|hold", self.reason, re.IGNORECASE))

    def __str__(self) -> str:
        if self.held:
            return f"Slurm holds job {self.id} ({self.reason}), and will not start it until: scontrol release {self.id}"
        return f"queued as Slurm job {self.id}" + ("" if self.reason in ("", "None") else f" ({self.reason})")


def last_id(job: Job) -> str | None:
    """The Slurm id under which it was last submitted, on a machine that has Slurm."""
    return _id_file(job).read_text() if _id_file(job).exists() and shutil.which("squeue") else None


def queued(jobs: Sequence[Job]) -> dict[Path, Queued]:
    """The jobs that are pending or running, by their folders. ``sacct`` needs accounting, so ask ``squeue``."""
    ids = {job.folder: job_id for job in jobs if (job_id := last_id(job))}
    if not ids:
        return {}
    command = ["squeue", "--all", "--array", "--noheader", "--format=%i %r", f"--user={getpass.getuser()}"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"squeue cannot say which runs are queued: {done.stderr.strip()}")
    reasons = dict(line.strip().partition(" ")[::2] for line in done.stdout.splitlines())
    return {folder: Queued(job_id, reasons[job_id]) for folder, job_id in ids.items() if job_id in reasons}


def _id_file(job: Job) -> Path:
    return job.folder / ".slurm-job"


def submit(jobs: Sequence[Job], root: Path, options: dict[str, Any]) -> int:
    """Submit the jobs that are not finished, running or queued. Returns how many those are."""
    if shutil.which("sbatch") is None or shutil.which("srun") is None:
        raise InputError("--slurm needs Slurm's sbatch and srun. Run it on a cluster's login node, or use --jobs.")
    executor = submitit.SlurmExecutor(root / "slurm-logs", max_num_timeout=10_000)
    # From 22.05 until 23.11, srun does not inherit the job's --cpus-per-task.
    setup = [f"export SRUN_CPUS_PER_TASK={options['cpus_per_task']}", *options.get("setup", [])]
    executor.update_parameters(**options | {"setup": setup})
    root.mkdir(parents=True, exist_ok=True)
    with locked(root / ".submit.lock"):
        already = queued(jobs)
        todo = [job for job in jobs if job.folder not in already and job.status().state in ("waiting", "failed")]
        for start in range(0, len(todo), MAX_ARRAY):
            array = todo[start : start + MAX_ARRAY]
            try:
                handles = executor.submit_array([Task(job, root, [each.folder for each in jobs]) for job in array])
            except submitit.core.utils.FailedJobError as error:
                raise InputError(f"Slurm refused the jobs: {error}") from error
            for job, handle in zip(array, handles, strict=True):
                write_text(_id_file(job), handle.job_id)
    return len(todo)


@dataclass
class Task:
    """
    What Slurm runs for one job.

    :param study: The folders of all the study's runs. Whichever finishes last writes the report.
    """

    job: Job
    root: Path
    study: list[Path]

    def __call__(self) -> None:
        if "SLURM_CPUS_PER_TASK" in os.environ:
            os.environ.update(thread_variables(int(os.environ["SLURM_CPUS_PER_TASK"])))
        stop, warned = threading.Event(), threading.Event()

        def save_first(*_: object) -> None:
            warned.set()
            stop.set()

        # submitit would requeue the moment that Slurm warns of the time limit. Hold that back until the run has saved.
        warning = submitit.JobEnvironment._usr_sig()
        requeue: Any = signal.signal(warning, save_first)
        outcome = work(self.job, stop)
        if outcome == Outcome.STOPPED and warned.is_set():
            requeue(warning, None)
        elif outcome == Outcome.STOPPED:
            _requeue_if_preempted(os.environ["SLURM_JOB_ID"])
        if outcome not in (Outcome.FINISHED, Outcome.TAKEN):
            raise SystemExit(outcome)
        if all(is_finished(read_record(folder / STUDY_RECORD), self.job.stop_at) for folder in self.study):
            from sb3_attention.study.results import write_results

            write_results(self.root)

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """submitit requeues only what has this method. The state is in the run's folder."""
        return submitit.helpers.DelayedSubmission(self)


def _requeue_if_preempted(job_id: str) -> None:
    """Up to 23.11, Slurm takes a job that exits within its grace time for ended. One that was cancelled has no such time."""
    shown = subprocess.run(["scontrol", "show", "job", job_id], capture_output=True, text=True).stdout
    # An array's own id shows all of its tasks.
    own = next((block for block in shown.split("\n\n") if block.strip().startswith(f"JobId={job_id} ")), "")
    if "JobState=RUNNING" in own and re.search(r"\bPreemptTime=(?!None)", own):
        subprocess.run(["scontrol", "requeue", submitit.JobEnvironment().job_id])
