"""
Tunes and trains a transformer, an LSTM and a frame stack on six tasks. It needs `pip install popgym mazelib`.

    python benchmarks/memory_study.py logs/memory --jobs 2

Flags go on to `sb3-attention study`. The same command resumes it.
"""

import sys
from pathlib import Path
from typing import Any

import pandas as pd
import rl_zoo3
import yaml

from sb3_attention.cli import main
from sb3_attention.report import read_runs

ZOO = yaml.safe_load((Path(rl_zoo3.__file__).parent / "hyperparams/ppo_lstm.yml").read_text())
# Each task's steps for tuning and for the results, the transformer's window, and the steps in a stack.
TASKS = {
    "popgym-RepeatPreviousHard-v0": (50_000, 100_000, 128, 128),
    "popgym-RepeatFirstMedium-v0": (50_000, 120_000, 416, 416),
    "popgym-CountRecallEasy-v0": (100_000, 200_000, 52, 52),
    "popgym-AutoencodeEasy-v0": (50_000, 100_000, 104, 104),
    "CartPoleNoVel-v1": (50_000, 100_000, 16, 4),
    "PendulumNoVel-v1": (50_000, 100_000, 16, 4),
}
POLICIES = {"stack": ("ppo", "baseline"), "lstm": ("ppo_lstm", "baseline"), "transformer": ("ppo_lstm", "transformer")}
SETTINGS = ("long", "wide")
RELU = {"activation_fn": "nn.ReLU", "net_arch": [64]}
WIDE = {"n_envs": 32, "n_steps": 32, "batch_size": 256, "learning_rate": "lin_2e-3"}
GAME = {
    "policy": "MlpLstmPolicy",
    "env_wrapper": "gymnasium.wrappers.FlattenObservation",
    "normalize": {"norm_obs": False, "norm_reward": True},
    "n_envs": 8,
    "n_steps": 128,
    "batch_size": 256,
    "n_epochs": 4,
    "learning_rate": "lin_1e-3",
    "gamma": 0.5,
    "gae_lambda": 0.8,
}


def entry(task: str, policy: str, setting: str, is_tuning: bool = False) -> dict[str, Any]:
    """The zoo's hyperparameters for one run."""
    tuning_steps, steps, window, stack = TASKS[task]
    if task in ZOO:
        values, options = ZOO[task] | (WIDE | {"n_epochs": 10} if setting == "wide" else {}), RELU | {"ortho_init": False}
    else:
        values, options = (GAME | WIDE | {"gamma": 0.0, "ent_coef": 0.02}, RELU) if setting == "wide" else (GAME, {})
    options = options | {"transformer": {"window": window}, "lstm": {"lstm_hidden_size": 64}, "stack": {}}[policy]
    if policy == "stack":
        values = values | {"policy": "MlpPolicy", "frame_stack": stack}
    code = ", ".join(f"{key}={value}" for key, value in options.items())
    return values | {"n_timesteps": tuning_steps if is_tuning else steps, "policy_kwargs": f"dict({code})"}


def train(folder: Path, label: str, policy: str, entries: dict[str, Any], seeds: list[int]) -> None:
    algo, network = POLICIES[policy]
    conf, study = folder.with_name(f"{label}-conf.yml"), folder.with_name(f"{label}.yml")
    conf.parent.mkdir(parents=True, exist_ok=True)
    conf.write_text(yaml.safe_dump(entries))
    keys = {"algo": algo, "conf": conf.name, "policies": [{"label": label, "policy": network}], "envs": list(entries)}
    study.write_text(yaml.safe_dump(keys | {"seeds": seeds, "zoo_args": ["--eval-freq", -1, "--gym-packages", "popgym"]}))
    main(["study", str(study), "-f", str(folder), *sys.argv[2:]])


def final_scores(folder: Path) -> pd.DataFrame:
    """A row for each task, and a column for each label."""
    return read_runs(folder).pivot(index="env", columns="label", values="final_score")


if __name__ == "__main__":
    root = Path(sys.argv[1])
    for policy in POLICIES:
        for setting in SETTINGS:
            entries = {task: entry(task, policy, setting, is_tuning=True) for task in TASKS}
            train(root / "tuning", f"{policy}-{setting}", policy, entries, [100])
    scores = final_scores(root / "tuning")
    print(scores.round(2).to_string())
    for policy in POLICIES:
        best = scores[[f"{policy}-{setting}" for setting in SETTINGS]].idxmax(axis=1).str.removeprefix(f"{policy}-")
        train(root / "results", policy, policy, {task: entry(task, policy, best[task]) for task in TASKS}, [0, 1, 2])
