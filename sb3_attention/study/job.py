"""One run of a study, and what its folder says about it. Does not import torch."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from filelock import Timeout

from sb3_attention.errors import InputError
from sb3_attention.files import write_text
from sb3_attention.runs.atari import game_of
from sb3_attention.runs.folder import STUDY_RECORD, read_record
from sb3_attention.study.locks import locked
from sb3_attention.study.settings import refuse_changes

FORMAT = 1


class Status(NamedTuple):
    """:param state: ``"waiting"``, ``"running"``, ``"finished"`` or ``"failed"``."""

    state: str
    steps: int
    detail: str = ""


@dataclass(frozen=True)
class Job:
    """
    Slurm keeps a queued job as a pickle, so a field's default is what held before that field was added.

    :param argv: The zoo's flags.
    :param hyperparams: As ``-params``.
    :param policy_kwargs: Added to those of the hyperparameters.
    :param settings: All that decides what is trained, after the zoo has resolved it.
    :param disk: The bytes that the finished run takes, roughly.
    :param checkpoint_every: In seconds.
    :param device: The zoo's ``--device``.
    :param stop_at: Training ends with the rollout that reaches this step. Schedules still span the total.
    :param conf_version: Of the project's own hyperparameter files.
    :param rules_version: Of the rules by which its method's networks are built.
    :param eval_episodes: How many each evaluation during training has, if there are any.
    """

    label: str
    env: str
    seed: int
    folder: Path
    argv: list[str]
    hyperparams: dict[str, Any]
    policy_kwargs: dict[str, Any] | str
    settings: dict[str, Any] = field(default_factory=dict)
    disk: int = 0
    checkpoint_every: float = 300
    device: str = "auto"
    stop_at: int | None = None
    conf_version: int = 1
    rules_version: int = 1
    eval_episodes: int | None = None

    def __str__(self) -> str:
        return f"{self.label} on {self.env}, seed {self.seed}"

    @property
    def total(self) -> int:
        return self.settings["n_timesteps"]

    @property
    def end(self) -> int:
        """The step up to which this study trains it."""
        return min(self.total, self.stop_at or self.total)

    @property
    def kind(self) -> str:
        """Jobs of one kind have the same model and about the same speed. Atari games all look alike to a policy."""
        return repr([self.label, game_of(self.env) is not None or self.env, self.settings])

    @property
    def log(self) -> Path:
        return self.folder / "train.log"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.zip"

    @property
    def final_model(self) -> Path:
        return self.folder / f"{self.env.replace('/', '-')}.zip"

    @property
    def vecnormalize(self) -> Path:
        return self.folder / self.final_model.stem / "vecnormalize.pkl"

    def lock(self, timeout: float) -> contextlib.AbstractContextManager[None]:
        """Held by the process that trains the run. The system releases it however that process ends."""
        return locked(self.folder / ".lock", timeout)

    def is_running(self) -> bool:
        if not self.log.exists():
            return False
        try:
            with self.lock(timeout=0):
                return False
        except Timeout:
            return True

    def record(self) -> dict[str, Any]:
        record = read_record(self.folder / STUDY_RECORD)
        if record.get("format", FORMAT) > FORMAT:
            raise InputError(f"A newer sb3-attention wrote {self.folder}. Upgrade to go on with it.")
        return record

    @property
    def stopped_at(self) -> int | None:
        """The step of the final model in its folder, if ``stop_at`` ended it."""
        return self.record().get("stopped_at")

    def is_finished(self) -> bool:
        return is_finished(self.record(), self.stop_at)

    def update_record(self, **entries: Any) -> None:
        """Call it with the lock held."""
        record = {"format": FORMAT, "label": self.label, **self.record(), **entries}
        write_text(self.folder / STUDY_RECORD, yaml.safe_dump(record, sort_keys=False, allow_unicode=True))

    def write_progress(self, steps: int, steps_per_second: float) -> None:
        write_text(self.folder / ".progress", json.dumps([steps, steps_per_second]))

    def progress(self) -> tuple[int, float]:
        """The steps done and the steps per second."""
        with contextlib.suppress(OSError, ValueError):
            steps, speed = json.loads((self.folder / ".progress").read_bytes())
            return steps, speed
        return 0, 0.0

    def status(self) -> Status:
        running, record = self.is_running(), self.record()
        lost = "lost its replay buffer on resuming" if record.get("lost_replay_buffer") else ""
        stopped = f"stop_at ended it at step {record['stopped_at']:,}" if record.get("stopped_at") else ""
        if is_finished(record, self.stop_at):
            return Status("finished", self.end, lost or stopped)
        if running:
            return Status("running", min(self.progress()[0], self.end), lost)
        saved = min(record.get("saved_steps", 0), self.end)
        if record.get("state") == "failed":
            return Status("failed", saved, record.get("error", ""))
        return Status("waiting", saved, lost or stopped or ("interrupted" if record else ""))

    def has_begun(self) -> bool:
        """Whether its folder holds training that would be kept."""
        return has_ended(self.record()) or self.checkpoint.exists() or self.is_running()

    def check_unchanged(self) -> None:
        """Refuse other settings than those of the training that the folder holds."""
        record = self.record()
        if not record and any(self.folder.glob("*/args.yml")):
            raise InputError(f"{self.folder} holds a run that no study made. Use another -f.")
        if self.has_begun():
            refuse_changes(self.folder, record.get("settings", self.settings), self.settings)


def is_finished(record: dict[str, Any], stop_at: int | None) -> bool:
    """A run that an earlier ``stop_at`` ended is finished only until that is raised or removed."""
    if stopped_at := record.get("stopped_at"):
        return stop_at is not None and stop_at <= stopped_at
    return has_ended(record)


def has_ended(record: dict[str, Any]) -> bool:
    """Whether the run has a final model. A failed try at taking it further leaves that."""
    return record.get("state") == "finished" or bool(record.get("stopped_at"))
