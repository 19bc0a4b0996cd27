"""What a path says about a run that has no records: its environment, its method, its seed and what it logs."""

import functools
import os
import re
from collections import Counter
from pathlib import Path

from sb3_attention.registry import ALGORITHMS
from sb3_attention.runs.atari import game_of
from sb3_attention.runs.folder import is_event_file
from sb3_attention.runs.monitor import EVALUATION_WORD, TEST_WORD
from sb3_attention.runs.run import Run
from sb3_attention.runs.sources import EVALUATIONS, MONITOR, PROGRESS, TENSORBOARD

_SEED_FOLDER = re.compile(r"run[-_ ]?\d+|(.*?)(?:[-_ ]?seed[-_= ]?|(?:^|[-_ ])s)(\d+)", re.IGNORECASE)
# A folder that only says what kind of file it holds.
_TENSORBOARD_FOLDER = r"tb|tensorboard"
_KIND_FOLDER = {
    MONITOR: r"monitors?",
    TENSORBOARD: _TENSORBOARD_FOLDER,
    PROGRESS: rf"progress|csv|{_TENSORBOARD_FOLDER}",
    EVALUATIONS: rf"eval(uation)?s?|{_TENSORBOARD_FOLDER}",
}
_DEFAULT_LOG_NAMES = {algorithm.class_name for algorithm in ALGORITHMS.values()}
# Words that say what a log is for, and not whose it is.
_ROLE = re.compile(
    rf"{EVALUATION_WORD}|{TEST_WORD}|train(ing)?|(monitor|log|env|result|model|checkpoint)s?|best|final|{_TENSORBOARD_FOLDER}"
)
_PART_NUMBER = r"((?:(?:^|[-_ /])(?:part|iter|iteration|round|stage|phase|chunk|epoch|loop|steps?))?[-_ /]?\d+)"


@functools.lru_cache(4096)
def words(name: str) -> list[str]:
    """evalEnv_s0 has eval, env, s and 0."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _path_words(run: Run) -> list[str]:
    path = os.path.abspath(run.path)
    return words(re.sub(r"_\d+$", "", path) if run.source == TENSORBOARD else path)


def env_in_path(path: Path) -> str | None:
    return next(
        (match[1] for part in reversed(path.resolve().parts) if (match := re.fullmatch(r"(.+-v\d+)(_\d+)?", part))), None
    )


def name_after_folder(run: Run, root: Path, labelled: bool, notes: list[str]) -> None:
    """With no records, runs are seeds of one method only if their paths differ in just a seed or the environment."""
    path = Path(run.path).resolve()
    parts, depth = list(path.parts), len(Path(run.path).relative_to(root).parts)
    if run.source != MONITOR and path.is_dir() and any(is_event_file(file.name) for file in path.iterdir()):
        parts[-1] = _without_counter(path)
    env_names = {
        name.lower() for name in (run.env, run.env.replace("/", "-"), run.env.split("-v")[0], game_of(run.env) or run.env)
    }
    kept = []
    for index, part in enumerate(parts):
        if (match := _SEED_FOLDER.fullmatch(part)) and index >= len(parts) - max(depth + 1, 3):
            run.seed = int(match[2]) if match[2] else run.seed
            part = match[1] or ""
        is_kind = re.fullmatch(rf"({_KIND_FOLDER[run.source]})([-_]?logs?)?", part, re.IGNORECASE)
        if part and not is_kind and re.sub(r"_\d+$", "", part).lower() not in env_names:
            kept.append((index, part))
    if labelled:
        return
    if run.seed is None and _is_one_of_a_count(path):
        notes.append("Folders numbered 0, 1, 2 and so on are taken for seeds. If they are not, name each with LABEL=PATH.")
        kept.pop()
    elif parts[-1] != path.name and parts[-1] in _DEFAULT_LOG_NAMES:
        # SB3's default name: the method is in the folders above it, or nowhere.
        if run.seed is not None or any(index >= len(parts) - depth for index, _ in kept[:-1]):
            kept.pop()
        else:
            kept[-1] = (kept[-1][0], path.name)
            notes.append(f"Folders such as {parts[-1]}_1 do not name their method. LABEL=PATH makes them seeds of one.")
    if run.seed is None and parts[-1] != path.name and kept[-1][1] != path.name and not path.name.endswith("_0"):
        notes.append("Folders that end in _1, _2 and so on are taken for seeds. If they are not, name each with LABEL=PATH.")
    run.label = "/".join(part for index, part in kept if index >= len(parts) - depth) or kept[-1][1]
    run.settings["folder"] = "/".join(part for _, part in kept[-3:])


def _without_counter(folder: Path) -> str:
    """SB3 adds _1 to ``tb_log_name``, the next free number, or _0 for a part. seed_1 and batch_64 have no such counter."""
    match = re.fullmatch(r"(.+)_(\d+)", folder.name)
    if match is None or _SEED_FOLDER.fullmatch(folder.name):
        return folder.name
    name, number = match[1], int(match[2])
    is_counted = any(folder.with_name(f"{name}_{other}").is_dir() for other in (number - 1, number + 1))
    return name if number <= 1 or is_counted or name in _DEFAULT_LOG_NAMES or _SEED_FOLDER.fullmatch(name) else folder.name


def _is_one_of_a_count(folder: Path) -> bool:
    """0, 1, 2 are seeds. 64, 128, 256 are values of something."""
    numbers = (
        sorted(int(other.name) for other in folder.parent.iterdir() if other.name.isdecimal())
        if folder.name.isdecimal()
        else []
    )
    return bool(numbers) and numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1


def name_after_parts(run: Run, is_branch: bool) -> None:
    """
    asf_s0_iter1 and asf_s0_iter2 make seed 0 of asf, and so do asf_s0 and asf_s0_resumed. Others go by the last part's name.

    :param is_branch: Whether another run has the same first part, so that only its later names tell it apart.
    """
    keeps_name = not is_branch and extends_name(run.parts[-1], run.parts[0])

    def shared(names: list[str]) -> str:
        pieces = [re.split(_PART_NUMBER, name) for name in names]
        if len(set(names)) == 1 or any(each[::2] != pieces[0][::2] for each in pieces):
            return names[0 if keeps_name else -1]
        name = "".join(own[0] for own in zip(*pieces, strict=True) if len(set(own)) == 1).strip("-_ /")
        if (match := _SEED_FOLDER.fullmatch(name)) and match[1]:
            run.seed, name = int(match[2]), match[1]
        return name or re.sub(r"[-_ ]?\d+", "", names[0]) or names[0]

    run.label = shared([part.label for part in run.parts])
    if "folder" in run.settings:
        run.settings["folder"] = shared([part.settings.get("folder", "") for part in run.parts])


def seed_in_path(run: Run) -> str:
    """Also one in the middle of a name, as in asf_s0_part2."""
    return "".join(re.findall(r"(?<![a-z])(?:seed[-_= ]?|s)(\d+)", run.path, re.IGNORECASE)[-1:])


def _names(run: Run) -> Counter[str]:
    return Counter(filter(str.isalpha, _path_words(run)))


def likeness(one: Run, other: Run) -> tuple[int, int]:
    """By their paths' words wherever they stand, and then by what stands in the same place, numbers too."""
    ours, theirs = _names(one), _names(other)
    return -((ours - theirs) + (theirs - ours)).total(), sum(map(str.__eq__, _path_words(one), _path_words(other)))


def extends_name(log: Run, run: Run) -> bool:
    """As asf_resumed does that of asf."""
    return _names(run) < _names(log)


def differ_only_in(pattern: str, one: Run, other: Run) -> bool:
    paths = {os.path.abspath(run.path) for run in (one, other)}
    return len(paths) == 2 and len({re.sub(pattern, "", path, flags=re.IGNORECASE) for path in paths}) == 1


def lies_in(log: Run, run: Run) -> bool:
    return os.path.dirname(os.path.abspath(log.path)) == os.path.abspath(run.path)


def lies_beside(log: Run, run: Run) -> bool:
    """Whether it lies in the run's folder, or their paths differ only in such words as train and eval."""
    ours, theirs = ([word for word in _path_words(each) if not _ROLE.fullmatch(word)] for each in (log, run))
    return ours == theirs or lies_in(log, run)


def words_beyond(one: Run, other: Run) -> str:
    """Those of its path that the other's lacks."""
    return " ".join(Counter(_path_words(one)) - Counter(_path_words(other)))


def is_only_for_evaluation(run: Run) -> bool:
    """Whether a folder's name, such as eval or eval_logs, can mean nothing else."""
    return any(map(says_only_evaluation, [*run.label.split("/"), Path(run.path).name]))


def says_only_evaluation(name: str) -> bool:
    own = words(name)
    return all(_ROLE.fullmatch(word) or word.isdecimal() for word in own) and bool(re.search(EVALUATION_WORD, " ".join(own)))


def names_another_method(log: Run, run: Run) -> bool:
    """attn does beside mlp. PPO_1 does not, nor does any name beside logs."""
    known = "".join([*words(f"{run.label} {run.name} {run.env}"), *ALGORITHMS, *_DEFAULT_LOG_NAMES]).lower()
    is_nameless = run.label and all(map(_ROLE.fullmatch, words(run.label)))
    return not is_nameless and any(word.isalpha() and word not in known for word in words(log.label))
