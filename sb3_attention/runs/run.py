"""One training run: what it was, and how each episode scored."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sb3_attention.runs.sources import EVALUATIONS, MONITOR


@dataclass(eq=False)
class Run:
    """
    :param steps: The agent's steps up to the end of each episode, over all environments.
    :param scores: Each episode's raw score. From any source but monitor files, these are the means that it logged.
    :param length: The steps trained. The episodes' own sum leaves out unfinished games and counts no-op starts.
    :param settings: Whatever, besides the algorithm and the policy, makes it another method than its neighbour.
    :param started: When it began, in seconds since 1970.
    :param evaluation: What ``sb3-attention evaluate`` stored.
    :param eval_curve: The zoo's evaluations during training, as pairs of step and mean score.
    :param first_end: The seconds from ``started`` to the end of the first episode. With ``started``, it names the run.
    :param aliases: Other paths by which ``-i`` may have named it: first where the zoo wrote it, then where its copies lie.
    :param parent: For a run continued with ``-i``: the ``model``'s path, and if known its ``steps``, its run's
        ``id`` and when that ``started``.
    :param parts: For a run joined to its parents: the runs as they were logged.
    :param own_name: For a user's network, its class's name. ``policy`` has the module too, which tells namesakes apart.
    :param source: The kind of file that ``steps`` and ``scores`` come from.
    :param id: What our ``train`` recorded. Other runs have none.
    :param lost_replay_buffer: Whether a study resumed it with an empty one.
    :param times: When each score was logged, in seconds since 1970. Empty for a zoo run's episodes, and from an archive.
    :param opening: For a run without records: the steps of SB3's first two logged means, which show where it began.
    :param labelled: Whether it lies under a ``LABEL=PATH``.
    :param archived: Whether it was read from an archive.
    """

    label: str
    env: str
    algo: str
    policy: str
    seed: int | None
    path: str
    steps: np.ndarray
    scores: np.ndarray
    length: int
    settings: dict[str, Any] = field(default_factory=dict)
    started: float = 0.0
    evaluation: dict[str, Any] = field(default_factory=dict)
    eval_curve: list[list[float]] = field(default_factory=list)
    first_end: float | None = None
    aliases: list[str] = field(default_factory=list)
    parent: dict[str, Any] = field(default_factory=dict)
    parts: tuple["Run", ...] = ()
    own_name: str = ""
    source: str = MONITOR
    id: str = ""
    lost_replay_buffer: bool = False
    times: np.ndarray = field(default_factory=lambda: np.empty(0))
    opening: list[int] = field(default_factory=list)
    labelled: bool = False
    archived: bool = False

    def __post_init__(self) -> None:
        if not self.has_episodes:
            self.opening = self.steps[:2].tolist()

    @property
    def method(self) -> tuple:
        return self.label, self.env, self.algo, self.policy, self.settings

    @property
    def evaluations(self) -> list[list[float]]:
        return np.column_stack([self.steps, self.scores]).tolist() if self.source == EVALUATIONS else self.eval_curve

    def counted_from(self, step: int) -> "Run":
        """A part of a training as if it had begun at step 0, as a monitor counts anyway."""
        shift = 0 if self.has_episodes else step
        curve = [[x - step, y] for x, y in self.eval_curve if x > step]
        return dataclasses.replace(self, steps=self.steps - shift, length=self.length - shift, eval_curve=curve)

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
