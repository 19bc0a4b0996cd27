"""Published figures. data/README.md names their sources."""

import csv
import functools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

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


def short(env: str) -> str:
    return env.removesuffix("NoFrameskip-v4")


def listed(envs: Iterable[str]) -> str:
    return ", ".join(map(short, envs))


@functools.cache
def rows(name: str) -> list[dict[str, str]]:
    with (Path(__file__).parent / "data" / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def paper_scores(name: str) -> Scores:
    """Each score is the paper's mean of three seeds, which it does not give singly."""
    labels = [column for column in rows(name)[0] if column != "game"]
    return {label: {f"{row['game']}NoFrameskip-v4": np.array([float(row[label])]) for row in rows(name)} for label in labels}


def human_normalised(env: str, scores: np.ndarray) -> np.ndarray | None:
    """0 is random play and 1 is a human's. ``None`` for an environment without reference scores."""
    row = next((row for row in rows("human-random") if row["game"] == game_of(env)), None)
    return None if row is None else (scores - float(row["random"])) / (float(row["human"]) - float(row["random"]))
