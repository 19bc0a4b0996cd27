"""Which input each action gates most, at the moments of Wang et al.'s Figure 3: lander_gates.py RUN..."""

import sys
from pathlib import Path

import numpy as np

from sb3_attention import load_agent
from sb3_attention.explain import attention
from sb3_attention.explain.names import action_names, input_names
from sb3_attention.explain.play import playing
from sb3_attention.explain.probe import PolicyInput, Probe
from sb3_attention.loading.agent import locate

EPISODES = 20
# What the paper says that each action attends to.
CLAIMS = [
    ("High", "left engine", ["x velocity"]),
    ("High", "right engine", ["x velocity"]),
    ("High", "main engine", ["x velocity", "y velocity"]),
    ("Off centre", "left engine", ["x velocity"]),
    ("Off centre", "right engine", ["x velocity"]),
    ("Off centre", "main engine", ["x velocity"]),
    ("Near the ground", "main engine", ["angle", "left leg", "right leg"]),
    ("Landed", "do nothing", ["left leg", "right leg"]),
    ("Landed", "main engine", ["left leg", "right leg"]),
]


def moments(obs: np.ndarray) -> dict[str, np.ndarray]:
    """The lander starts at a height of 1.4, and the pad ends 0.2 from the centre."""
    x, height, legs = obs[:, 0], obs[:, 1], obs[:, 6:].sum(axis=1)
    return {
        "High": height > 1,
        "Off centre": (height > 0.2) & (height <= 1) & (np.abs(x) > 0.2),
        "Near the ground": (height <= 0.2) & (legs < 2),
        "Landed": legs == 2,
    }


def strongest(path: str) -> list[tuple[str, float]]:
    """For each claim, the input with the largest mean gate, and that gate."""
    seen, episodes = [], 0
    model, env = load_agent(path)
    with playing(model, env, deterministic=True) as player:
        player.reset(0)
        while episodes < EPISODES:
            seen.append(player.first_input().obs[0])
            episodes += len(player.step(player.act())[1])
    obs = np.array(seen)
    gates, during = attention(model, obs)["focus"], moments(obs)
    actions, inputs = action_names(env, gates.shape[1]), input_names(env, Probe(model, PolicyInput(obs)), None, [])[0]
    means = [gates[during[moment], actions.index(action)].mean(axis=0) for moment, action, _ in CLAIMS]
    return [(inputs[mean.argmax()], mean.max()) for mean in means]


if __name__ == "__main__":
    seeds = [f"Seed {locate(Path(path))[0].args['seed']}" for path in sys.argv[1:]]
    print("|", " | ".join(["Moment", "Action", "The paper", *seeds, "Agree"]), "|")
    print("|" + "---|" * (len(seeds) + 4))
    for (moment, action, claimed), *found in zip(CLAIMS, *map(strongest, sys.argv[1:]), strict=True):
        agree = f"{sum(name in claimed for name, _ in found)} of {len(found)}"
        print(
            "|", " | ".join([moment, action, ", ".join(claimed), *(f"{name} {gate:.2f}" for name, gate in found), agree]), "|"
        )
