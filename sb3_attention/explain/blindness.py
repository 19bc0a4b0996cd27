"""What a blind agent is shown."""

from typing import Any

import numpy as np

_MAX_BYTES, _MAX_COUNT = 64_000_000, 100_000


class OtherMoments:
    """
    An even sample of all that the agent has seen. On these it keeps its mix of actions, as on a blank it would not.

    A small fixed set would shift that mix by chance, and enough episodes would then find the shift, and call it sight.
    """

    def __init__(self, seed: int) -> None:
        self.generator, self.kept, self.seen = np.random.default_rng(seed), list[dict[str | None, np.ndarray]](), 0

    def add(self, obs: Any, index: int) -> None:
        """One observation of a batch."""
        parts = {key: np.array(part[index]) for key, part in (obs if isinstance(obs, dict) else {None: obs}).items()}
        self.seen += 1
        if len(self.kept) < min(_MAX_COUNT, _MAX_BYTES / sum(part.nbytes for part in parts.values())):
            self.kept.append(parts)
        elif (place := self.generator.integers(self.seen)) < len(self.kept):
            self.kept[place] = parts

    def draw(self, count: int) -> Any:
        """A batch."""
        drawn = [self.kept[place] for place in self.generator.integers(len(self.kept), size=count)]
        batch = {key: np.stack([parts[key] for parts in drawn]) for key in drawn[0]}
        return batch.get(None, batch)
