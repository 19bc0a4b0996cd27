"""Published figures. data/README.md names their sources."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sb3_attention.runs.atari import game_of

# label -> environment -> a score for each seed
Scores = dict[str, dict[str, np.ndarray]]


class Paper(NamedTuple):
    source: str
    metric: str
    steps: int
    remark: str = ""


PAPERS = {
    "asf": Paper(
        "Wang et al. 2020, Table III",
        "Final Score",
        20_000_000,
        "The paper's Table I gives the tie to the baseline. Its Learning Speed wins, 18 for the baseline, 12 for "
        "state-attention and 28 for asf, can only be quoted: it does not give the scores behind them.",
    ),
    "self-attention": Paper("Manchin et al. 2019, Table 1", "Maximum of the mean curve", 40_000_000),
}


def short_env(env: str) -> str:
    """An environment as tables show it."""
    return env.removesuffix("NoFrameskip-v4")


def list_envs(envs: Iterable[str]) -> str:
    return ", ".join(map(short_env, envs))


@functools.cache
def published_table(name: str) -> dict[Any, dict[str, Any]]:
    """A file of data/, by game, or for the zoo by algorithm and environment."""
    index = ["algo", "env"] if name == "zoo" else "game"
    return pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv", index_col=index).to_dict("index")


def paper_scores(name: str) -> Scores:
    """Each score is the paper's mean of three seeds, which it does not give singly."""
    table = pd.DataFrame(published_table(name), dtype=float).add_suffix("NoFrameskip-v4")
    return {label: {env: np.array([score]) for env, score in row.items()} for label, row in table.iterrows()}


def human_normalised(env: str, scores: np.ndarray) -> np.ndarray | None:
    """0 is random play and 1 is a human's. ``None`` for an environment without reference scores."""
    row = published_table("human-random").get(game_of(env))
    return None if row is None else (scores - row["random"]) / (row["human"] - row["random"])
