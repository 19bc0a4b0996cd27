"""How much of the Pong agents' attention is a fixed pattern, and how they play with only that: pong_frozen.py RUN..."""

import sys
from collections import Counter

import numpy as np
from scipy import stats

from sb3_attention import load_agent
from sb3_attention.explain import attention
from sb3_attention.explain.frozen import fixed_patterns
from sb3_attention.explain.knock_outs import SAMPLES, frozen
from sb3_attention.explain.play import playing
from sb3_attention.explain.probe import Probe
from sb3_attention.explain.targets import decision, distance
from sb3_attention.explain.trials import SeededEpisodes

GAMES = 10


def measure(run: str) -> None:
    model, env = load_agent(run, render=False)
    with playing(model, env, deterministic=False) as player:
        probe = Probe(model, player.sample(SAMPLES, 0)[0])
    (patterns, shares), intact = fixed_patterns(probe), decision(probe)
    with frozen(model, patterns):
        moved = distance(probe, intact, decision(probe)).mean()
    print(f"{run}: fixed shares {shares}; frozen, the decision moves by {moved:.3f}", flush=True)

    peaks: Counter[tuple[int, ...]] = Counter()

    def count_peaks(running: dict[int, int]) -> None:
        for gates in attention(model, player.obs)["focus"][list(running)].mean(axis=1):
            peaks[divmod(int(gates.argmax()), gates.shape[1])] += 1

    with playing(model, load_agent(run, n_envs=GAMES, render=False)[1], deterministic=False) as player:
        games = SeededEpisodes(player, 0, None, lambda: None)
        before = [each.total for each in games.extend([], GAMES, count_peaks if "focus" in shares else None)]
        with frozen(model, patterns):
            after = [each.total for each in games.extend([], GAMES)]
    low, high = stats.ttest_rel(after, before).confidence_interval()
    print(f"  intact {before}, frozen {after}: {np.mean(after) - np.mean(before):+.1f} [{low:+.1f}, {high:+.1f}]")
    print(f"  steps at which the actions' mean gate peaks on each (row, column): {dict(peaks)}", flush=True)


if __name__ == "__main__":
    for path in sys.argv[1:]:
        measure(path)
