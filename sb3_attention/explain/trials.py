"""Episodes from the same seeds: intact, blind, and with each knock-out."""

import contextlib
import itertools
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_attention.errors import InputError
from sb3_attention.explain.evidence import BLIND, INTACT, EpisodeResult, episode_counts, judge_losses
from sb3_attention.explain.play import Player
from sb3_attention.policies.spaces import by_key, observation_of

FIRST_EPISODES, MOST_EPISODES = 10, 1000
#: The default budget of one test, in steps. With a large observation, such as an image, a step costs far more.
MOST_STEPS, MOST_LARGE_STEPS, LARGE = 200_000, 50_000, 10_000
#: An episode of this many steps is taken never to end. Atari's own limit is 27,000.
ENDLESS = 100_000
# The steps over which two plays from one seed are compared: before the tests, and after one.
_PAIRING_STEPS, _REPLAY_STEPS = 10, 500
_POOL_BYTES, _POOL_SIZE = 64_000_000, 100_000

#: It may look at the player's observations or replace them. It gets the episode's number for each environment that counts.
BeforeStep = Callable[[dict[int, int]], None]


class ObservationPool:
    """
    An even sample of all that the agent has seen. Shown these, a blind agent keeps its mix of actions.

    A small fixed set would shift that mix by chance, and enough episodes would then find the shift, and call it sight.
    """

    def __init__(self, seed: int, size: int = _POOL_SIZE, n_bytes: int = _POOL_BYTES) -> None:
        self.size, self.n_bytes = size, n_bytes
        self.generator, self.kept, self.seen = np.random.default_rng(seed), list[dict[str | None, np.ndarray]](), 0

    def add(self, obs: Any, index: int) -> None:
        """One observation of a batch."""
        parts = {key: np.array(part[index]) for key, part in by_key(obs).items()}
        self.seen += 1
        if len(self.kept) < min(self.size, self.n_bytes / sum(part.nbytes for part in parts.values())):
            self.kept.append(parts)
        elif (place := self.generator.integers(self.seen)) < len(self.kept):
            self.kept[place] = parts

    def draw(self, count: int) -> Any:
        """A batch."""
        drawn = [self.kept[place] for place in self.generator.integers(len(self.kept), size=count)]
        return observation_of({key: np.stack([parts[key] for parts in drawn]) for key in drawn[0]})

    def everything(self) -> dict[str | None, np.ndarray]:
        return {key: np.stack([parts[key] for parts in self.kept]) for key in self.kept[0]}


class SeededEpisodes:
    """
    Plays the episodes from the seeds ``seed``, ``seed + 1`` and so on, as often as they are asked for.

    :param show_progress: Called now and then.
    """

    def __init__(self, player: Player, seed: int, max_steps: int | None, show_progress: Callable[[], None]) -> None:
        self.player, self.seed, self.max_steps, self.show_progress = player, seed, max_steps, show_progress

    def are_paired(self) -> bool:
        """An environment may take a seed and ignore it."""
        return len({self.player.fingerprint(_PAIRING_STEPS, self.seed) for _ in range(2)}) == 1 and self.player.is_seeded

    def extend(
        self, played: list[EpisodeResult], count: int, before_step: BeforeStep | None = None, skip: int = 0
    ) -> list[EpisodeResult]:
        """
        The first ``count`` episodes. Those that ``played`` lacks are played, and added to it.

        :param skip: Leave out this many seeds.
        """
        # After one endless episode there can be no answer, and more would cost as much again.
        while len(played) < count and not (self.max_steps is None and any(each.is_cut for each in played)):
            played += self._play_batch(range(len(played), count), before_step, skip)
            self.show_progress()
        return played[:count]

    def replay(self, before: list[EpisodeResult]) -> list[EpisodeResult]:
        """The first intact episodes, played again now. If enough of them repeat exactly, the rest are taken to."""
        again: list[EpisodeResult] = []
        while len(again) < len(before) and not any(each.is_cut for each in again):
            again += self._play_batch(range(len(again), len(before)))
            if again == before[: len(again)] and sum(each.steps for each in again) >= _REPLAY_STEPS:
                return before
        return again

    def _play_batch(self, numbers: Sequence[int], before_step: BeforeStep | None = None, skip: int = 0) -> list[EpisodeResult]:
        """As many of these episodes as there are environments."""
        player, seed = self.player, self.seed + skip + numbers[0]
        player.reset(seed)
        # Environments that take no seed may be the players of one game, as SuperSuit's are, and so no separate evidence.
        wanted = range(min(player.env.num_envs, len(numbers)) if player.is_seeded else 1)
        ended: dict[int, EpisodeResult] = {}
        for step in itertools.count(1):
            if before_step:
                before_step({index: numbers[index] for index in wanted if index not in ended})
            ended = {index: EpisodeResult(total, step, False) for index, total in player.step(player.act())[1].items()} | ended
            if ended.keys() >= set(wanted) or step >= (self.max_steps or ENDLESS):
                break
            if step % 100 == 0:
                self.show_progress()
        results = [ended.get(index) or EpisodeResult(player.return_so_far(index), step, True) for index in wanted]
        if not np.isfinite(totals := [each.total for each in results]).all():
            raise InputError(f"Returns must be finite to be compared, and the episodes from seed {seed} gave {totals}.")
        return results


class Trials:
    """
    Plays what ``judge_losses`` asks for. See ``check`` for the other arguments.

    :param knock_outs: Each gives the block within which it holds.
    """

    def __init__(
        self,
        player: Player,
        knock_outs: Mapping[str, Callable[[], contextlib.AbstractContextManager]],
        episodes: int | None,
        max_episodes: int | None,
        max_steps: int | None,
        seed: int,
        on_progress: Callable[[int, int], None],
    ) -> None:
        self.player, self.knock_outs, self.max_steps = player, knock_outs, max_steps
        self.episodes = SeededEpisodes(player, seed, max_steps, self.show_progress)
        self.on_progress, self.pool = on_progress, ObservationPool(seed)
        self.most, self.has_default_budget = max_episodes or episodes or MOST_EPISODES, not (max_episodes or episodes)
        self.first = episodes or min(FIRST_EPISODES, self.most)
        self.played: dict[str, list[EpisodeResult]] = {name: [] for name in (INTACT, BLIND, *knock_outs)}
        self.answered: dict[str, dict[str, Any]] = {}

    def run(self) -> dict[str, Any]:
        """The figures of ``check`` that concern the return."""
        paired = self.episodes.are_paired()
        opening = self.play(INTACT, self.first)
        if self.has_default_budget:
            steps = MOST_LARGE_STEPS if spaces.flatdim(self.player.env.observation_space) > LARGE else MOST_STEPS
            rounds = round(steps / statistics.mean(each.steps for each in opening) / self.first)
            self.most = min(self.most, self.first * max(rounds, 1))
        looks = episode_counts(self.first, self.most)
        for name, found in judge_losses(self.play, list(self.knock_outs), looks, paired, self.replay):
            self.answered[name] = found
        self.show_progress()
        returns = [each.total for each in self.played[INTACT]]
        limits = {"max_episodes": self.most, "max_steps": self.max_steps or ENDLESS, "paired": paired}
        tests = {"blind": self.answered[BLIND], "knock_outs": {name: self.answered[name] for name in self.knock_outs}}
        return {"episodes": len(returns), **limits, "returns": returns, **tests}

    def play(self, name: str, count: int) -> list[EpisodeResult]:
        """The first episodes of a test. None is played twice."""
        with self.knock_outs.get(name, contextlib.nullcontext)():
            return self.episodes.extend(self.played[name], count, {INTACT: self._keep, BLIND: self._blind}.get(name))

    def replay(self, count: int) -> list[EpisodeResult]:
        return self.episodes.replay(self.played[INTACT][:count])

    def show_progress(self) -> None:
        """The total is the most that may yet be played, and falls as tests find their answers."""
        is_done = self.answered.keys() == {BLIND, *self.knock_outs}
        total = sum(len(played) if is_done or name in self.answered else self.most for name, played in self.played.items())
        self.on_progress(sum(map(len, self.played.values())), total)

    def _keep(self, running: dict[int, int]) -> None:
        for index in running:
            self.pool.add(self.player.obs, index)

    def _blind(self, _running: dict[int, int]) -> None:
        self.player.obs = self.pool.draw(self.player.env.num_envs)
