"""
Copy a run's agent at a sixth of its size, to come with the project: pack_agent.py RUN FOLDER

Its weights are rounded to half precision, which loading turns back into float32, and its optimiser starts afresh.
"""

import re
import shutil
import sys
from pathlib import Path

from stable_baselines3.common.save_util import load_from_zip_file, save_to_zip_file

from sb3_attention.hyperparams_path import HYPERPARAMS
from sb3_attention.runs.folder import RunFolder

# What only further training reads.
DROPPED = ("_last_obs", "_last_episode_starts", "ep_info_buffer", "ep_success_buffer")


def pack(source: Path, target: Path) -> None:
    run = RunFolder.read(source)
    records = shutil.copytree(run.records, target / run.records.name)
    # The zoo records where a named -conf lay on the machine that trained.
    args = records / "args.yml"
    args.write_text(re.sub(rf"\S*/({HYPERPARAMS.name}/\w+\.yml)", r"\1", args.read_text()))

    data, params, variables = load_from_zip_file(run.final_model, device="cpu")
    # SB3 lists a shared extractor under three names, and torch stores it once only if they name one tensor.
    halves = {each.data_ptr(): each.half() if each.is_floating_point() else each for each in params["policy"].values()}
    params["policy"] = {name: halves[each.data_ptr()] for name, each in params["policy"].items()}
    params["policy.optimizer"]["state"] = {}
    save_to_zip_file(target / run.final_model.name, data | dict.fromkeys(DROPPED), params, variables)


if __name__ == "__main__":
    pack(*map(Path, sys.argv[1:]))
