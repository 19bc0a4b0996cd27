"""The process that trains one job. ``python -m`` reads the job from standard input, and lives while that stays open."""

import contextlib
import enum
import errno
import os
import pickle
import signal
import sys
import threading
import traceback

from filelock import Timeout

from sb3_attention.study.job import Job

DISK_FULL = "The disk is full. The last checkpoint is whole: make room and run the command again."


class Outcome(enum.IntEnum):
    """A worker's exit status."""

    FINISHED = 0
    FAILED = 70
    DISK_FULL = 74
    STOPPED = 75
    TAKEN = 76


def thread_variables(count: int) -> dict[str, str]:
    """Each of these outranks the first where it is set, so all must be."""
    return dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(count))


def work(job: Job, stop: threading.Event) -> Outcome:
    """Train a job unless another process is at it. From here on, this process prints to the job's log."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    job.folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            # Looking at a run's status holds its lock for an instant.
            stack.enter_context(job.lock(timeout=1))
        except Timeout:
            return Outcome.TAKEN
        if job.is_finished():
            return Outcome.FINISHED
        try:
            return _train(job, stop)
        except Exception as error:
            if stop.is_set() and isinstance(error, EOFError | ConnectionError):
                # Slurm signals the environments' processes too.
                return Outcome.STOPPED
            full = _is_disk_full(error)
            with contextlib.suppress(OSError):
                job.update_record(state="failed", error=DISK_FULL if full else f"{type(error).__name__}: {error}"[:2000])
            with contextlib.suppress(OSError):
                traceback.print_exc()
            return Outcome.DISK_FULL if full else Outcome.FAILED


def _train(job: Job, stop: threading.Event) -> Outcome:
    with job.log.open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(log.fileno(), stream.fileno())
    # Another command may have begun the run since this one was planned.
    if job.checkpoint.exists():
        job.check_unchanged()
    from sb3_attention.study.training import Stopped, train

    try:
        train(job, stop)
    except Stopped:
        print("Stopped on request.")
        return Outcome.STOPPED
    return Outcome.FINISHED


def _is_disk_full(error: BaseException | None) -> bool:
    """torch and zipfile raise errors of their own while handling the system's."""
    if error is None:
        return False
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or _is_disk_full(error.__context__)


def _die_with_the_command() -> None:
    os.read(0, 1)
    # The whole group, for the sake of environments in processes of their own.
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    given = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_die_with_the_command, daemon=True).start()
    sys.exit(work(given, threading.Event()))
