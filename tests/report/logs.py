"""Run folders as the zoo writes them, with chosen scores."""

import csv
import json
import zlib
from collections import OrderedDict

import numpy as np
import yaml
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from tests.commands import cli

ATARI = {"env_wrapper": ["stable_baselines3.common.atari_wrappers.AtariWrapper"], "policy": "CnnPolicy"}


def write_monitor(path, rows, t_start=1000.0, env="CartPole-v1", columns="r,l,t"):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"#{json.dumps({'t_start': t_start, 'env_id': env})}", columns, *(",".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_events(folder, means, started=None, tag="rollout/ep_rew_mean", others=None):
    """`means` is a dict by step, or a list for every 100 steps. A point takes a second. `others` has lists by tag."""
    started = started or 1000.25 + zlib.crc32(bytes(folder))
    means = means if isinstance(means, dict) else {100 * index: mean for index, mean in enumerate(means, 1)}
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"events.out.tfevents.{int(started)}.host.1.0"
    with path.open("wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(wall_time=started, file_version="brain.Event:2").SerializeToString())
        for index, (step, mean) in enumerate(means.items(), 1):
            values = {tag: mean} | {name: own[index - 1] for name, own in (others or {}).items()}
            summary = Summary(value=[Summary.Value(tag=name, simple_value=value) for name, value in values.items()])
            writer.write(Event(wall_time=started + index, step=step, summary=summary).SerializeToString())
    return path


def write_evaluations(folder, means):
    """One for every 100 steps."""
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "evaluations.npz", timesteps=100 * np.arange(1, len(means) + 1), results=np.add.outer(means, [-1, 1]))
    return folder / "evaluations.npz"


def write_run(root, scores, policy=None, env="CartPole-v1", seed=0, algo="ppo", length=10, args=None, started=None, **config):
    """Each episode takes `length` steps."""
    name, atari = env.replace("/", "-"), "NoFrameskip" in env
    folder = root / algo / f"{name}_{len(list(root.glob(f'{algo}/{name}_*'))) + 1}"
    rows = [(score, length * (4 if atari else 1), index + 0.5) for index, score in enumerate(scores)]
    write_monitor(folder / "0.monitor.csv", rows, started or 1000.25 + zlib.crc32(bytes(folder)), env)
    (folder / name).mkdir()
    args = {"algo": algo, "env": env, "seed": seed, "n_timesteps": -1, "env_kwargs": None, "policy": policy, **(args or {})}
    config = {"n_timesteps": 1e7, "policy": "MlpPolicy", **(ATARI if atari else {}), **config}
    config["policy"] = config.pop("policy_class", config["policy"])
    for file, record in (("args", args), ("config", config)):
        (folder / name / f"{file}.yml").write_text(yaml.dump(OrderedDict(record)))
    return folder


def report(output, *argv):
    """The rows of runs.csv, and report.md without its escapes."""
    cli("report", *argv, "-o", output)
    runs = output / "runs.csv"
    rows = list(csv.DictReader(runs.read_text(encoding="utf-8").splitlines())) if runs.exists() else []
    return rows, (output / "report.md").read_text(encoding="utf-8").replace("\\", "")


def column(rows, name, kind=str):
    return [kind(row[name]) for row in rows]


def edit_args(folder, **changes):
    (path,) = folder.glob("*/args.yml")
    path.write_text(yaml.dump(OrderedDict(yaml.unsafe_load(path.read_text()), **changes)))
    return folder


def figures(rows):
    """What a report says of each run, wherever the run lies."""
    return sorted([value for name, value in row.items() if name != "path"] for row in rows)


def write_progress(folder, means):
    """`means` is a dict by step, or a list with one for every 100 steps."""
    means = means if isinstance(means, dict) else {100 * index: mean for index, mean in enumerate(means, 1)}
    folder.mkdir(parents=True, exist_ok=True)
    rows = "".join(f"7,{mean},{step}\n" for step, mean in means.items())
    (folder / "progress.csv").write_text(f"time/fps,rollout/ep_rew_mean,time/total_timesteps\n{rows}")
    return folder / "progress.csv"
