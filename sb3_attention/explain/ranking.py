"""Which inputs does an agent need, over whole episodes?"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch as th
from gymnasium import spaces

from sb3_attention.errors import InputError
from sb3_attention.explain import targets
from sb3_attention.explain.environment import id_of
from sb3_attention.explain.evidence import EpisodeResult, mean_size, return_change
from sb3_attention.explain.inputs import Batch, Input, inputs_of
from sb3_attention.explain.play import Player, playing
from sb3_attention.explain.probe import PolicyInput, Probe, likely_keys
from sb3_attention.explain.trials import ENDLESS, BeforeStep, ObservationPool, SeededEpisodes
from sb3_attention.explain.verdict import return_digits
from sb3_attention.paper import PaperFigure
from sb3_attention.pictures.importance import importance_bars
from sb3_attention.policies.resolve import policy_name
from sb3_attention.policies.spaces import by_key, observation_of
from sb3_attention.progress import progress_lines

PROGRESS = "{:,} of {:,} episodes"
# What is kept of the episodes that lend their inputs: moments of each, and bytes of all.
_MOMENTS, _BYTES = 200, 128_000_000


@dataclass(frozen=True, repr=False)
class ImportanceResult:
    """
    What :func:`importance` returns. Print it for the table of ``sb3-attention importance``.

    :param title: The agent and its environment.
    :param rows: Those of :meth:`to_frame`.
    :param returns: Of the intact episodes, with NaN for one that was cut.
    :param paired: Whether the environment repeats an episode from its seed.
    """

    title: str
    rows: list[dict[str, Any]]
    returns: list[float]
    paired: bool

    def to_frame(self) -> pd.DataFrame:
        """
        A row for each input, with the one that moves the decisions most first.

        The columns are ``name``, ``decision_change`` and ``return_change``, with their 95% intervals in ``decision_low``,
        ``decision_high``, ``return_low`` and ``return_high``. A change of return is NaN if an episode was cut.
        """
        return pd.DataFrame(self.rows)

    def figure(self, top: int = 20) -> PaperFigure:
        """
        Both changes as bars, in a matplotlib figure.

        :param top: How many of the most important inputs to show.
        """
        return importance_bars(self.rows, self.title, len(self.returns), top)

    def __repr__(self) -> str:
        digits, table = return_digits(np.nan_to_num(self.returns).tolist()), [("input", "decision change", "return change")]
        for row in self.rows:
            moved = "{decision_change:.3f} [{decision_low:.3f}, {decision_high:.3f}]".format(**row)
            lost = "{return_change:+.{0}f} [{return_low:+.{0}f}, {return_high:+.{0}f}]".format(digits, **row)
            table.append((row["name"], moved, "unknown" if math.isnan(row["return_change"]) else lost))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        mean = np.mean(self.returns)
        scored = "" if math.isnan(mean) else f", which return {mean:.{digits}f} on average"
        lines = [
            f"{self.title}, from {len(self.returns):,} episodes{scored}.",
            "Each input in turn is taken from other moments. Brackets hold 95% intervals.\n",
            *("   ".join(map(str.ljust, cells, widths)).rstrip() for cells in table),
        ]
        if any(math.isnan(row["return_change"]) for row in self.rows):
            lines.append("\nA change of return is unknown where an episode was cut short. See --max-steps (or max_steps=).")
        elif not self.paired:
            lines.append("\nThe environment does not repeat an episode from its seed, so the returns' intervals are wider.")
        return "\n".join(lines)


def importance(
    model: Any,
    env: Any,
    episodes: int = 20,
    max_steps: int | None = None,
    *,
    key: str | None = None,
    state_names: Sequence[str] | None = None,
    deterministic: bool = True,
    use_masking: bool = True,
    seed: int = 0,
    on_progress: Callable[[int, int], None] | None = None,
) -> ImportanceResult:
    """
    Rank an agent's inputs by what changes when each is taken, at every step, from another moment of the agent's own play.

    An input is a vector's entry, a table's column, a Dict's key or a stacked frame. There may be 512.
    The model and any normalisation statistics stay as they were.

    :param model: An SB3 model or its policy, with or without attention.
    :param env: A Gymnasium environment or a ``VecEnv``, wrapped as in training. Several at once are quicker.
    :param episodes: How many to play for each input, from 2 to 1,000.
    :param max_steps: The step at which to cut an episode, which leaves the change of return unknown.
    :param key: Rank the entries, columns or frames of this key of a Dict observation, in place of the keys.
    :param state_names: A name for each input. See :func:`check` for the other arguments.
    """
    check_sizes(episodes, max_steps)
    on_progress = on_progress or progress_lines("Ranking", PROGRESS)
    with playing(model, env, deterministic, use_masking) as player:
        player.reset(seed)
        names, inputs = zip(*inputs_of(player, key, state_names), strict=True)
        plays = _Plays(player, inputs, episodes, max_steps, seed, on_progress)
        paired = plays.episodes.are_paired()
        plays.gather_moments()
        intact, moved = plays.intact()
        # Against cut episodes, no return can be compared.
        changed = [[] if any(each.is_cut for each in intact) else plays.swapped(each) for each in inputs]
        again = plays.episodes.replay(intact) if any(changed) else intact
        title = f"{policy_name(player.policy)} on {id_of(player.env)}" + (f", key {key!r}" if key else "")
    rows = []
    for name, own_moves, own_episodes in zip(names, moved, changed, strict=True):
        row: dict[str, Any] = {"name": name}
        intervals = {
            "decision": mean_size(own_moves, moved.max()),
            "return": return_change(intact, again, own_episodes, paired),
        }
        for what, found in intervals.items():
            row |= {f"{what}_change": found["mean"], f"{what}_low": found["low"], f"{what}_high": found["high"]}
        if not isinstance(player.env.action_space, spaces.Box):
            row["decision_high"] = min(row["decision_high"], 1.0)
        rows.append(row)
    rows.sort(key=lambda row: (-row["decision_change"], row["return_change"]))
    return ImportanceResult(title, rows, [math.nan if each.is_cut else each.total for each in intact], paired)


def check_sizes(episodes: int, max_steps: int | None) -> None:
    if not (2 <= episodes <= 1000 and (max_steps is None or max_steps >= 1)):
        raise InputError("episodes must be from 2 to 1,000, and max_steps at least 1.")


class _Plays:
    """
    The episodes of ``importance``. Each takes its other moments from one further episode, which lends to no other.

    If all drew on one pool, they would share its luck, and their intervals would be too narrow.
    """

    def __init__(
        self,
        player: Player,
        inputs: Sequence[Input],
        count: int,
        max_steps: int | None,
        seed: int,
        on_progress: Callable[[int, int], None],
    ) -> None:
        self.player, self.inputs, self.count, self.seed = player, inputs, count, seed
        self.generator, self.moments, self.played = np.random.default_rng(seed), list[Batch](), list[list[EpisodeResult]]()
        self.episodes = SeededEpisodes(
            player, seed, max_steps, lambda: on_progress(sum(map(len, self.played)), count * (2 + len(inputs)))
        )

    def gather_moments(self) -> None:
        pools = [ObservationPool(self.seed + each, _MOMENTS, _BYTES // self.count) for each in range(self.count)]

        def keep(running: dict[int, int]) -> None:
            for index, episode in running.items():
                pools[episode].add(self.player.obs, index)

        self._play_intact(keep, skip=self.count)
        self.moments = [pool.everything() for pool in pools]

    def intact(self) -> tuple[list[EpisodeResult], np.ndarray]:
        """Also [inputs, episodes]: how far each swap would move the decisions, on average over an episode's steps."""
        moved, state = np.zeros((len(self.inputs), self.count)), None

        def compare(running: dict[int, int]) -> None:
            nonlocal state
            given = self._side_by_side(running)._replace(state=state)
            moved[:, list(running.values())] += self._moves(given)[:, list(running)]
            if self.player.state is not None:
                # Each copy remembers what it was shown, so an input that is needed only later counts too.
                state = self.player.policy.predict(given.obs, state, given.episode_start, deterministic=True)[1]

        results = self._play_intact(compare)
        return results, moved / [each.steps for each in results]

    def swapped(self, swapped: Input) -> list[EpisodeResult]:
        def show(running: dict[int, int]) -> None:
            self.player.obs = observation_of(self._with(swapped, running))

        self.played.append([])
        return self.episodes.extend(self.played[-1], self.count, show)

    def _play_intact(self, before_step: BeforeStep, skip: int = 0) -> list[EpisodeResult]:
        self.played.append([])
        results = self.episodes.extend(self.played[-1], self.count, before_step, skip)
        if self.episodes.max_steps is None and any(each.is_cut for each in results):
            raise InputError(
                f"An episode did not end in {ENDLESS:,} steps. Give the environment a time limit, "
                "or give --max-steps (or max_steps=) to rank by the decisions alone."
            )
        return results

    def _with(self, swapped: Input, running: dict[int, int]) -> Batch:
        """A copy of the observations, since a frame stack builds its next ones from them."""
        obs = {key: np.array(part, order="C") for key, part in by_key(self.player.obs).items()}
        for index, episode in running.items():
            swapped.swap(obs, index, self.moments[episode], self.generator)
        return obs

    def _side_by_side(self, running: dict[int, int]) -> PolicyInput:
        """One batch: every environment as it is, and then again for each input, with that one swapped."""
        copies = [by_key(self.player.obs), *(self._with(each, running) for each in self.inputs)]
        obs, masks = {key: np.concatenate([each[key] for each in copies]) for key in copies[0]}, self.player.action_masks()
        starts = np.tile(self.player.starts, len(copies))
        return PolicyInput(observation_of(obs), None, starts, None if masks is None else np.concatenate([masks] * len(copies)))

    def _moves(self, given: PolicyInput) -> np.ndarray:
        """[inputs, environments]"""
        probe = Probe(self.player.model, given, key=likely_keys(self.player.policy)[0])
        own, *others = targets.decision(probe, self.player.deterministic).split(self.player.env.num_envs)
        return th.stack([targets.distance(probe, own, each) for each in others]).cpu().numpy()
