"""
Copy a run's agent at a sixth of its size, to come with the project: pack_agent.py RUN FOLDER

Its weights are rounded to half precision, which loading turns back into float32, and its optimiser starts afresh.
"""

import re
import shutil
import sys
from pathlib import Path
from typing import BinaryIO

from stable_baselines3.common.save_util import load_from_zip_file, save_to_zip_file

from sb3_attention.hyperparams_path import HYPERPARAMS
from sb3_attention.runs.folder import RunFolder

# What only further training reads.
DROPPED = ("_last_obs", "_last_episode_starts", "ep_info_buffer", "ep_success_buffer")


def copy_records(source: Path, target: Path) -> None:
    own = RunFolder.read(source).records
    records = shutil.copytree(own, target / own.name)
    # The zoo records where a named -conf lay on the machine that trained.
    args = records / "args.yml"
    args.write_text(re.sub(rf"\S*/({HYPERPARAMS.name}/\w+\.yml)", r"\1", args.read_text()))


def pack_model(source: Path | BinaryIO, target: Path) -> None:
    data, params, variables = load_from_zip_file(source, device="cpu")
    # SB3 lists a shared extractor under three names, and torch stores it once only if they name one tensor.
    halves = {each.data_ptr(): each.half() if each.is_floating_point() else each for each in params["policy"].values()}
    params["policy"] = {name: halves[each.data_ptr()] for name, each in params["policy"].items()}
    params["policy.optimizer"]["state"] = {}
    save_to_zip_file(target, data | dict.fromkeys(DROPPED), params, variables)


if __name__ == "__main__":
    run, folder = map(Path, sys.argv[1:])
    model = RunFolder.read(run).final_model
    copy_records(run, folder)
    pack_model(model, folder / model.name)
