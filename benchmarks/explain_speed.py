"""Batched perturbation against a pass for each patch, and a video's time and memory: explain_speed.py RUN [RUN...]"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from unittest.mock import patch

from sb3_attention import load_agent
from sb3_attention.explain import perturbation, saliency


def seconds(model: object, obs: object, batch_values: int) -> float:
    with patch.object(perturbation, "BATCH_VALUES", batch_values):
        start = time.perf_counter()
        saliency(model, obs, method="perturbation")
        return time.perf_counter() - start


if __name__ == "__main__":
    # First, because a child's peak memory starts from its parent's.
    for name, steps in [("a.mp4", 200), ("a.mp4", 1000), ("a.gif", 1000)]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "sb3_attention", "explain", sys.argv[1]]
            command += ["-o", f"{folder}/{name}", "--steps", str(steps)]
            start = time.perf_counter()
            usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
            print(f"{name}, {steps} steps: {time.perf_counter() - start:.0f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB")
    for path in sys.argv[1:]:
        model = load_agent(path)[0]
        obs = model.observation_space.sample()
        ratios = [seconds(model, obs, 1) / seconds(model, obs, perturbation.BATCH_VALUES) for _ in range(11)]
        print(f"{path}: batched perturbation is {statistics.median(ratios):.1f} times as fast")
