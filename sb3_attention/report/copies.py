"""Counting each training once. A copy taken for another seed makes a verdict sure of nothing."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sb3_attention.runs.identity import RunIndex, has_clock, same_beginning, same_episodes, same_run
from sb3_attention.runs.records import UNKNOWN
from sb3_attention.runs.run import Run

# Two seeds that agree through this many different scores are not two seeds.
_BEYOND_CHANCE = 20


class Found(NamedTuple):
    """:param labelled: Whether it lies under a ``LABEL=PATH``."""

    run: Run
    archived: bool
    labelled: bool


def without_copies(found: list[Found], notes: list[str]) -> list[Found]:
    """Of each run, the fullest copy. The choice does not depend on the order in which they were found."""
    kept: dict[int, Found] = {}
    index, archived = RunIndex(), 0
    for each in sorted(found, key=_preference):
        run, alike = each.run, index.begun_with(each.run)
        twin = next((other for other in alike if same_run(run, other)), None)
        if twin is None:
            notes += [
                f"Warning: {run.path} and {other.path} begin at the same instant with the same episode, and then differ. "
                "If one is a copy of the other, remove it."
                for other in alike
                if has_clock(run) and same_beginning(run, other)
            ]
            kept[id(run)] = each
            index.add(run)
            continue
        twin.aliases += [path for path in dict.fromkeys([run.path, *run.aliases]) if path not in (twin.path, *twin.aliases)]
        if each.labelled and not kept[id(twin)].labelled:
            twin.label, kept[id(twin)] = run.label, kept[id(twin)]._replace(labelled=True)
        claims = [name for name in ("seed", "policy") if getattr(run, name) not in (getattr(twin, name), None, UNKNOWN)]
        if each.archived and not claims:
            archived += 1
        else:
            notes.append(
                f"{'Warning: ' * bool(claims)}{run.path} repeats the episodes of {twin.path}, at the same times"
                f"{' but under another ' + ' and '.join(claims) if claims else ''}. It is left out."
            )
    if archived:
        notes.append(f"{archived} archived run(s) were already found elsewhere, and count once.")
    return list(kept.values())


def _preference(found: Found) -> tuple:
    run = found.run
    whole = (-len(run.scores), run.policy == UNKNOWN, not run.evaluation, found.archived, -run.length, not found.labelled)
    return *whole, len(Path(run.path).parts), len(run.path), run.path, run.label


def independent(runs: list[Run], notes: list[str]) -> list[Run]:
    """Of a method's runs that are not independent, the longest: branches of one parent, and a seed trained twice."""
    kept: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in sorted(
        runs, key=lambda run: (-run.length, -len(run.scores), not run.evaluation, run.parts[-1].started, run.path)
    ):
        others = kept[run.label, run.env]
        if twin := next((other for other in others if other.parts[0] is run.parts[0]), None):
            notes.append(f"{run.path} shares its first episodes with {twin.path}, so they are one seed. It is left out.")
        elif twin := next((other for other in others if _repeats(run, other)), None):
            notes.append(f"{run.path} repeats the episodes of {twin.path}. It is left out.")
        else:
            if run.seed is not None and (twin := next((other for other in others if other.seed == run.seed), None)):
                notes.append(f"Warning: {run.path} and {twin.path} share seed {run.seed}, so they may not be independent.")
            others.append(run)
    return [run for group in kept.values() for run in group]


def _repeats(run: Run, longer: Run) -> bool:
    count = min(len(run.scores), len(longer.scores))
    if run.scores[0] != longer.scores[0] or not same_episodes(run, longer):
        return False
    return (run.seed is not None and run.seed == longer.seed) or len(np.unique(run.scores[:count])) >= _BEYOND_CHANCE
