"""Studies that began under an earlier release go on as they began, so that their seeds still compare."""

from pathlib import Path
from typing import Any

from sb3_attention.hyperparams_path import CONFS, HYPERPARAMS, named_conf
from sb3_attention.runs.folder import STUDY_RECORD, RunFolder, read_record
from sb3_attention.typed_numbers import number

# Version 2 gave the papers' files Baselines' value loss, and ASF's the authors' diversity term and annealing.
CONF_VERSION = 2
# Version 2 merges nested policy_kwargs, asks about unclear axes, and reads a stack of Discrete steps as rows.
RULES_VERSION = 2


def conf_version(conf: str | None, root: Path) -> int:
    """The version of the project's hyperparameter file under which the runs in a study's folder began."""
    name = (named_conf(conf) or Path(conf or "")).name
    for path in root.glob(f"*/*/*/{STUDY_RECORD}"):
        record = read_record(path)
        version = record.get("conf_version", 1) if _has_saved(record) else CONF_VERSION
        if version < CONF_VERSION and Path(RunFolder.read(path.parent).args.get("conf_file") or "").name == name:
            return version
    return CONF_VERSION


def conf_as_of(conf: str, version: int) -> str:
    """What one of the project's files held at an earlier version. Any other file stays as it is."""
    earlier = HYPERPARAMS / f"v{version}" / Path(conf).name
    return str(earlier) if Path(conf).resolve() in CONFS.values() and earlier.exists() else conf


def rules_version(method_folder: Path) -> int:
    """The version of the rules by which a method's networks were built, if any of its runs has saved."""
    records = map(read_record, method_folder.glob(f"*/*/{STUDY_RECORD}"))
    return next((record.get("rules_version", 1) for record in records if _has_saved(record)), RULES_VERSION)


def _has_saved(record: dict[str, Any]) -> bool:
    return record.get("state") == "finished" or bool(record.get("saved_steps"))


def skips_frames_once(folder: Path) -> bool:
    """Whether a run began with ``frameskip=1``. The first release let ids like ``Pong-v4`` skip frames twice."""
    return "frameskip" in RunFolder.read(folder).env_kwargs


def is_same_setting(old: Any, new: Any) -> bool:
    """An earlier record may have text that now reads as another type, and less of an object than its contents."""
    if isinstance(old, dict) and isinstance(new, dict):
        unrecorded = {"source"} - old.keys() if "object" in old else set()
        return old.keys() == new.keys() - unrecorded and all(is_same_setting(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(is_same_setting, old, new))
    if isinstance(old, str) and isinstance(new, dict):
        return old == new.get("object")
    if isinstance(old, str) and isinstance(new, int | float):
        # As a switch, any text was on.
        return bool(old) == new if isinstance(new, bool) else number(old) == new
    return old == new
