"""The time and memory of `report` on generated logs the size of the ASF paper's: large_report.py FOLDER [EPISODES]"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from sb3_attention.report.reference import paper_scores


def generate(root: Path, episodes: int) -> None:
    random = np.random.default_rng(0)
    for policy, games in paper_scores("asf").items():
        for env, (final,) in games.items():
            for seed in range(3):
                folder = root / policy / "ppo" / f"{env}_{seed + 1}"
                (folder / env).mkdir(parents=True)
                (folder / env / "args.yml").write_text(f"{{algo: ppo, env: {env}, policy: {policy}, seed: {seed}}}")
                (folder / env / "config.yml").write_text("{env_wrapper: AtariWrapper, n_timesteps: 2.0e+7}")
                progress = np.linspace(0, 1, episodes // 8)
                for index in range(8):
                    scores = final * random.normal(1, 0.2) * (np.sqrt(progress) + random.normal(0, 0.2, len(progress)))
                    rows = "".join(
                        f"{r:.1f},{80_000_000 // episodes},{1e5 * t:.6f}\n" for r, t in zip(scores, progress, strict=True)
                    )
                    (folder / f"{index}.monitor.csv").write_text(f'#{{"t_start": {index}, "env_id": "{env}"}}\nr,l,t\n{rows}')


if __name__ == "__main__":
    root = Path(sys.argv[1])
    generate(root / "logs", int(sys.argv[2]) if len(sys.argv) > 2 else 20_000)
    for source, output in [("logs", "report"), ("report/episodes.csv.gz", "again")]:
        start = time.perf_counter()
        command = [sys.executable, "-m", "sb3_attention", "report", source, "-o", output]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL).pid, 0)
        print(f"{source}: {time.perf_counter() - start:.0f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB, exit status {status}")
