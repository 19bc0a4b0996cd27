"""
Which logs are one run. Our own runs record an id, and a continued one its parent's. For other logs there are three rules:

- Parts: a log whose steps start where another's ended carries it on.
- Copies: logs that began at the same instant with the same scores count once.
- Several logs: a training's logged means and evaluations belong to the best log that it has.

The scores are always returns, whichever metric a report shows.
Equal scores are evidence only where they vary: on a hard task, every run scores the same.
Logs that the user labels apart are never joined. Where a rule leaves two answers, none is chosen, and a warning says so.
"""

import dataclasses
import itertools
import re
from collections import defaultdict
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from sb3_attention.report.scores import running_mean
from sb3_attention.runs.episodes import is_real_time
from sb3_attention.runs.folder_names import EVAL_WORD, SEED_FOLDER, has_default_log_name, training_name, words
from sb3_attention.runs.history import concatenate
from sb3_attention.runs.reading import are_evaluations
from sb3_attention.runs.run import EVALUATIONS, MONITOR, PROGRESS, SOURCES, SUCCESS, TENSORBOARD, UNKNOWN, Run, Series

# A spreadsheet may keep no more digits than it shows.
_ROUNDING = 0.006
# Two seeds that agree through this many different scores are not two seeds.
_BEYOND_CHANCE = 20
_RANKS = {source: rank for rank, source in enumerate(SOURCES)}
_CONTENTS = {MONITOR: "evaluation episodes", EVALUATIONS: "evaluations"}
_PART_NUMBER = r"(?<![a-z])part[-_ ]?\d+"
# These name evaluations as often as they name a method or a trial.
_UNCLEAR_WORD = re.compile(rf"test(ing)?|val(id(ation)?)?|{EVAL_WORD}")


def one_run_each(logs: list[Run], notes: list[str]) -> list[Run]:
    """A run for each training. One that was continued with ``-i`` is joined to its parent later, by ``with_histories``."""
    joins: list[str] = []
    runs = _best_logs(_without_copies(_join_parts(logs, joins, notes), notes), joins, notes)
    if joins:
        notes.append(f"{len(joins)} log(s) belong to another's run, and count as no further one. For example, {joins[0]}.")
    _warn_of_unclear_names(runs, notes)
    return runs


def _could_be_one(one: Run, other: Run) -> bool:
    # An id from a folder's name may have a method before it.
    same_env = one.env == other.env or UNKNOWN in (one.env, other.env) or f"_{one.env}".endswith(f"_{other.env}")
    labelled_apart = one.labelled and other.labelled and one.label != other.label
    return same_env and not labelled_apart and (one.seed == other.seed or None in (one.seed, other.seed))


def _overlap_in_time(one: Run, other: Run) -> bool:
    return bool(len(one.times) and len(other.times)) and one.started < other.times[-1] and other.started < one.times[-1]


# Parts


def _join_parts(logs: list[Run], joins: list[str], notes: list[str]) -> list[Run]:
    """Join what ``learn(..., reset_num_timesteps=False)`` logged to several folders."""
    # Each log, and its training up to its end.
    wholes: dict[Run, Run] = {}
    for log in sorted((log for log in logs if log.policy == UNKNOWN), key=lambda log: (log.started, log.first_steps)):
        past = _find_past(log, list(wholes.values()), notes)
        wholes[log] = dataclasses.replace(log, parts=(log,))
        if past:
            joins.append(f"{log.path} carries on from {past.path}")
            # It began one interval before its first logged mean.
            step = max(past.length, 2 * log.first_steps[0] - log.first_steps[1]) if len(log.first_steps) > 1 else past.length
            # A monitor counts from there, and SB3's logger from the start of the training, unless it was reset.
            lead = 0 if log.first_steps and log.first_steps[0] <= past.length else step
            shift = 0 if log.has_episodes else lead
            curve = [[x - lead, y] for x, y in log.eval_curve if x > lead]
            part = dataclasses.replace(log, steps=log.steps - shift, length=log.length - shift, eval_curve=curve)
            part.metrics = {
                name: own if own.source == MONITOR else own._replace(steps=own.steps - lead).where(own.steps > lead)
                for name, own in log.metrics.items()
            }
            wholes[log] = dataclasses.replace(concatenate(past, part, step), parts=(*past.parts, log))
    carried_on = {part for whole in wholes.values() for part in whole.parts[:-1]}
    runs = [wholes.get(log, log) for log in logs if log not in carried_on]
    for run in (run for run in runs if len(run.parts) > 1):
        is_branch = sum(other.parts[:1] == run.parts[:1] for other in runs) > 1
        _name_after_parts(run, run.parts[-1:] if is_branch else run.parts)
    return runs


def _find_past(log: Run, earlier: list[Run], notes: list[str]) -> Run | None:
    """Of the trainings so far, the one that ``log`` carries on. Every seed's parts end alike, so the nearest name decides."""
    found = [past for past in earlier if _carries_on(log, past)]
    found = [past for past in found if not any(past.parts[-1] in other.parts[:-1] for other in found)]
    nearness = {past: (SequenceMatcher(a=words(past.path), b=words(log.path)).ratio(), not past.archived) for past in found}
    nearest = [past for past in found if nearness[past] == max(nearness.values())]
    if len(nearest) > 1:
        notes.append(
            f"Warning: {log.path} could carry on from {nearest[0].path} or {nearest[1].path}, and is joined to neither. "
            "Give the parts of each training a LABEL=PATH of their own, or put their seed in their names."
        )
    elif not nearest and log.path.endswith("_0") and len(log.first_steps) > 1 and _starts_late(log):
        notes.append(f"Warning: {log.path} starts at step {log.first_steps[0]:,}, where no log ends, and is a run of its own.")
    return nearest[0] if len(nearest) == 1 else None


def _starts_late(log: Run) -> bool:
    """A fresh run first logs after about one interval. Where one point shows no interval, SB3's _0 marks a part."""
    if len(log.first_steps) < 2:
        return bool(log.first_steps) and log.path.endswith("_0") and log.source != EVALUATIONS
    return log.first_steps[0] > 1.5 * (log.first_steps[1] - log.first_steps[0])


def _carries_on(log: Run, past: Run) -> bool:
    # Monitor files do not show where they began, but their folders can be named part1, part2 and so on.
    follows = log.has_episodes and not (log.archived or past.archived) and _differ_only_in(_PART_NUMBER, log, past)
    if _starts_late(log) and log.first_steps[0] > past.length:
        # Off-policy algorithms log by episodes, and so unevenly.
        gap = max(np.diff(steps).max(initial=0) for steps in ([0, *past.first_steps], log.first_steps, past.steps, log.steps))
        is_near = log.first_steps[0] - past.length <= max(3 * gap, log.first_steps[0] / 10)
        follows = is_near or (log.path.endswith("_0") and _differ_only_in(r"\d+", log, past))
    if not follows or log.source != past.source or _overlap_in_time(log, past):
        return False
    # A seed may stand in the middle of a name, as in asf_s0_part2.
    seeds = {seed for run in (log, past) for seed in re.findall(r"(?i)(?<![a-z])(?:seed[-_= ]?|s)(\d+)", run.path)[-1:]}
    return len(seeds) < 2 and _could_be_one(log, past)


def _differ_only_in(pattern: str, one: Run, other: Run) -> bool:
    return one.path != other.path and len({re.sub(pattern, "", run.path.lower()) for run in (one, other)}) == 1


def _name_after_parts(run: Run, parts: tuple[Run, ...]) -> None:
    """By what their names share: asf_s0_iter1 and asf_s0_iter2 make seed 0 of asf. With nothing shared, by the first."""

    def shared(names: list[str]) -> str:
        pieces = [re.findall(r"([-_ /]?)((?:part|iter|steps?)[-_ ]\d+|[^-_ /]+)", name) for name in names]
        common = set.intersection(*({piece for _, piece in own} for own in pieces))
        name = "".join(before + piece for before, piece in pieces[0] if piece in common).strip("-_ /")
        if (match := SEED_FOLDER.fullmatch(name)) and match[1]:
            run.seed, name = int(match[2]), match[1]
        return name or names[0]

    if "folder" in run.settings:
        run.label = shared([part.label for part in parts])
        run.settings["folder"] = shared([part.settings.get("folder", "") for part in parts])


# Copies


def same_scores(one: Run, other: Run, different: int = 1) -> bool:
    """Whether they agree as far as the shorter goes, through at least that many different scores."""
    ours, theirs = one.scores[: len(other.scores)], other.scores[: len(one.scores)]
    # The first score alone tells most runs apart, and is quick.
    agree = all(np.allclose(ours[:count], theirs[:count], 1e-6, _ROUNDING, equal_nan=True) for count in (1, None))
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
        fullness = (_RANKS[run.source], -len(run.scores), run.policy == UNKNOWN, not run.evaluation, run.archived)
        return *fullness, -run.length, not run.labelled, len(Path(run.path).parts), len(run.path), run.path, run.label

    kept: list[Run] = []
    for log in sorted(logs, key=preference):
        if (run := next((run for run in kept if is_copy(log, run)), None)) is None:
            kept.append(log)
            continue
        run.aliases += [path for path in dict.fromkeys([log.path, *log.aliases]) if path not in (run.path, *run.aliases)]
        run.metrics = log.metrics | run.metrics
        if log.labelled and not run.labelled:
            run.label, run.labelled = log.label, True
        if claims := [key for key in ("seed", "policy") if getattr(log, key) not in (getattr(run, key), None, UNKNOWN)]:
            notes.append(f"Warning: {log.path} is a copy of {run.path} under another {' and '.join(claims)}. It is left out.")
        elif not log.archived:
            notes.append(f"{log.path} repeats the episodes of {run.path}. It is left out.")
    if archived := sum(log.archived for log in {*logs} - {*kept}):
        notes.append(f"{archived} archived run(s) were already found elsewhere, and count once.")
    return kept


def independent_runs(runs: list[Run], notes: list[str]) -> list[Run]:
    """Of a method's runs that are not independent, the longest: branches of one training, and a seed trained twice."""
    kept: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: (-run.length, -len(run.scores), not run.evaluation, run.started, run.path)):
        others = kept[run.label, run.env]
        if twin := next((other for other in others if _share_episodes(run, other)), None):
            # A seed may have been trained again in order to log more.
            twin.metrics = (run.metrics if same_scores(run, twin) else {}) | twin.metrics
            notes.append(
                f"{run.path} repeats the episodes that {twin.path} begins with, so they are one seed. It is left out."
            )
            continue
        if twin := next((other for other in others if run.seed is not None and other.seed == run.seed), None):
            notes.append(f"Warning: {run.path} and {twin.path} share seed {run.seed}, so they may not be independent.")
        others.append(run)
    return [run for group in kept.values() for run in group]


def _share_episodes(one: Run, other: Run) -> bool:
    are_branches = one.parts[0] is other.parts[0] or (is_real_time(one.started) and _begin_together(one, other))
    return are_branches or same_scores(one, other, 1 if one.seed is not None and one.seed == other.seed else _BEYOND_CHANCE)


# One training's several logs


def _best_logs(logs: list[Run], joins: list[str], notes: list[str]) -> list[Run]:
    """Of each training, the log with the best source. It takes over the evaluations and the scalars of the others."""
    eval_monitors = _evaluation_monitors(logs)
    ranks = {log: (log in eval_monitors, np.isnan(log.scores).all(), _RANKS[log.source]) for log in logs}
    kept: list[Run] = []
    resumed: set[Run] = set()
    for log in sorted(logs, key=ranks.__getitem__):
        better = [run for run in kept if ranks[run] < ranks[log] and _could_be_one(log, run)]
        run = _find_training(log, better)
        owners = [run] if run else [run for run in better if _may_have_opened(run, log)]
        if len(owners) > 1:
            either = f"{owners[0].path} or {owners[1].path}"
            notes.append(f"Warning: {log.path} could hold the means of {either}. It is left out, unless you give it alone.")
        elif owners:
            (run,) = owners
            if run not in resumed and _was_overwritten(run, log):
                resumed.add(run)
                _count_from_resume(run, log, notes)
            _take_over(run, log)
            joins.append(f"{log.path} holds the {_CONTENTS.get(log.source, 'means')} of {run.path}")
        elif log in eval_monitors:
            notes.append(
                f"Warning: {log.path} holds evaluation episodes, and nothing says of which training. They are left out. "
                "To score them as training episodes, give the folder as LABEL=PATH."
            )
        else:
            kept.append(log)
    return kept


def _evaluation_monitors(logs: list[Run]) -> set[Run]:
    """A monitor on an evaluation's environment writes the same kind of file as one on the training's."""
    monitors = [log for log in logs if log.has_episodes and len(log.times)]
    trained = {log.label for log in logs if not log.in_eval_folder}
    curves = [log.evaluations for log in logs if log.evaluations]
    by_name = {log for log in monitors if log.in_eval_folder and (not log.labelled or log.label in trained)}
    return by_name | {log for log in monitors if any(are_evaluations(log.scores, curve) for curve in curves)}


def _find_training(log: Run, better: list[Run]) -> Run | None:
    """:param better: The runs that have a better source than ``log``."""

    def evidence(run: Run) -> tuple[bool, ...]:
        agree = log.source in (TENSORBOARD, PROGRESS) and _means_agree(log, run)
        return agree, training_name(log) == training_name(run), _overlap_in_time(log, run), log.label == run.label

    if found := [run for run in better if _belongs_to(log, run)]:
        return found[0] if len(found) == 1 else max(found, key=evidence)
    # A folder such as logs/eval names no training, so it is that of the one beside it, if there is only one.
    for run in better if log.in_eval_folder else []:
        ours, theirs = training_name(log), training_name(run)
        if theirs[: len(ours)] == ours or (log.has_episodes and ours[: len(theirs)] == theirs):
            found.append(run)
    return found[0] if len(found) == 1 else None


def _belongs_to(log: Run, run: Run) -> bool:
    if log.label and log.seed is not None and (log.label, log.seed) == (run.label, run.seed):
        return True
    # SB3 numbers the event files of every training that has the same name.
    if training_name(log) == training_name(run) and (log.source != TENSORBOARD or _overlap_in_time(log, run)):
        return True
    if log.source in (TENSORBOARD, PROGRESS):
        return _means_agree(log, run)
    return Path(log.path).absolute().parent == Path(run.path).absolute() or are_evaluations(log.scores, run.evaluations)


def _may_have_opened(run: Run, log: Run) -> bool:
    """A training opens its monitors, then its event file, then ends its first episode, and then logs its first mean."""
    first_end = run.started + (run.first_end or 0)
    if log.source != TENSORBOARD or not (len(log.times) and run.started <= log.started <= first_end <= log.times[0]):
        return False
    if run.policy == UNKNOWN:
        is_named_alike = log.label == run.label or has_default_log_name(log)
    else:
        is_named_alike = bool(run.event_folder) and Path(log.path).absolute().match(run.event_folder)
    return is_named_alike and _means_follow(log, run, np.arange(len(log.scores)))


def _means_agree(log: Run, run: Run) -> bool:
    """Whether they follow from the run's through enough different values to be evidence."""
    points = np.sort(np.unique(log.scores[log.steps <= 1.1 * run.length], return_index=True)[1])
    return len(points) > 2 and _means_follow(log, run, points)


def _means_follow(log: Run, run: Run, points: np.ndarray) -> bool:
    """Whether the first and the last of these logged means follow from the run's. One seed's methods share their warm-up."""
    means, counts = running_mean(run), np.searchsorted(run.steps, log.steps)

    def share_found(points: np.ndarray) -> float:
        # A monitor's steps leave out unfinished episodes, and count Atari's no-op starts.
        near = (means[max(int(0.97 * counts[point]) - 128, 0) : int(1.03 * counts[point]) + 2] for point in points)
        gaps = [np.abs(own - log.scores[point]).min(initial=np.inf) for own, point in zip(near, points, strict=True)]
        return float(np.mean(gaps <= 1e-6 * (1 + np.abs(log.scores[points]))))

    # Episodes that end together may be logged in either order, which matters once some have left the window.
    return share_found(points[:20]) >= 0.8 and share_found(points[-20:]) > 0.6


def _was_overwritten(run: Run, log: Run) -> bool:
    """A script that resumes in the same folder overwrites its monitor files, and adds to its event files."""
    return run.has_episodes and log.source == TENSORBOARD and _overlap_in_time(log, run) and log.times[0] < run.started


def _count_from_resume(run: Run, log: Run, notes: list[str]) -> None:
    step = int(log.steps[log.times < run.started][-1])
    run.steps, run.length = run.steps + step, run.length + step
    for name, own in run.metrics.items():
        run.metrics[name] = own._replace(steps=own.steps + step) if own.source == MONITOR else own
    notes.append(
        f"Warning: {run.path} lacks its episodes before step {step:,}, as when a resume overwrites the monitor files, "
        f"so its Learning Speed leaves those out. {log.path} has the whole curve."
    )


def _take_over(run: Run, log: Run) -> None:
    """Add what only ``log`` has to its training's run."""
    run.eval_curve = run.eval_curve or log.evaluations
    if not log.has_episodes:
        # A script that is run again replaces its monitor files, but leaves its earlier event files.
        columns = {name: own for name, own in run.metrics.items() if own.source == MONITOR}
        run.metrics = (run.metrics | log.metrics if _overlap_in_time(log, run) else log.metrics | run.metrics) | columns
    elif len(run.times):
        # Episodes between which the training logged nothing are one evaluation, at the last step that it had logged.
        steps, which = np.unique(np.append(0, run.steps)[np.searchsorted(np.sort(run.times), log.times)], return_inverse=True)
        counts, successes = np.bincount(which), log.metrics.get(SUCCESS[0])
        run.eval_curve = run.eval_curve or np.column_stack([steps, np.bincount(which, log.scores) / counts]).tolist()
        if successes and len(successes.steps) == len(which):
            run.metrics.setdefault(SUCCESS[2], Series(steps, np.bincount(which, successes.values) / counts, EVALUATIONS))


def _warn_of_unclear_names(runs: list[Run], notes: list[str]) -> None:
    """attn_val beside attn may be a method of its own, or its evaluations. It counts as the first."""

    def without_unclear_words(run: Run) -> tuple[str, ...]:
        return tuple(itertools.filterfalse(_UNCLEAR_WORD.fullmatch, training_name(run)))

    unclear = [run for run in runs if any(map(_UNCLEAR_WORD.fullmatch, words(Path(run.path).name)))]
    others = {without_unclear_words(run): run for run in runs if run not in unclear}
    for run in (run for run in unclear if run.has_episodes and not run.archived):
        if (other := others.get(without_unclear_words(run))) and (not run.labelled or run.label == other.label):
            notes.append(
                f"Warning: {run.path} counts as a training. If it holds the evaluations of {other.path}, end its name in "
                "eval. If not, a LABEL=PATH of its own says so."
            )
