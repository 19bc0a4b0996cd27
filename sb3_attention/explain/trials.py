"""Episodes from the same seeds: intact, blind, and with each knock-out."""

import contextlib
import itertools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_attention.errors import InputError
from sb3_attention.explain.blindness import OtherMoments
from sb3_attention.explain.evidence import BLIND, INTACT, Outcome, looks_between, weigh
from sb3_attention.explain.knock_outs import knocked_out
from sb3_attention.explain.play import Player

FIRST_EPISODES, MOST_EPISODES = 10, 1000
#: The default budget of one test, in steps. With a large observation, such as an image, a step costs far more.
MOST_STEPS, MOST_LARGE_STEPS, LARGE = 200_000, 50_000, 10_000
#: An episode of this many steps is taken never to end. Atari's own limit is 27,000.
ENDLESS = 100_000
_REPLAY, _REPLAY_STEPS = "replay", 500


class Trials:
    """Plays what ``weigh`` asks for. See ``check`` for the arguments."""

    def __init__(
        self,
        player: Player,
        knock_outs: Sequence[str],
        episodes: int | None,
        max_episodes: int | None,
        max_steps: int | None,
        seed: int,
        on_progress: Callable[[int, int], None],
    ) -> None:
        self.player, self.knock_outs, self.max_steps, self.seed = player, knock_outs, max_steps, seed
        self.on_progress, self.other_moments = on_progress, OtherMoments(seed)
        self.most, self.has_default_budget = max_episodes or episodes or MOST_EPISODES, not (max_episodes or episodes)
        self.first = episodes or min(FIRST_EPISODES, self.most)
        self.played: dict[str, list[Outcome]] = {name: [] for name in (INTACT, BLIND, *knock_outs)}
        self.unanswered = {BLIND, *knock_outs}

    def run(self) -> dict[str, Any]:
        """The figures of ``check`` that concern the return."""
        paired = self.player.repeats(self.seed)
        opening = self.play(INTACT, self.first)
        if self.has_default_budget:
            steps = MOST_LARGE_STEPS if spaces.flatdim(self.player.env.observation_space) > LARGE else MOST_STEPS
            rounds = round(steps / statistics.mean(each.steps for each in opening) / self.first)
            self.most = min(self.most, self.first * max(rounds, 1))
        looks = looks_between(self.first, self.most)
        found = weigh(self.play, self.knock_outs, looks, paired, self.unanswered.remove, self.replay)
        self.show_progress()
        returns = [each.total for each in self.played[INTACT]]
        limits = {"max_episodes": self.most, "max_steps": self.max_steps or ENDLESS, "paired": paired}
        return {"episodes": len(returns), **limits, "returns": returns, "blind": found.pop(BLIND), "knock_outs": found}

    def play(self, name: str, count: int) -> list[Outcome]:
        """The episodes from the seeds ``seed``, ``seed + 1`` and so on. None is played twice."""
        played = self.played[name]
        with knocked_out(self.player.model, name) if name in self.knock_outs else contextlib.nullcontext():
            # After one endless episode there can be no answer, and more would cost as much again.
            while len(played) < count and not (self.max_steps is None and any(each.is_cut for each in played)):
                played += self._side_by_side(name, self.seed + len(played), count - len(played))
                self.show_progress()
        return played[:count]

    def replay(self, count: int) -> list[Outcome]:
        """The first intact episodes, played again now. If enough of them repeat exactly, the rest are taken to."""
        before, again = self.played[INTACT][:count], list[Outcome]()
        while len(again) < count and not any(each.is_cut for each in again):
            again += self._side_by_side(_REPLAY, self.seed + len(again), count - len(again))
            if again == before[: len(again)] and sum(each.steps for each in again) >= _REPLAY_STEPS:
                return before
        return again

    def show_progress(self) -> None:
        """The total is the most that may yet be played, and falls as tests find their answers."""
        still_open = self.unanswered and {INTACT, *self.unanswered}
        total = sum(self.most if name in still_open else len(played) for name, played in self.played.items())
        self.on_progress(sum(map(len, self.played.values())), total)

    def _side_by_side(self, name: str, seed: int, count: int) -> list[Outcome]:
        """An episode from each of up to ``count`` environments."""
        player = self.player
        player.reset(seed)
        # Environments that take no seed may be the players of one game, as SuperSuit's are, and so no separate evidence.
        wanted, ended = range(min(player.env.num_envs, count) if player.is_seeded else 1), dict[int, Outcome]()
        for step in itertools.count(1):
            if name == BLIND:
                player.obs = self.other_moments.draw(player.env.num_envs)
            elif name == INTACT:
                for index in (index for index in wanted if index not in ended):
                    self.other_moments.add(player.obs, index)
            ended = {index: Outcome(total, step, False) for index, total in player.step(player.act())[1].items()} | ended
            if ended.keys() >= set(wanted) or step >= (self.max_steps or ENDLESS):
                break
            if step % 100 == 0:
                self.show_progress()
        outcomes = [ended.get(index) or Outcome(player.return_so_far(index), step, True) for index in wanted]
        if not np.isfinite(totals := [each.total for each in outcomes]).all():
            raise InputError(f"Returns must be finite to be compared, and the episodes from seed {seed} gave {totals}.")
        return outcomes
