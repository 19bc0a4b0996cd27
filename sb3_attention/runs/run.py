"""One training run: what it was, and how each episode scored."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

UNKNOWN = "unknown"
# The kinds of file that a run's scores can come from, best first, and what a report calls each.
MONITOR, TENSORBOARD, PROGRESS, EVALUATIONS = "monitor", "tensorboard", "progress", "evaluations"
SOURCES = {MONITOR: "monitor files", TENSORBOARD: "TensorBoard", PROGRESS: "progress.csv", EVALUATIONS: "evaluations"}
# What SB3 calls the return, the success and the length: in a monitor file, in training's log, and in EvalCallback's.
RETURN = ("r", "rollout/ep_rew_mean", "eval/mean_reward")
SUCCESS = ("is_success", "rollout/success_rate", "eval/success_rate")
LENGTH = ("l", "rollout/ep_len_mean", "eval/mean_ep_length")
TRAINING_TAG, EVALUATION_TAG = RETURN[1:]


class Series(NamedTuple):
    """A monitor's column or a logged scalar, at the steps where it has a value."""

    steps: np.ndarray
    values: np.ndarray
    source: str
    archived: bool = False

    def where(self, chosen: np.ndarray) -> "Series":
        return self if chosen.all() else self._replace(steps=self.steps[chosen], values=self.values[chosen])

    def finite(self) -> "Series":
        return self.where(np.isfinite(self.values))

    def until(self, step: float) -> "Series":
        return self.where(self.steps <= step)

    def pairs(self) -> list[list[float]]:
        return np.column_stack([self.steps, self.values]).tolist()


@dataclass(eq=False)
class Run:
    """
    :param steps: The agent's steps up to the end of each episode, over all environments.
    :param scores: Each episode's raw score. From any source but monitor files, these are the means that it logged.
        They are NaN in a log that has only other scalars.
    :param length: The steps trained. The episodes' own sum leaves out unfinished games and counts no-op starts.
    :param source: The kind of file that ``steps`` and ``scores`` come from.
    :param own_name: For a user's network, its class's name. ``policy`` has the module too, which tells namesakes apart.
    :param settings: Whatever, besides the algorithm and the policy, makes it another method than its neighbour.
    :param metrics: Whatever else it logged, by name. These never decide which logs are one run.
    :param evaluation: What ``sb3-attention evaluate`` stored.
    :param eval_curve: The evaluations during training, as pairs of step and mean score.
    :param lost_replay_buffer: Whether a study resumed it with an empty one.
    :param id: What our ``train`` recorded. Other runs have none.
    :param parent: For a run continued with ``-i``: the ``model``'s path, and if known its ``steps``, its run's
        ``id`` and when that ``started``.
    :param aliases: Other paths by which ``-i`` may have named it: first where the zoo wrote it, then where its copies lie.
    :param started: When it began, in seconds since 1970.
    :param first_end: The seconds from ``started`` to the end of the first episode.
    :param times: When each score was logged, in seconds since 1970. Empty for a zoo run's episodes, and from an archive.
    :param first_steps: The steps of SB3's first two logged means, which show where the model began. A monitor counts from 0.
    :param event_folder: For a zoo run with ``-tb``: how its event files' folder ends, as far as its records say.
    :param parts: For a run that was joined from several: those, as they were logged.
    :param labelled: Whether it lies under a ``LABEL=PATH``.
    :param archived: Whether it was read from an archive.
    :param in_eval_folder: Whether its path says that it holds evaluations.
    """

    path: str
    steps: np.ndarray
    scores: np.ndarray
    length: int
    source: str = MONITOR
    label: str = ""
    env: str = UNKNOWN
    algo: str = UNKNOWN
    policy: str = UNKNOWN
    own_name: str = ""
    seed: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Series] = field(default_factory=dict)
    evaluation: dict[str, Any] = field(default_factory=dict)
    eval_curve: list[list[float]] = field(default_factory=list)
    lost_replay_buffer: bool = False
    id: str = ""
    parent: dict[str, Any] = field(default_factory=dict)
    aliases: list[str] = field(default_factory=list)
    started: float = 0.0
    first_end: float | None = None
    times: np.ndarray = field(default_factory=lambda: np.empty(0))
    first_steps: list[int] = field(default_factory=list)
    event_folder: str = ""
    parts: tuple["Run", ...] = ()
    labelled: bool = False
    archived: bool = False
    in_eval_folder: bool = False

    @property
    def method(self) -> tuple:
        """What the seeds of one method share."""
        return self.label, self.env, self.algo, self.policy, self.settings

    @property
    def returns(self) -> Series:
        return Series(self.steps, self.scores, self.source).finite()

    @property
    def evaluations(self) -> list[list[float]]:
        """``eval_curve``, or its scores if those are evaluations."""
        return self.returns.pairs() if self.source == EVALUATIONS else self.eval_curve

    @property
    def has_episodes(self) -> bool:
        return self.source == MONITOR

    @property
    def name(self) -> str:
        """What to call its network."""
        return self.own_name or self.policy

    @property
    def lacks_history(self) -> bool:
        """Whether it began from a trained model, whose episodes are not among its own."""
        return bool(self.settings.get("pretrained"))
