"""
Copy a study's unfinished run at a sixth of its size, so that another machine can go on with it: pack_checkpoint.py RUN FOLDER

Put the copy where the run was, and give the study's command again. Its weights are rounded to half precision, and its
optimiser starts afresh. The run may be training meanwhile.
"""

import json
import shutil
import sys
import zipfile
from pathlib import Path

from pack_agent import copy_records, pack_model

from sb3_attention.runs.folder import STUDY_RECORD


def pack(source: Path, target: Path) -> None:
    copy_records(source, target)
    shutil.copy(source / STUDY_RECORD, target)
    with (source / "checkpoint.zip").open("rb") as file, zipfile.ZipFile(file) as whole:
        pack_model(file, target / "checkpoint.zip")
        with zipfile.ZipFile(target / "checkpoint.zip", "a") as packed:
            for name in (name for name in whole.namelist() if name.startswith("study/")):
                packed.writestr(name, whole.read(name))
        sizes = json.loads(whole.read("study/state.json"))["monitors"]
    # Without the episodes since the checkpoint, which a resume would drop.
    for monitor in source.glob("*.monitor.csv"):
        (target / monitor.name).write_bytes(monitor.read_bytes()[: sizes.get(monitor.name)])


if __name__ == "__main__":
    pack(*map(Path, sys.argv[1:]))
