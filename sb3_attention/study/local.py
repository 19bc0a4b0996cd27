"""Running jobs side by side on this machine."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import torch as th
from filelock import Timeout

from sb3_attention.errors import InputError
from sb3_attention.study.job import Job
from sb3_attention.study.worker import DISK_FULL, Outcome, thread_variables


class Pool:
    """
    :param slots: How many jobs train at a time.
    :param say: Gets a line as each job starts and ends.
    :ivar running: The job and the process in each busy slot.
    :ivar errors: Why each failed job failed. A full disk may keep that out of the job's folder.
    :ivar signals: Those that this command has had. The first asks the workers to save, and the second kills them.
    """

    def __init__(self, jobs: Sequence[Job], slots: int, say: Callable[[str], None]) -> None:
        self.waiting, self.slots, self.say = deque(jobs), min(slots, len(jobs)), say
        self.running: dict[int, tuple[Job, subprocess.Popen]] = {}
        self.errors: list[str] = []
        self.signals: list[int] = []

    def run(self, on_tick: Callable[[dict[int, Job]], None]) -> None:
        """
        :param on_tick: Gets the job in each busy slot, several times a second.
        :raises InputError: If any run failed, once the others have ended.
        """
        told = False
        with self._handling_signals():
            try:
                while self.running or (self.waiting and not self.signals):
                    self._fill()
                    time.sleep(0.2)
                    for slot in [slot for slot, (_, process) in self.running.items() if process.poll() is not None]:
                        self._ended(*self.running.pop(slot))
                    on_tick({slot: job for slot, (job, _) in self.running.items()})
                    if self.signals and not told:
                        told = True
                        self.say("Saving at the next rollout. Interrupt again to stop without saving.")
            finally:
                for _, process in self.running.values():
                    _close(process)
        if self.errors:
            raise InputError("\n".join([f"{len(self.errors)} run(s) failed. The same command retries them.", *self.errors]))

    def _fill(self) -> None:
        for slot in range(self.slots):
            while slot not in self.running and self.waiting and not self.signals:
                job = self.waiting.popleft()
                state = job.status().state
                if state in ("running", "finished"):
                    self.say(f"Skipped {job}: another command {'is training' if state == 'running' else 'has trained'} it.")
                    continue
                # A session of its own, so that Ctrl-C reaches this command alone.
                command = [sys.executable, "-u", "-m", "sb3_attention.study.worker"]
                env = worker_env(slot, self.slots, job.device)
                process = subprocess.Popen(command, stdin=subprocess.PIPE, env=env, start_new_session=True)
                self.running[slot] = job, process
                assert process.stdin is not None
                pickle.dump(job, process.stdin)
                process.stdin.flush()
                self.say(f"{'Resumed' if job.checkpoint.exists() else 'Started'} {job}.")

    def _ended(self, job: Job, process: subprocess.Popen) -> None:
        _close(process)
        code = process.returncode
        if code == Outcome.FINISHED and job.is_finished():
            self.say(f"Finished {job}.")
        elif code == Outcome.TAKEN:
            self.say(f"Skipped {job}: another command is training it.")
        elif code == Outcome.STOPPED or (code < 0 and self.signals):
            self.say(f"Stopped {job}, saved at step {job.status().steps:,}.")
        else:
            if code == Outcome.FAILED:
                error = job.record().get("error", "")
            else:
                died = f"Killed by signal {-code}; memory may have run out." if code < 0 else f"Ended with exit status {code}."
                error = DISK_FULL if code == Outcome.DISK_FULL else died
                with contextlib.suppress(OSError, Timeout), job.lock(timeout=1):
                    if not job.is_finished():
                        job.update_record(state="failed", error=error)
            self.errors.append(f"{job}: {error}\n  See {job.log}")
            self.say(f"Failed {job}: {error}")

    @contextlib.contextmanager
    def _handling_signals(self) -> Iterator[None]:
        def forward(number: int, _frame: object) -> None:
            self.signals.append(number)
            for _, process in self.running.values():
                process.send_signal(signal.SIGTERM if len(self.signals) == 1 else signal.SIGKILL)

        # A signal that is ignored, as under nohup, stays so.
        numbers = [
            signal.SIGINT,
            signal.SIGTERM,
            *([] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]),
        ]
        before = {number: signal.signal(number, forward) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def worker_env(slot: int, slots: int, device: str = "auto") -> dict[str, str]:
    """The environment of a worker: its share of the threads, and one GPU unless ``device`` says which."""
    env = {**os.environ, **thread_variables(max(th.get_num_threads() // slots, 1))}
    if (count := th.cuda.device_count()) and ":" not in device:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
        env["CUDA_VISIBLE_DEVICES"] = visible[slot % count]
    return env


def _close(process: subprocess.Popen) -> None:
    """End a worker and whatever it started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert process.stdin is not None
    with contextlib.suppress(BrokenPipeError):
        process.stdin.close()
