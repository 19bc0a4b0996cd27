"""Finding the runs under some paths, each one once, and labelling their methods."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.runs.archive import ARCHIVE, read_archive
from sb3_attention.runs.atari import game_of
from sb3_attention.runs.folder import find_run_folders
from sb3_attention.runs.run import UNKNOWN, Run, read_run

_SEED_FOLDER = re.compile(r"(?:(?:run[-_ ]?)?\d+|(.*?)[-_ ]?seed[-_= ]?(\d+))", re.IGNORECASE)
_LONGEST_SUFFIX = 48


def collect(sources: Sequence[str], notes: list[str], ignore: Path | None = None) -> list[Run]:
    """
    :param sources: Each is ``PATH`` or ``LABEL=PATH``.
    :param notes: Gets a line for whatever is left out.
    :param ignore: An archive that counts only if it is named: the one that this report replaces.
    """
    # Labelled paths go first, so that they keep a run that a wider path holds too.
    parsed = sorted(map(_parse, sources), key=lambda source: not source[0])
    seen: set[Path] = set()
    from_folders: list[list[Run]] = []
    from_archives: list[list[Run]] = []
    for label, root in parsed:
        archives = [root] if root.is_file() else [path for path in sorted(root.rglob(ARCHIVE)) if path.resolve() != ignore]
        found = [*find_run_folders(root), *archives]
        if not found:
            notes.append(f"{root} holds no monitor files and no {ARCHIVE}.")
        for path in found:
            if path.resolve() in seen:
                notes.append(f"{path} was given more than once, and counts once.")
                continue
            seen.add(path.resolve())
            try:
                runs = read_archive(path) if path.is_file() else [read_run(path, notes)]
            except InputError as error:
                notes.append(f"{error}. It is left out.")
                continue
            for run in runs:
                if run.policy == UNKNOWN and path.is_dir():
                    _name_after_folder(run, root, labelled=bool(label or run.label))
                run.label = label or run.label
            (from_archives if path.is_file() else from_folders).append(runs)
    runs = _without_copies([[run for runs in from_folders for run in runs], *from_archives], notes)
    _label(runs, notes)
    return _without_copied_seeds(runs, notes)


def _parse(source: str) -> tuple[str, Path]:
    if Path(source).exists():
        return "", Path(source)
    # Both the label and the path may hold an equals sign.
    for match in re.finditer("=", source):
        path = Path(source[match.end() :]).expanduser()
        if source[match.end() :] and path.exists():
            return source[: match.start()].strip(), path
    raise InputError(f"{source} does not exist. Give a folder of logs or an {ARCHIVE}, optionally as LABEL=PATH.")


def _name_after_folder(run: Run, root: Path, labelled: bool) -> None:
    """With no records, runs are seeds of one method only if their paths differ in just a seed or the environment."""
    env_names = {
        name.lower() for name in (run.env, run.env.replace("/", "-"), run.env.split("-v")[0], game_of(run.env) or run.env)
    }
    parts, depth = Path(run.path).resolve().parts, len(Path(run.path).relative_to(root).parts)
    kept = []
    for index, part in enumerate(parts):
        if (match := _SEED_FOLDER.fullmatch(part)) and index >= len(parts) - 2:
            run.seed = int(match[2]) if match[2] else run.seed
            part = match[1] or ""
        if part and re.sub(r"_\d+$", "", part).lower() not in env_names:
            kept.append((index, part))
    if not labelled:
        run.label = "/".join(part for index, part in kept if index >= len(parts) - depth) or kept[-1][1]
        run.settings["folder"] = "/".join(part for _, part in kept[-3:])


def _without_copies(groups: Iterable[list[Run]], notes: list[str]) -> list[Run]:
    """An archive may hold a run that is also there as a folder, or in another archive."""
    kept: list[Run] = []

    def identity(run: Run) -> tuple:
        return run.env, run.algo, run.policy, run.seed, run.started, Path(run.path).name, run.scores[0]

    for runs in groups:
        known = set(map(identity, kept))
        new = [run for run in runs if identity(run) not in known]
        if len(new) < len(runs):
            notes.append(f"{len(runs) - len(new)} archived run(s) were already found elsewhere, and count once.")
        kept += new
    return kept


def _without_copied_seeds(runs: list[Run], notes: list[str]) -> list[Run]:
    kept = []
    first: dict[tuple, Run] = {}
    for run in runs:
        twin = first.setdefault((run.label, run.env, run.seed), run)
        if twin is run or run.seed is None:
            kept.append(run)
        elif np.array_equal(twin.scores[: len(run.scores)], run.scores):
            notes.append(f"{run.path} repeats the seed and the episodes of {twin.path}. It is left out.")
        else:
            notes.append(f"{run.path} and {twin.path} share seed {run.seed}, so they may not be independent.")
            kept.append(run)
    return kept


def described(run: Run) -> dict[str, Any]:
    return {"algo": run.algo, "policy": run.policy, **run.settings}


def differences(runs: Iterable[Run]) -> list[str]:
    """The settings in which runs on one environment differ."""
    by_env = defaultdict(list)
    for run in runs:
        by_env[run.env].append(described(run))
    keys = (key for group in by_env.values() for one in group for key in one if any(o.get(key) != one[key] for o in group))
    return list(dict.fromkeys(keys))


def _label(runs: list[Run], notes: list[str]) -> None:
    """Give every run a label, and never the same label to two methods."""
    several_algos = len({run.algo for run in runs} - {UNKNOWN}) > 1
    groups = defaultdict(list)
    for run in runs:
        groups[run.label or (f"{run.algo}/{run.policy}" if several_algos else run.policy)].append(run)
    for label, group in groups.items():
        # Hyperparameters may vary from one environment to the next. The algorithm and the policy may not.
        keys = [key for key in ("algo", "policy") if len({described(run)[key] for run in group}) > 1]
        variants = defaultdict(list)
        for run in group:
            variants[tuple(described(run)[key] for key in keys)].append(run)
        keys += dict.fromkeys(key for variant in variants.values() for key in differences(variant))
        suffixes = [", ".join(f"{key}={_shown(described(run).get(key))}" for key in keys) for run in group]
        numbers = {suffix: number for number, suffix in enumerate(sorted(Counter(suffixes)), 1)}
        too_long = max(map(len, suffixes)) > _LONGEST_SUFFIX
        for run, suffix in zip(group, suffixes, strict=True):
            run.label = f"{label} ({f'variant {numbers[suffix]}' if too_long else suffix})" if keys else label
        if keys:
            notes.append(f"The runs labelled {label} differ in {', '.join(keys)}, so they count as {len(numbers)} methods.")
        if too_long:
            notes += [f"{label} (variant {number}) has {suffix}." for suffix, number in numbers.items()]


def _shown(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "default" if value is None else value if isinstance(value, str) else json.dumps(value, sort_keys=True)
