"""Finding run folders, and reading the settings that the zoo left in them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sb3_attention.bounded_yaml import load_yaml
from sb3_attention.runs.errors import reading

# What SB3's EvalCallback and its CSV logger write.
EVALUATIONS_FILE, PROGRESS_FILE = "evaluations.npz", "progress.csv"
# What this package adds to a run folder.
EVALUATION = "evaluation.json"
STUDY_RECORD = "study-run.yml"

# The zoo's records take a few kilobytes.
MAX_RECORD_BYTES, MAX_RECORD_VALUES = 1_000_000, 200_000


class _InertLoader(yaml.SafeLoader):
    """Reads the Python objects that the zoo dumps as plain data, without importing or calling anything."""


def _inert(loader: yaml.SafeLoader, tag: str, node: yaml.Node) -> Any:
    kind, _, name = tag.partition(":")
    if isinstance(node, yaml.MappingNode):
        return {name: loader.construct_mapping(node, deep=True)}
    if not isinstance(node, yaml.SequenceNode):
        return name or node.value
    items = loader.construct_sequence(node, deep=True)
    if name == "collections.OrderedDict":
        return dict(items[0]) if items else {}
    return items if kind == "tuple" else {name: items}


_InertLoader.add_multi_constructor("tag:yaml.org,2002:python/", _inert)


def read_record(path: Path, loader: type[Any] = _InertLoader) -> dict[str, Any]:
    """``args.yml`` or ``config.yml``. A missing file is an empty record. The default loader runs nothing."""
    if not path.exists():
        return {}
    with reading(path):
        record = load_yaml(path, loader, MAX_RECORD_BYTES, MAX_RECORD_VALUES)
        if not isinstance(record, dict):
            raise ValueError("it holds no settings")
    return record


@dataclass(frozen=True)
class RunFolder:
    """
    A folder that the zoo trained into, or a bare folder of monitor files, which has no records.

    :param records: The subfolder, named after the environment, that holds ``args.yml`` and ``config.yml``.
    """

    path: Path
    records: Path | None = None
    args: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "RunFolder":
        records = _records(path)
        if records is None:
            return cls(path)
        return cls(path, records, read_record(records / "args.yml"), read_record(records / "config.yml"))

    @classmethod
    def of_model(cls, file: Path) -> "RunFolder":
        """A model may lie in a subfolder of its run, such as checkpoints/."""
        run, above = cls.read(file.parent), file.resolve().parent.parent
        return cls.read(above) if not run.records and any(above.glob("*monitor.csv")) else run

    @property
    def env_kwargs(self) -> dict[str, Any]:
        """The command line's replace the configuration's, as in the zoo."""
        return self.args.get("env_kwargs") or self.config.get("env_kwargs") or {}

    @property
    def final_model(self) -> Path | None:
        return self.records and self.path / f"{self.records.name}.zip"


def _records(path: Path) -> Path | None:
    """Other tools write a config.yml too, so one file counts only in a folder named like an environment."""
    found = Counter(file.parent for name in ("args.yml", "config.yml") for file in sorted(path.glob(f"[!.]*/{name}")))
    return next((folder for folder, count in found.items() if count == 2 or re.search(r"-v\d+$", folder.name)), None)


def is_monitor_file(name: str) -> bool:
    """A spreadsheet keeps a lock file, ``~$NAME``, beside the file that it has open."""
    return name.lower().endswith("monitor.csv") and not name.startswith((".", "~$"))


def is_event_file(name: str) -> bool:
    return "tfevents" in name and not name.startswith(".")


def is_log_file(name: str) -> bool:
    """Whether a report can take scores from it."""
    return is_monitor_file(name) or is_event_file(name) or name in (EVALUATIONS_FILE, PROGRESS_FILE)


def find_run_folders(root: Path, is_wanted: Callable[[str], bool] = is_monitor_file) -> Iterator[Path]:
    """Every folder at or under ``root`` with a wanted file, or a zoo run's records. Hidden folders are left out."""
    seen = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        subfolders[:] = [] if real in seen else sorted(name for name in subfolders if not name.startswith("."))
        if real not in seen and (any(map(is_wanted, files)) or _records(Path(folder))):
            yield Path(folder)
        seen.add(real)
