"""
The zoo's own training commands, timed from outside, with SBX as a peer.

    python benchmarks/zoo_commands.py [ROUNDS]

Each command is an ordinary process. They take turns: one runs until it prints its next table of logs, which is one
update and one rollout, while the others are stopped. SBX needs `pip install sbx-rl`, and is left out without it.
"""

import contextlib
import importlib.util
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time

STEPS_PER_TURN, WARM_UP = 1024, 2
ZOO = ["-m", "rl_zoo3.train"]
# Putting an algorithm in the zoo's table is how SBX's manual has it trained.
SBX = "import rl_zoo3.exp_manager as m, rl_zoo3.train as t, sbx; m.ALGOS['ppo'] = sbx.PPO; t.train()"
KEEPING = "import rl_zoo3.train as t, sb3_attention as a; a.keep_freed_memory(); t.train()"
COMMANDS = {"stock": ZOO, "stock, keeping memory": ["-c", KEEPING]}
for policy in ("asf", "san", "action-queries"):
    COMMANDS |= {policy: [*ZOO, "--policy", policy], f"{policy} --fast": [*ZOO, "--policy", policy, "--fast"]}
if importlib.util.find_spec("sbx"):
    COMMANDS["SBX"] = ["-c", SBX]


def turn(process: subprocess.Popen) -> float:
    """Seconds until its next table."""
    start = time.perf_counter()
    process.send_signal(signal.SIGCONT)
    if not any("total_timesteps" in line for line in process.stdout):
        sys.exit(f"This command has ended: {' '.join(process.args)}")
    process.send_signal(signal.SIGSTOP)
    return time.perf_counter() - start


def main(rounds: int = 7) -> None:
    processes, seconds = {}, {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        for _ in range(WARM_UP + rounds):
            for name, command in COMMANDS.items():
                if name not in processes:
                    flags = ["--algo", "ppo", "--env", "MsPacmanNoFrameskip-v4", "--seed", "0", "--eval-freq", "-1"]
                    flags += ["--device", "cpu", "-f", os.path.join(folder, str(len(processes)))]
                    processes[name] = subprocess.Popen(
                        [sys.executable, "-u", *command, *flags], stdout=subprocess.PIPE, text=True
                    )
                    stack.callback(processes[name].kill)
                seconds[name].append(turn(processes[name]))
    print("| Command | Steps/s | x stock | Range | Seconds to the first table |\n|---|---|---|---|---|")
    for name, own in seconds.items():
        ratios = [stock / ours for stock, ours in zip(seconds["stock"], own, strict=True)][WARM_UP:]
        speed, spread = STEPS_PER_TURN / statistics.median(own[WARM_UP:]), f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name} | {speed:.0f} | {statistics.median(ratios):.2f} | {spread} | {own[0]:.0f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
