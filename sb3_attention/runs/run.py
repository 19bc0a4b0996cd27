"""One training run: what it was, and how each episode scored."""

import contextlib
import json
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.registry import NETWORKS
from sb3_attention.runs.atari import atari_wrapper_kwargs, game_of
from sb3_attention.runs.folder import EVALUATION, STUDY_RECORD, RunFolder, read_record
from sb3_attention.runs.monitor import monitor_files, read_monitor

UNKNOWN = "unknown"
LINEAR_SCHEDULE = r"lin(?:ear)?_"
# Unpacked, for a model's settings and for each file of evaluations. They take kilobytes.
MAX_EXTRA_BYTES = 100_000_000


@dataclass
class Run:
    """
    :param steps: The agent's steps up to the end of each episode, over all environments.
    :param scores: Each episode's raw score.
    :param length: The steps trained. The episodes' own sum leaves out unfinished games and counts no-op starts.
    :param settings: Whatever, besides the algorithm and the policy, makes it another method than its neighbour.
    :param started: When it began, in seconds since 1970.
    :param evaluation: What ``sb3-attention evaluate`` stored.
    :param eval_curve: The zoo's evaluations during training, as pairs of step and mean score.
    :param first_end: The seconds from ``started`` to the end of the first episode. With ``started``, it names the run.
    :param aliases: Other paths by which ``-i`` may have named it: where the zoo wrote it, and where its copies lie.
    :param parent: For a run continued with ``-i``: the ``model``'s path, and if known its ``steps`` and when its
        run ``started``.
    :param parts: For a run joined to its parents: the runs as they were logged.
    """

    label: str
    env: str
    algo: str
    policy: str
    seed: int | None
    path: str
    steps: np.ndarray
    scores: np.ndarray
    length: int
    settings: dict[str, Any] = field(default_factory=dict)
    started: float = 0.0
    evaluation: dict[str, Any] = field(default_factory=dict)
    eval_curve: list[list[float]] = field(default_factory=list)
    first_end: float | None = None
    aliases: list[str] = field(default_factory=list)
    parent: dict[str, Any] = field(default_factory=dict)
    parts: tuple["Run", ...] = ()

    @property
    def lacks_history(self) -> bool:
        """Whether it began from a trained model, whose episodes are not among its own."""
        return bool(self.settings.get("pretrained"))


def read_run(path: Path, notes: list[str]) -> Run:
    """
    Read a zoo run folder or a bare folder of monitor files. The label is empty unless a study gave one.

    :param notes: Gets a line for whatever is left out or assumed.
    :raises InputError: If nothing can be made of the folder.
    """
    folder, monitors, unread = RunFolder.read(path), [], []
    for file in monitor_files(path, notes):
        try:
            monitors.append(read_monitor(file, notes))
        except InputError as error:
            unread.append(str(error))
    if not sum(len(monitor.scores) for monitor in monitors):
        raise InputError(unread[0] if unread else f"{path} has no finished episodes")
    notes += [f"Warning: {error}. Its run goes on without it, and so counts too few steps." for error in unread]
    env_ids = {monitor.env_id for monitor in monitors if monitor.env_id}
    if len(env_ids) > 1:
        raise InputError(f"{path} mixes the monitor files of {' and '.join(sorted(env_ids))}. Give each run a folder")
    env = str(folder.args.get("env") or next(iter(env_ids), UNKNOWN))
    started = min(monitor.t_start for monitor in monitors)
    ends = np.concatenate([monitor.t_start + monitor.times for monitor in monitors])
    order = ends.argsort(kind="stable")
    steps = np.concatenate([monitor.lengths for monitor in monitors])[order].cumsum() // _frame_skip(folder, env, notes)
    try:
        seed = folder.args.get("seed")
        return Run(
            label=str(read_record(path / STUDY_RECORD).get("label", "")),
            env=env,
            algo=str(folder.args.get("algo") or UNKNOWN),
            policy=_policy(folder, env),
            seed=None if seed is None else int(seed),
            path=str(path),
            steps=steps,
            scores=np.concatenate([monitor.scores for monitor in monitors])[order],
            length=_length(folder, int(steps[-1])),
            settings=_settings(folder),
            started=started,
            evaluation=_evaluation(path / EVALUATION, notes),
            eval_curve=_eval_curve(path / "evaluations.npz", notes),
            first_end=round(float(ends.min() - started), 6),
            aliases=_written_at(folder),
            parent=_parent(folder),
        )
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{path} has records that the zoo would not write: {error}") from error


def _frame_skip(folder: RunFolder, env: str, notes: list[str]) -> int:
    """A monitor lies under ``AtariWrapper``, and so counts what that skips."""
    if folder.config:
        wrapper = atari_wrapper_kwargs(folder.config)
        return 1 if wrapper is None else int(wrapper.get("frame_skip", 4))
    if game_of(env) is None:
        return 1
    notes.append("Atari runs without a config.yml are taken to log four frames a step, as under make_atari_env.")
    return 4


def _policy(folder: RunFolder, env: str) -> str:
    if folder.args.get("policy"):
        return str(folder.args["policy"])
    named, kwargs = str(folder.config.get("policy", UNKNOWN)), str(folder.config.get("policy_kwargs", ""))
    variant = re.search(r"""variant['"]?\s*[=:]\s*['"](\w+)""", kwargs)
    if named.startswith("sb3_attention."):
        found = next((name for name, network in NETWORKS.items() if named.endswith(f".{network.class_name}")), None)
        if named.endswith("ASFPolicy") and found != "san-asf":
            return "state-attention" if re.search(r"per_action\W+False", kwargs) else "asf"
        return found or (variant[1].lower() if variant else "baseline")
    is_stock = re.fullmatch(r"(stable_baselines3\..*|sb3_contrib\..*|(Mlp|Cnn|MultiInput|Linear)(Lstm)?Policy)", named)
    if not is_stock or (named.startswith("Mlp") and atari_wrapper_kwargs(folder.config) is not None and game_of(env)):
        return named
    extractor = re.search(r"""features_extractor_class['"]?\s*[=:]\s*(?:\w+\()?['"]?([\w.]+)""", kwargs)
    name = extractor[1].split(".")[-1] if extractor else "NatureCNN"
    if name == "SelfAttentionCNN":
        return variant[1].lower() if variant else "san"
    return "baseline" if name in ("NatureCNN", "FlattenExtractor", "CombinedExtractor") else name


def _planned_steps(folder: RunFolder) -> int:
    """``config.yml`` ignores ``-n``."""
    return int(float(max(folder.args.get("n_timesteps") or 0, 0) or folder.config.get("n_timesteps") or 0))


def _written_at(folder: RunFolder) -> list[str]:
    logs = folder.args.get("log_folder")
    return [f"{logs}/{folder.args.get('algo')}/{folder.path.resolve().name}"] if logs else []


def _parent(folder: RunFolder) -> dict[str, Any]:
    """The zoo records the path that ``-i`` was given. Our ``train`` adds what does not depend on a path."""
    if not folder.args.get("trained_agent"):
        return {}
    known = dict(folder.args.get("parent") or {})
    return {
        "model": str(folder.args["trained_agent"]),
        **{key: float(known[key]) for key in ("started", "steps") if key in known},
    }


def _check_unpacked_size(file: zipfile.ZipFile, names: list[str]) -> None:
    if sum(file.getinfo(name).file_size for name in names) > MAX_EXTRA_BYTES:
        raise ValueError(f"it unpacks to over {MAX_EXTRA_BYTES // 10**6} MB")


def _length(folder: RunFolder, logged: int) -> int:
    # A model's step count is plain JSON. It tells a finished run from one that Ctrl-C saved under the same name.
    with (
        contextlib.suppress(OSError, ValueError, KeyError, RecursionError, zipfile.BadZipFile),
        zipfile.ZipFile(folder.final_model or "") as model,
    ):
        _check_unpacked_size(model, ["data"])
        return int(json.loads(model.read("data"))["num_timesteps"])
    planned = _planned_steps(folder)
    return planned if abs(logged - planned) <= 0.05 * planned else logged


def _settings(folder: RunFolder) -> dict[str, Any]:
    settings = {key: value for key, value in folder.config.items() if key not in ("policy", "n_timesteps", "callback")}
    if any(re.match(LINEAR_SCHEDULE, str(value)) for value in settings.values()):
        # The length of a run sets the pace of its schedules.
        settings["n_timesteps"] = _planned_steps(folder)
    extra = {
        "env_kwargs": folder.env_kwargs,
        "native_env": folder.args.get("native_env"),
        "precision": folder.args.get("precision") == "bf16" and "bf16",
        "pretrained": bool(folder.args.get("trained_agent")),
    }
    # Through JSON, so that a run compares equal to itself from an archive.
    return json.loads(json.dumps(settings | {key: value for key, value in extra.items() if value}, default=str))


def _evaluation(path: Path, notes: list[str]) -> dict[str, Any]:
    try:
        if path.exists() and path.stat().st_size > MAX_EXTRA_BYTES:
            raise ValueError(f"it is over {MAX_EXTRA_BYTES // 10**6} MB")
        stored = json.loads(path.read_bytes()) if path.exists() else None
        return {key: float(stored[key]) for key in ("mean", "std", "episodes", "steps")} if stored else {}
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        notes.append(f"Cannot read {path}: {error!r}.")
        return {}


def _eval_curve(path: Path, notes: list[str]) -> list[list[float]]:
    if not path.exists():
        return []
    try:
        with zipfile.ZipFile(path) as file:
            _check_unpacked_size(file, file.namelist())
        with np.load(path, allow_pickle=False) as arrays:
            return np.column_stack([arrays["timesteps"], arrays["results"].mean(axis=1)]).astype(float).tolist()
    except (OSError, ValueError, KeyError, TypeError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        notes.append(f"Cannot read {path}: {error}.")
        return []
