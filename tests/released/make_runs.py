"""
Run folders, studies and archives, as a release's own commands write them. Run it with that release on PYTHONPATH:

    python make_runs.py tests/released/RELEASE.zip

The commands get relative paths only, so that the files name no folder of the machine that made them.
"""

import re
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

CONF = """\
CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 3072
  n_envs: 2
  n_steps: 64
  n_epochs: 1
  learning_rate: lin_0.001
  normalize: true
  policy_kwargs: {net_arch: [8], optimizer_kwargs: {eps: 1.0e-6}}
"""
INTERRUPTED = """\
conf: conf.yml
policies:
  - baseline
  - {label: asf-diverse, policy: asf, policy_kwargs: {diversity_coef: 0.1, optimizer_kwargs: {weight_decay: 0.01}}}
envs: [CartPole-v1]
seeds: [1]
n_timesteps: 2048
hyperparams: {ent_coef: 0.02}
zoo_args: [--eval-freq, 512, --eval-episodes, 2]
"""
PAUSED = """\
algo: dqn
conf: dqn.yml
policies: {policy: action-queries, policy_kwargs: {width: 8}}
envs: CartPole-v1
zoo_args: [--eval-freq, -1, --save-replay-buffer]
"""
DQN_CONF = """\
CartPole-v1: {policy: MlpPolicy, n_timesteps: 256, buffer_size: 512, learning_starts: 32, policy_kwargs: {net_arch: [8]}}
"""
OURS, ZOO = ["python", "-m", "sb3_attention"], ["python", "-m", "rl_zoo3.train"]
TRAIN = "--algo ppo --env CartPole-v1 -conf conf.yml --eval-freq 1024 --eval-episodes 2"
PLAIN_SCRIPT = "from stable_baselines3 import A2C; A2C('MlpPolicy', 'CartPole-v1', tensorboard_log='tb', seed=0).learn(3072)"
# Of a report, only these are data.
REPORT_FILES = ("runs.csv", "episodes.csv.gz")


def make(folder, is_first_release):
    def run(program, words=""):
        subprocess.run([*program, *words.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    (folder / "conf.yml").write_text(CONF)
    run(ZOO, f"{TRAIN} --policy asf --seed 0")
    run(ZOO, f"{TRAIN} --policy baseline --seed 0")
    run(OURS, "evaluate logs/asf/ppo/CartPole-v1_1 --steps 200")
    if not is_first_release:
        run(ZOO, f"{TRAIN} --policy baseline --seed 1 -n 256 -i logs/baseline/ppo/CartPole-v1_1/CartPole-v1.zip")
        run(["python", "-c", PLAIN_SCRIPT])
        run(OURS, "report tb --env CartPole-v1 -o report-of-means")
        (folder / "dqn.yml").write_text(DQN_CONF)
        (folder / "paused.yml").write_text(PAUSED)
        run(OURS, "study paused.yml -f paused --stop-at 128")
    run(OURS, "report logs -o report")

    (folder / "interrupted.yml").write_text(INTERRUPTED)
    last_run = folder / "interrupted/asf-diverse/ppo/CartPole-v1_2"
    with subprocess.Popen([*OURS, "study", "interrupted.yml", "-f", "interrupted"], cwd=folder) as study:
        while study.poll() is None and not (last_run / "best_model.zip").exists():
            time.sleep(0.005)
        study.terminate()
    assert (last_run / "checkpoint.zip").exists(), "The study finished before it was interrupted."
    for log in folder.rglob("train.log"):
        # A warning names its source file.
        log.write_text(re.sub(r"/\S*/(?=sb3_attention/)", "", log.read_text()))


if __name__ == "__main__":
    target = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch), is_first_release=target.stem == "420beb9")
        with zipfile.ZipFile(target, "x", zipfile.ZIP_LZMA) as bundle:
            for file in sorted(filter(Path.is_file, Path(scratch).rglob("*"))):
                name = file.relative_to(scratch)
                if name.parts[0] != "tb" and (not file.parent.name.startswith("report") or file.name in REPORT_FILES):
                    bundle.write(file, name)
