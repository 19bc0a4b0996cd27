"""From a folder of logs to a run, by the best source in it."""

import contextlib
import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.runs.episodes import read_episodes, training_files
from sb3_attention.runs.errors import noting_errors, reading
from sb3_attention.runs.folder import EVALUATION, EVALUATIONS_FILE, PROGRESS_FILE, STUDY_RECORD, RunFolder, read_record
from sb3_attention.runs.folder_names import names_evaluations
from sb3_attention.runs.records import parent_of, planned_steps, policy_of, settings_of
from sb3_attention.runs.run import (
    EVALUATION_TAG,
    EVALUATIONS,
    LENGTH,
    PROGRESS,
    SUCCESS,
    TENSORBOARD,
    TRAINING_TAG,
    UNKNOWN,
    Run,
    Series,
)
from sb3_attention.runs.scalars import Curves, main_tag, read_events, read_progress

# Unpacked, for a model's settings and for each file of evaluations. They take kilobytes.
MAX_EXTRA_BYTES = 100_000_000
NO_RETURNS = f"has no finished episodes, no {TRAINING_TAG} in a log and no evaluations"
# Each tag that EvalCallback logs, and its array in evaluations.npz.
_EVALUATED = {EVALUATION_TAG: "results", SUCCESS[2]: "successes", LENGTH[2]: "ep_lengths"}


def read_run(path: Path, notes: list[str], env: str = UNKNOWN) -> Run:
    """
    Read a zoo run folder or a bare folder of logs, from the best source in it. The label is empty unless a study gave one.

    :param notes: Gets a line for whatever is left out or assumed.
    :param env: The environment, if the files do not name it.
    :raises InputError: If nothing can be made of the folder.
    """
    folder, study = RunFolder.read(path), read_record(path / STUDY_RECORD)
    run, args = _read_scores(folder, str(folder.args.get("env") or env), notes), folder.args
    try:
        return dataclasses.replace(
            run,
            label=str(study.get("label", "")),
            algo=str(args.get("algo") or UNKNOWN),
            policy=policy_of(folder, run.env),
            own_name=str(args.get("policy_name") or ""),
            seed=None if args.get("seed") is None else int(args["seed"]),
            length=_trained_steps(folder, run.length) if run.has_episodes else run.length,
            settings=settings_of(folder),
            evaluation=_read_evaluation(path / EVALUATION, notes),
            lost_replay_buffer=bool(study.get("lost_replay_buffer")),
            id=str(args.get("run_id") or ""),
            parent=parent_of(folder),
            event_folder=f"{run.env.replace('/', '-')}/{study.get('tensorboard', '*')}" if args.get("tensorboard_log") else "",
            aliases=[f"{args['log_folder']}/{args.get('algo')}/{path.resolve().name}"] if args.get("log_folder") else [],
        )
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{path} has records that the zoo would not write: {error}") from error


def are_evaluations(scores: np.ndarray, curve: list[list[float]]) -> bool:
    """Whether these scores, in equal groups, are what the curve's evaluations averaged. Constant ones show nothing."""
    if len(curve) < 2 or len(scores) % len(curve):
        return False
    means = scores.reshape(len(curve), -1).mean(axis=1)
    return np.allclose(means, [mean for _, mean in curve], rtol=1e-6) and len(np.unique(scores)) > 2


def _read_scores(folder: RunFolder, env: str, notes: list[str]) -> Run:
    files = training_files(folder.path, notes)
    run = read_episodes(folder, files, env, notes) if files else None
    logged = _read_scalars(folder.path, notes, has_episodes=run is not None)
    metrics: dict[str, Series] = {}
    # A better source replaces a worse one.
    for source, curves in reversed(logged.items()):
        for tag, points in curves.items():
            steps, values, *_ = map(np.array, zip(*points, strict=True))
            metrics[tag] = Series(steps, values, EVALUATIONS if tag in _EVALUATED else source)
    metrics |= _read_evaluations(folder.path / EVALUATIONS_FILE, notes)
    eval_curve = metrics.pop(EVALUATION_TAG).pairs() if EVALUATION_TAG in metrics else []
    # A monitor beside evaluations may be their own.
    if run and (are_evaluations(run.scores, eval_curve) or (eval_curve and names_evaluations(folder.path.name))):
        env, run = run.env, None
    if run is None:
        run = _run_of_means(folder.path, logged, eval_curve)
        run.env = env
    elif not folder.records:
        means = next((curves[TRAINING_TAG] for curves in logged.values() if TRAINING_TAG in curves), [])
        run.first_steps = [point.step for point in means[:2]]
    run.eval_curve = [] if run.source == EVALUATIONS else eval_curve
    run.metrics = {name: series for name, series in metrics.items() if (np.diff(series.steps) >= 0).all()} | run.metrics
    return run


def _read_scalars(path: Path, notes: list[str], has_episodes: bool) -> dict[str, Curves]:
    """What SB3's logger wrote, by source, best first."""
    logged = {}
    try:
        logged[TENSORBOARD] = read_events(path, notes)
    except InputError as error:
        if not has_episodes:
            raise
        notes.append(f"{error}. Its event files are left out.")
    if (path / PROGRESS_FILE).exists():
        # It may be another library's.
        with noting_errors(notes):
            logged[PROGRESS] = read_progress(path / PROGRESS_FILE)
    return logged


def _run_of_means(path: Path, logged: dict[str, Curves], eval_curve: list[list[float]]) -> Run:
    """Without monitor files: the running means in TensorBoard or progress.csv, or else the evaluations, or else no scores."""
    sources = [source for source, curves in logged.items() if TRAINING_TAG in curves]
    if eval_curve and not sources:
        steps, scores = np.array(eval_curve).T
        # A callback that is used for a second learn() appends to its lists, and its steps may start again.
        if (np.diff(steps) < 0).any():
            raise InputError(f"The steps in {path / EVALUATIONS_FILE} start again, so it holds several runs")
        run = Run(str(path), steps.astype(np.int64), scores, int(steps[-1]), EVALUATIONS)
    elif source := next(filter(logged.get, sources or logged), None):
        steps, scores, times, started = map(np.array, zip(*logged[source][str(main_tag(logged[source]))], strict=True))
        scores = scores if sources else np.full(len(steps), np.nan)
        run = Run(str(path), steps, scores, int(steps[-1]), source, started=float(started[0]), times=times[times > 0])
    else:
        raise InputError(f"{path} {NO_RETURNS}")
    run.first_steps = run.steps[:2].tolist()
    return run


def _check_unpacked_size(file: zipfile.ZipFile, names: list[str]) -> None:
    if sum(file.getinfo(name).file_size for name in names) > MAX_EXTRA_BYTES:
        raise ValueError(f"it unpacks to over {MAX_EXTRA_BYTES // 10**6} MB")


def _trained_steps(folder: RunFolder, logged: int) -> int:
    # A model's step count is plain JSON. It tells a finished run from one that Ctrl-C saved under the same name.
    if folder.final_model:
        with contextlib.suppress(InputError), reading(folder.final_model), zipfile.ZipFile(folder.final_model) as model:
            _check_unpacked_size(model, ["data"])
            return int(json.loads(model.read("data"))["num_timesteps"])
    planned = planned_steps(folder)
    return planned if abs(logged - planned) <= 0.05 * planned else logged


def _read_evaluation(path: Path, notes: list[str]) -> dict[str, float]:
    if path.exists():
        with noting_errors(notes), reading(path, MAX_EXTRA_BYTES):
            stored = dict(json.loads(path.read_bytes()))
            return {key: float(stored[key]) for key in ("mean", "std", "episodes", "steps", *stored.keys() & {"success_rate"})}
    return {}


def _read_evaluations(path: Path, notes: list[str]) -> dict[str, Series]:
    """Each evaluation's means, under the tags that EvalCallback logs them by."""
    found = {}
    if path.exists():
        with noting_errors(notes), reading(path), zipfile.ZipFile(path) as file:
            _check_unpacked_size(file, file.namelist())
            with np.load(path, allow_pickle=False) as arrays:
                for tag, key in _EVALUATED.items():
                    # An evaluation in which no episode told of success adds no row to the successes.
                    if tag == EVALUATION_TAG or (key in arrays and len(arrays[key]) == len(arrays["timesteps"])):
                        curve = np.column_stack([arrays["timesteps"], arrays[key].mean(axis=1)]).astype(float)
                        if not np.isfinite(curve).all():
                            raise ValueError(f"some of its {key} are not numbers")
                        found[tag] = Series(curve[:, 0].astype(np.int64), curve[:, 1], EVALUATIONS)
    return found
