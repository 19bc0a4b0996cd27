"""Showing a local study's progress: bars on a terminal, and a line now and then in a log."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from sb3_attention.cli.common import console
from sb3_attention.progress import progress_lines
from sb3_attention.study.job import Job


def time_left(steps: int, speed: float) -> str:
    return f"{timedelta(seconds=round(max(steps, 0) / speed))} left" if speed else ""


def in_words(seconds: float) -> str:
    """In the largest unit of which it has two."""
    units = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
    unit = next((name for name, size in units.items() if seconds >= 2 * size), "seconds")
    return f"{seconds / units[unit]:,.0f} {unit}"


class StudyProgress(Progress):
    def __init__(self, jobs: Sequence[Job]) -> None:
        out = console()
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        super().__init__(*columns, TextColumn("{task.fields[left]}"), console=out, transient=True, disable=not out.is_terminal)
        self.totals = {job.folder: job.end for job in jobs}
        self.steps = {job.folder: job.status().steps for job in jobs}
        self.whole = self.add_task("All runs", total=sum(self.totals.values()), left="")
        self.bars: dict[Path, TaskID] = {}
        # A slot keeps its last speed while its next run starts up.
        self.speeds: dict[int, float] = {}
        self.log_line = progress_lines("Training", "{:,} of {:,} steps")

    def say(self, line: str) -> None:
        self.console.print(line, soft_wrap=True)

    def show(self, running: dict[int, Job]) -> None:
        """:param running: The job in each busy slot."""
        for folder in self.bars.keys() - {job.folder for job in running.values()}:
            self.remove_task(self.bars.pop(folder))
            self.steps[folder] = self.totals[folder]
        for slot, job in running.items():
            steps, speed = job.progress()
            self.steps[job.folder], self.speeds[slot] = steps, speed or self.speeds.get(slot, 0)
            if job.folder not in self.bars:
                self.bars[job.folder] = self.add_task(str(job), total=job.end, left="")
            self.update(self.bars[job.folder], completed=steps, left=time_left(job.end - steps, speed))
        done, total = sum(self.steps.values()), sum(self.totals.values())
        left = time_left(total - done, sum(self.speeds[slot] for slot in running))
        self.update(self.whole, completed=done, left=left)
        if self.disable:
            self.log_line(done, total, left)
