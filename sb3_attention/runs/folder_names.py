"""What a path says about a run that has no records: its environment, its method, its seed and what it logs."""

import functools
import os
import re
from pathlib import Path

import gymnasium as gym

from sb3_attention.registry import ALGORITHMS
from sb3_attention.runs.atari import game_of
from sb3_attention.runs.folder import is_event_file
from sb3_attention.runs.run import PROGRESS, TENSORBOARD, Run

SEED_FOLDER = re.compile(r"run[-_ ]?\d+|(.*?)(?:[-_ ]?seed[-_= ]?|(?:^|[-_ ])s)(\d+)", re.IGNORECASE)
# The same, or with more words after the seed.
_SEED_WITHIN = re.compile(rf"{SEED_FOLDER.pattern}([-_ ][a-z].*)?", re.IGNORECASE)
EVAL_WORD = r"eval(uations?|uate|s)?"
# Words that say what a log is for, and not whose it is.
_KIND_WORD = r"train(ing)?|(monitor|log|logger|env|result|model|checkpoint)s?|best|final|tb|tensorboard|progress|csv"
# The folders that a label leaves out.
_KIND_FOLDER = re.compile(rf"(monitors?|tb|tensorboard|{EVAL_WORD})([-_]?logs?)?", re.IGNORECASE)
_PROGRESS_FOLDER = re.compile(r"(progress|csv)([-_]?logs?)?", re.IGNORECASE)
_DEFAULT_LOG_NAMES = {algorithm.class_name for algorithm in ALGORITHMS.values()}
_TAKEN_FOR_SEEDS = "Folders {} and so on are taken for seeds. If they are not, name each with LABEL=PATH."


@functools.lru_cache(4096)
def words(name: str) -> tuple[str, ...]:
    """evalEnv_s0 has eval, env, s and 0."""
    return tuple(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def names_evaluations(name: str) -> bool:
    """Whether a file's or a folder's name ends in eval, as ppo_eval, eval_logs and eval_s0 do. eval_freq_10 does not."""
    own = [word for word in words(name) if not re.fullmatch(rf"{_KIND_WORD}|s|seed|\d+", word)]
    return bool(own and re.fullmatch(EVAL_WORD, own[-1]))


def training_name(run: Run) -> tuple[str, ...]:
    """The words of its path that all the logs of one training share: asf_s0, tb/asf_s0_1 and eval/asf_0 have the same."""
    path = os.path.abspath(run.path)
    return _without_kinds(re.sub(r"_\d+$", "", path) if run.source == TENSORBOARD else path)


@functools.lru_cache(4096)
def _without_kinds(path: str) -> tuple[str, ...]:
    path = re.sub(r"(?i)(?<![a-z])(seed[-_= ]?|s)(?=\d)", " ", path)
    return tuple(word for word in words(path) if not re.fullmatch(f"{_KIND_WORD}|{EVAL_WORD}", word))


def env_in_path(path: Path, given: str | None) -> str | None:
    """
    The id in the innermost folder that ends in a known one, with or without the zoo's number, as ppo_CartPole-v1_1 does.

    :param given: The user's, which comes next. A name such as attn-v2 comes last.
    """
    names = [match[1] for part in reversed(path.resolve().parts) if (match := re.fullmatch(r"(.+-v\d+)(_\d+)?", part))]
    endings = (name[start.end() :] for name in names for start in re.finditer("^|[_ ]", name))
    known = (env for env in endings if env in gym.registry or (game_of(env) and "_" not in env))
    return next(known, given or next(iter(names), None))


def name_after_folder(run: Run, root: Path, labelled: bool, notes: list[str]) -> None:
    """
    Set a run's seed and label. Runs are seeds of one method only if their paths differ in just a seed or the environment.

    :param root: The path that the user gave. The label is made of the folders under it.
    :param labelled: Whether the user gave a label, which then stays.
    """
    path, under_root = Path(run.path).resolve(), Path(run.path).relative_to(root).parts
    run.in_eval_folder = any(map(names_evaluations, under_root or [path.name]))
    parts, top = list(path.parts), len(path.parts) - len(under_root)
    if not run.has_episodes and any(is_event_file(file.name) for file in path.iterdir()):
        parts[-1] = _without_counter(path)
    had_counter = parts[-1] != path.name
    env_names = [name.lower() for name in (run.env.replace("/", "-"), run.env.split("-v")[0], game_of(run.env) or run.env)]
    names = {}
    for depth, part in enumerate(parts):
        if (match := _SEED_WITHIN.fullmatch(part)) and depth >= min(top - 1, len(parts) - 3):
            run.seed, part = int(match[2]) if match[2] else run.seed, f"{match[1] or ''}{match[3] or ''}".lstrip("-_ ")
        part = re.sub(rf"(?<=.)[-_ ]{re.escape(run.env)}$", "", part)
        is_kind = _KIND_FOLDER.fullmatch(part) or (run.source == PROGRESS and _PROGRESS_FOLDER.fullmatch(part))
        if part and not is_kind and re.sub(r"_\d+$", "", part).lower() not in env_names:
            names[depth] = part
    if labelled:
        return
    is_default_name = had_counter and parts[-1] in _DEFAULT_LOG_NAMES
    if run.seed is None and _is_one_of_a_count(path):
        notes.append(_TAKEN_FOR_SEEDS.format("numbered 0, 1, 2"))
        names.popitem()
    elif is_default_name and run.seed is None and sum(depth >= top for depth in names) < 2:
        notes.append(f"Folders such as {parts[-1]}_1 do not name their method. LABEL=PATH makes them seeds of one.")
        names[len(parts) - 1] = path.name
    else:
        if had_counter and run.seed is None and not path.name.endswith("_0"):
            notes.append(_TAKEN_FOR_SEEDS.format("that end in _1, _2"))
        if is_default_name and len(_DEFAULT_LOG_NAMES & {each.name.split("_")[0] for each in path.parent.iterdir()}) < 2:
            # The method is in the folders above it, unless another algorithm logged there too.
            names.popitem()
    run.label = "/".join(name for depth, name in names.items() if depth >= top) or names[max(names)]
    # Namesakes under two paths are two methods.
    run.settings["folder"] = "/".join([*names.values()][-3:])


def has_default_log_name(run: Run) -> bool:
    """Whether its label is no more than SB3's PPO_1 or the like, which says nothing of its method."""
    return re.sub(r"_\d+$", "", run.label) in _DEFAULT_LOG_NAMES


def _without_counter(folder: Path) -> str:
    """SB3 adds _1 to ``tb_log_name``, the next free number, or _0 for a part. seed_1 and batch_64 have no such counter."""
    match = re.fullmatch(r"(.+)_(\d+)", folder.name)
    if match is None or SEED_FOLDER.fullmatch(folder.name):
        return folder.name
    name, number = match[1], int(match[2])
    is_counted = any(folder.with_name(f"{name}_{other}").is_dir() for other in (number - 1, number + 1))
    return name if number <= 1 or is_counted or name in _DEFAULT_LOG_NAMES or SEED_FOLDER.fullmatch(name) else folder.name


def _is_one_of_a_count(folder: Path) -> bool:
    """0, 1, 2 are seeds. 64, 128, 256 are values of something."""
    if not folder.name.isdecimal():
        return False
    numbers = sorted(int(other.name) for other in folder.parent.iterdir() if other.name.isdecimal())
    return numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1
