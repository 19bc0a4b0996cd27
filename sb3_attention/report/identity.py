"""
Which logs are one run. Our own runs record an id and a parent. For the logs of others there are three rules:

- Parts: a log whose steps start where another's ended carries it on.
- Copies: logs that began at the same instant with the same episodes count once.
- Several logs: a training's evaluations and logged means belong to the best log that it has.

Equal scores are evidence only where they vary: on a hard task, every run scores the same.
"""

import dataclasses
import os
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath

import numpy as np

from sb3_attention.report import folder_names
from sb3_attention.report.scores import smoothed
from sb3_attention.runs.history import joined
from sb3_attention.runs.monitor import EVALUATION_WORD, TEST_WORD, is_real_time
from sb3_attention.runs.reading import are_evaluations
from sb3_attention.runs.records import UNKNOWN
from sb3_attention.runs.run import Run
from sb3_attention.runs.sources import EVALUATIONS, PROGRESS, SOURCES, TENSORBOARD

# A spreadsheet may keep no more digits than it shows.
_ROUNDING = 0.006
# Two seeds that agree through this many different scores are not two seeds.
_BEYOND_CHANCE = 20
_RANKS = {source: rank for rank, source in enumerate(SOURCES)}


def one_run_each(logs: list[Run], notes: list[str]) -> list[Run]:
    """A run for each training. One continued with ``-i`` stays apart from its parent, which :func:`find_parent` names."""
    merged: list[str] = []
    trainings = _without_evaluation_episodes(_with_parts_joined(logs, merged), merged, notes)
    runs = _best_logs(_without_copies(trainings, notes), merged)
    notes += [
        f"{len(merged)} log(s) belong to another's run, and count as no further one. For example, {each}."
        for each in merged[:1]
    ]
    return runs


def _could_be_one(one: Run, other: Run) -> bool:
    same_env = one.env == other.env or UNKNOWN in (one.env, other.env)
    labelled_apart = one.labelled and other.labelled and one.label != other.label
    return same_env and not labelled_apart and (one.seed == other.seed or None in (one.seed, other.seed))


def _overlap_in_time(one: Run, other: Run) -> bool:
    return bool(len(one.times) and len(other.times)) and one.started < other.times[-1] and other.started < one.times[-1]


def _opened_with(log: Run, run: Run) -> bool:
    """``learn`` opens its event file after the monitor is made, and before the first episode ends. Its means come after."""
    if log.source != TENSORBOARD or run.first_end is None:
        return False
    in_time = 0 <= log.started - run.started <= run.first_end <= log.times[:1].min(initial=np.inf) - run.started + _ROUNDING
    return in_time and _could_be_one(log, run) and not folder_names.names_another_method(log, run)


# Parts


def _with_parts_joined(logs: list[Run], merged: list[str]) -> list[Run]:
    bare = [log for log in logs if log.policy == UNKNOWN]
    for run in bare:
        run.opening = run.opening or next((log.opening for log in bare if _opened_with(log, run)), [])
    wholes: dict[Run, Run] = {}
    carried_on: set[Run] = set()
    for log in sorted(bare, key=lambda log: (log.started, log.opening)):
        steps = {
            part: step
            for part, whole in wholes.items()
            if (step := _step_carried_on(log, part, whole, part not in carried_on))
        }
        wholes[log] = dataclasses.replace(log, parts=(log,))
        if steps:
            # Every seed's parts end at the same steps. So the nearest name decides, and in the end the nearest score.
            ranks = {
                part: (
                    *(folder_names.likeness(part, log), steps[part] >= wholes[part].length, part not in carried_on),
                    -abs(part.scores[-1] - log.scores[0]),
                )
                for part in steps
            }
            past = max(reversed(ranks), key=ranks.__getitem__)
            wholes[log] = joined(wholes[past], log.counted_from(steps[past]), steps[past])
            carried_on.add(past)
            merged.append(f"{log.path} carries on from {past.path}")
    ends = [whole for log, whole in wholes.items() if log not in carried_on]
    for whole in (whole for whole in ends if len(whole.parts) > 1):
        folder_names.name_after_parts(whole, sum(other.parts[0] is whole.parts[0] for other in ends) > 1)
    return [wholes.get(log, log) for log in logs if log not in carried_on]


def _step_carried_on(log: Run, part: Run, whole: Run, is_latest: bool) -> int | None:
    """The step from which ``log`` goes on, if it follows ``part``, which is the last of ``whole``."""
    is_other_seed = len({seed for run in (log, part) if (seed := folder_names.seed_in_path(run))}) > 1
    if log.source != part.source or is_other_seed or not _could_be_one(log, part) or _overlap_in_time(log, part):
        return None
    if not (log.opening and part.opening):
        return whole.length if folder_names.differ_only_in(r"(?<![a-z])part[-_ ]?\d+", log, part) else None
    first, interval = log.opening[0], log.opening[-1] - log.opening[0]
    # SB3 names a part's folder NAME_0.
    is_marked, is_numbered = log.path.endswith("_0"), folder_names.differ_only_in(r"\d+", log, part)
    if first <= whole.length:
        # From a checkpoint. A fresh run with long episodes or many environments logs late too, so its name must say so.
        is_late = first > max(part.opening[0], 2 * whole.opening[0], whole.length / 2) and 0 < 5 * interval <= first
        is_named = is_marked or folder_names.extends_name(log, part)
        return first - interval if is_late and is_named and not part.archived else None
    # A fresh run first logs after about one interval.
    is_late = first > 1.5 * interval if len(log.opening) > 1 else (is_marked or is_numbered) and log.source != EVALUATIONS
    # Off-policy algorithms log by episodes, and so unevenly.
    gap = max(np.diff(steps).max(initial=interval) for steps in (np.append(0, whole.opening), whole.steps, log.steps))
    is_next = (is_marked and is_numbered and is_latest) or first - whole.length <= max(3 * gap, first / 10)
    return max(whole.length, first - (interval or first)) if is_late and is_next else None


def find_parent(child: Run, runs: list[Run], notes: list[str]) -> Run | None:
    """The run whose model ``-i`` was given. A sure find goes into ``child.parent``, so that an archive needs no paths."""
    earlier = [run for run in runs if (run.env, run.source) == (child.env, child.source) and run.started < child.started]
    if "started" in child.parent:
        known = (run for run in earlier if run.id == child.parent.get("id") or run.started == child.parent["started"])
        return next(known, None)
    # The stock zoo leaves only the model's path, and each experiment may have a logs/ppo/CartPole-v1_1.
    model, written = (PureWindowsPath(path) for path in (child.parent["model"], next(iter(child.aliases), child.path)))
    folders = [folder.as_posix() for folder in model.parents[:2]]
    moved = [os.path.join(child.path, os.path.relpath(folder, written.as_posix())) for folder in folders]
    places = set(map(os.path.abspath, moved + folders * os.path.isabs(model.as_posix())))
    if beside := [run for run in earlier if places & set(map(os.path.abspath, [run.path, *run.aliases[1:]]))]:
        child.parent["started"] = max(run.started for run in beside)
        return find_parent(child, runs, notes)
    names = {folder.name for folder in model.parents[:2]}
    alike = {
        run: folder_names.likeness(run, child)
        for run in earlier
        if run.policy == child.policy and names & {PureWindowsPath(path).name for path in (run.path, *run.aliases)}
    }
    if len(best := [run for run in alike if alike[run] == max(alike.values())]) != 1:
        return None
    notes.append(f"Warning: only its name shows that {best[0].path} is the parent of {child.path}. If not, leave it out.")
    return best[0]


# Copies


def same_scores(one: Run, other: Run, different: int = 1) -> bool:
    """Whether they agree as far as the shorter goes, through at least that many different scores."""
    ours, theirs = one.scores[: len(other.scores)], other.scores[: len(one.scores)]
    agree = all(np.allclose(ours[:count], theirs[:count], rtol=1e-6, atol=_ROUNDING) for count in (1, None))
    return agree and len(np.unique(ours)) >= different


def _begin_together(one: Run, other: Run) -> bool:
    # Early archives did not keep the first episode's time.
    same_end = one.first_end is None or other.first_end is None or abs(one.first_end - other.first_end) < _ROUNDING
    return one.started == other.started and (one.env, one.source) == (other.env, other.source) and same_end


def is_copy(one: Run, other: Run) -> bool:
    """Their last episodes may differ: a copy can be made in mid-run, and a study goes back to its last checkpoint."""
    if one.id and other.id:
        return one.id == other.id
    if one.started != other.started:
        return False
    same_name = one.path == other.path or (one.seed is not None and (one.seed, one.method) == (other.seed, other.method))
    if is_real_time(one.started):
        return (same_name and one.source == other.source) or (_begin_together(one, other) and same_scores(one, other))
    return _begin_together(one, other) and same_scores(one, other, 1 if same_name else 2 if one.has_episodes else 3)


def _without_copies(logs: list[Run], notes: list[str]) -> list[Run]:
    """Of each run, the fullest copy. The choice does not depend on the order in which they were found."""

    def preference(run: Run) -> tuple:
        whole = (_RANKS[run.source], -len(run.scores), run.policy == UNKNOWN, not run.evaluation, run.archived)
        return *whole, -run.length, not run.labelled, len(Path(run.path).parts), len(run.path), run.path, run.label

    kept: list[Run] = []
    archived = 0
    for log in sorted(logs, key=preference):
        if (run := next((run for run in kept if is_copy(log, run)), None)) is None:
            kept.append(log)
            continue
        run.aliases += [path for path in dict.fromkeys([log.path, *log.aliases]) if path not in (run.path, *run.aliases)]
        if log.labelled and not run.labelled:
            run.label, run.labelled = log.label, True
        if claims := [key for key in ("seed", "policy") if getattr(log, key) not in (getattr(run, key), None, UNKNOWN)]:
            notes.append(f"Warning: {log.path} is a copy of {run.path} under another {' and '.join(claims)}. It is left out.")
        elif not log.archived:
            notes.append(f"{log.path} repeats the episodes of {run.path}. It is left out.")
        archived += log.archived
    notes += [f"{archived} archived run(s) were already found elsewhere, and count once."] * bool(archived)
    return kept


def independent(runs: list[Run], notes: list[str]) -> list[Run]:
    """Of a method's runs that are not independent, the longest: branches of one training, and a seed trained twice."""
    kept: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: (-run.length, -len(run.scores), not run.evaluation, run.started, run.path)):
        others = kept[run.label, run.env]
        if twin := next((other for other in others if _share_episodes(run, other)), None):
            notes.append(
                f"{run.path} repeats the episodes with which {twin.path} begins, so they are one seed. It is left out."
            )
        else:
            if run.seed is not None and (twin := next((other for other in others if other.seed == run.seed), None)):
                notes.append(f"Warning: {run.path} and {twin.path} share seed {run.seed}, so they may not be independent.")
            others.append(run)
    return [run for group in kept.values() for run in group]


def _share_episodes(one: Run, other: Run) -> bool:
    are_branches = one.parts[0] is other.parts[0] or (is_real_time(one.started) and _begin_together(one, other))
    return are_branches or same_scores(one, other, 1 if one.seed is not None and one.seed == other.seed else _BEYOND_CHANCE)


# One training's several logs


def _without_evaluation_episodes(logs: list[Run], merged: list[str], notes: list[str]) -> list[Run]:
    """A monitor on an evaluation's environment writes the same kind of file as one on the training's."""
    kept = dict.fromkeys(logs)
    for log in (log for log in logs if log.has_episodes and len(log.times)):
        if trainings := [run for run in kept if run is not log and _evaluates(log, run)]:
            run = max(trainings, key=lambda run: (folder_names.lies_beside(log, run), -abs(run.started - log.started)))
            if run.source != EVALUATIONS:
                run.eval_curve = run.eval_curve or log.eval_curve or _curve_by_the_clock(log, run)
            merged.append(f"{log.path} holds the evaluation episodes of {run.path}")
            del kept[log]
    trained = {run.label for run in kept if not folder_names.is_only_for_evaluation(run)}
    for log in [log for log in kept if log.has_episodes and len(log.times) and folder_names.is_only_for_evaluation(log)]:
        if not log.labelled or log.label in trained:
            notes.append(
                f"Warning: {log.path} holds evaluation episodes, by its name, and their training's log is not here. They "
                "are left out. To score them as training episodes, give the folder as LABEL=PATH."
            )
            del kept[log]
    return list(kept)


def _evaluates(log: Run, run: Run) -> bool:
    if are_evaluations(log.scores, run.evaluations):
        return True
    if log.labelled and log.label != run.label:
        return False
    is_beside, extra = folder_names.lies_beside(log, run), folder_names.words_beyond(log, run)
    is_during = _could_be_one(log, run) and _overlap_in_time(log, run)
    if re.search(rf"\b{EVALUATION_WORD}\b", extra):
        is_own_name = re.search(EVALUATION_WORD, Path(log.path).name.lower()) or folder_names.is_only_for_evaluation(log)
        return is_beside or (is_during and bool(is_own_name or folder_names.says_only_evaluation(extra)))
    # A folder named test may as well hold a trial run.
    is_sure = is_during or folder_names.lies_in(log, run) or "train" in folder_names.words_beyond(run, log)
    return bool(re.search(rf"\b({TEST_WORD})\b", extra)) and is_beside and is_sure


def _curve_by_the_clock(log: Run, run: Run) -> list[list[float]]:
    """Episodes between which the training logged nothing are one evaluation, at the last step that it had logged."""
    steps = np.append(0, run.steps)[np.searchsorted(np.sort(run.times), log.times)]
    return [[float(step), float(log.scores[steps == step].mean())] for step in np.unique(steps) if len(run.times)]


def _best_logs(logs: list[Run], merged: list[str]) -> list[Run]:
    """Of each training, the log with the best source. It takes over the evaluations of the others."""
    kept: list[Run] = []
    for log in sorted(logs, key=lambda log: _RANKS[log.source]):
        better = [run for run in kept if _RANKS[run.source] < _RANKS[log.source] and _could_be_one(log, run)]
        found = [run for run in better if _belongs_to(log, run)]
        if not found and log.source == EVALUATIONS and folder_names.is_only_for_evaluation(log):
            # It names no method, so it is that of the training beside it, if there is only one.
            found = [run for run in better if Path(log.path).parent in Path(run.path).parents]
            found *= len(found) == 1
        if found:
            run = max(found, key=lambda run: (folder_names.lies_in(log, run), log.label == run.label))
            run.eval_curve = run.eval_curve or log.evaluations
            merged.append(f"{log.path} is another log of {run.path}")
        else:
            kept.append(log)
    return kept


def _belongs_to(log: Run, run: Run) -> bool:
    if log.label and log.seed is not None and (log.label, log.seed) == (run.label, run.seed):
        return True
    if log.source == TENSORBOARD:
        return _opened_with(log, run) or _means_follow(log, run) or _means_follow(log, _since_opening(log, run))
    # The other files keep no clock, and have their place instead. Means that vary must agree, wherever they lie.
    if log.source == PROGRESS and run.has_episodes and len(np.unique(log.scores)) > 2:
        return _means_follow(log, run)
    if folder_names.lies_beside(log, run) or log.settings.get("folder", 0) == run.settings.get("folder"):
        return True
    return are_evaluations(log.scores, run.eval_curve) if log.source == EVALUATIONS else _means_follow(log, run)


def _since_opening(log: Run, run: Run) -> Run:
    """Each ``learn`` of a loop starts its steps and its means afresh, under a monitor that goes on."""
    count = int(np.searchsorted(np.sort(run.times), log.started))
    if not 0 < count < len(run.times):
        return run
    return dataclasses.replace(run, steps=run.steps[count:] - run.steps[count - 1], scores=run.scores[count:])


def _means_follow(log: Run, run: Run) -> bool:
    """Whether the first and the last logged means follow from the run's. With one seed, methods share their warm-up."""
    points = np.sort(np.unique(log.scores[log.steps <= 1.1 * run.length], return_index=True)[1])
    means, counts = smoothed(run), np.searchsorted(run.steps, log.steps)

    def share_found(points: np.ndarray) -> float:
        # A monitor's steps leave out unfinished episodes, and count Atari's no-op starts.
        near = (means[max(int(0.97 * counts[point]) - 128, 0) : int(1.03 * counts[point]) + 2] for point in points)
        gaps = [np.abs(own - log.scores[point]).min(initial=np.inf) for own, point in zip(near, points, strict=True)]
        return float(np.mean(gaps <= 1e-6 * (1 + np.abs(log.scores[points]))))

    # Episodes that end together may be logged in either order, which matters once some have left the window.
    return len(points) > 2 and share_found(points[:20]) >= 0.8 and share_found(points[-20:]) > 0.6
