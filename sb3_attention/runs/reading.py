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
from sb3_attention.runs.run import EVALUATIONS, PROGRESS, TENSORBOARD, UNKNOWN, Run
from sb3_attention.runs.scalars import EVALUATION_TAG, TRAINING_TAG, read_events, read_progress

# Unpacked, for a model's settings and for each file of evaluations. They take kilobytes.
MAX_EXTRA_BYTES = 100_000_000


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
    eval_curve = _read_eval_curve(folder.path / EVALUATIONS_FILE, notes)
    if not (files := training_files(folder.path, notes)):
        return _read_means(folder.path, env, eval_curve, notes)
    run = read_episodes(folder, files, env, notes)
    # A monitor beside evaluations.npz may be that of the evaluations.
    if are_evaluations(run.scores, eval_curve) or (eval_curve and names_evaluations(folder.path.name)):
        return _read_means(folder.path, run.env, eval_curve, notes)
    if not folder.records:
        with contextlib.suppress(InputError):
            (means,) = read_events(folder.path, [TRAINING_TAG], [], records=200)
            means = means or read_progress(folder.path / PROGRESS_FILE, [TRAINING_TAG])[0]
            run.first_steps = [point.step for point in means[:2]]
    return dataclasses.replace(run, eval_curve=eval_curve)


def _read_means(path: Path, env: str, eval_curve: list[list[float]], notes: list[str]) -> Run:
    """Without monitor files: the running means in TensorBoard or progress.csv, or else the evaluations."""
    source, tags = TENSORBOARD, [TRAINING_TAG, EVALUATION_TAG]
    means, evaluations = read_events(path, tags, notes)
    if not means and (path / PROGRESS_FILE).exists():
        # It may be another library's.
        with noting_errors(notes):
            source, (means, in_progress) = PROGRESS, read_progress(path / PROGRESS_FILE, tags)
            evaluations = evaluations or in_progress
    eval_curve = eval_curve or [[float(point.step), point.value] for point in evaluations]
    if means:
        steps, scores, times, _ = map(np.array, zip(*means, strict=True))
        run = Run(str(path), steps, scores, means[-1].step, source, env=env, eval_curve=eval_curve, started=means[0].started)
        return dataclasses.replace(run, times=times[times > 0], first_steps=steps[:2].tolist())
    if not eval_curve:
        raise InputError(f"{path} has no finished episodes, no {TRAINING_TAG} in a log and no evaluations")
    steps, scores = np.array(eval_curve).T
    # A callback that is used for a second learn() appends to its lists, and its steps may start again.
    if (np.diff(steps) < 0).any():
        raise InputError(f"The steps in {path / EVALUATIONS_FILE} start again, so it holds several runs")
    steps = steps.astype(np.int64)
    return Run(str(path), steps, scores, int(steps[-1]), EVALUATIONS, env=env, first_steps=steps[:2].tolist())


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
            stored = json.loads(path.read_bytes())
            return {key: float(stored[key]) for key in ("mean", "std", "episodes", "steps")}
    return {}


def _read_eval_curve(path: Path, notes: list[str]) -> list[list[float]]:
    if path.exists():
        with noting_errors(notes), reading(path), zipfile.ZipFile(path) as file:
            _check_unpacked_size(file, file.namelist())
            with np.load(path, allow_pickle=False) as arrays:
                curve = np.column_stack([arrays["timesteps"], arrays["results"].mean(axis=1)]).astype(float)
            if not np.isfinite(curve).all():
                raise ValueError("some of its scores are not numbers")
            return curve.tolist()
    return []
