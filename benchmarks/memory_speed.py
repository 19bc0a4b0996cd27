"""Time and memory of TransformerPolicy beside sb3-contrib's LSTM, on one thread. Each case has a process of its own."""

import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch as th
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env

from sb3_attention import TransformerPolicy

# Episodes of 200 steps.
VECTOR, ATARI = "Pendulum-v1", "ale_py:PongNoFrameskip-v4"
CASES = [(VECTOR, None), (VECTOR, 128), (VECTOR, 1024), (ATARI, 64)]


def measure(env_id: str, window: int | None) -> str:
    th.set_num_threads(1)
    env = (make_atari_env if env_id == ATARI else make_vec_env)(env_id, 8, seed=0)
    policy, kwargs = (TransformerPolicy, {"window": window}) if window else ("MlpLstmPolicy", {})
    model = RecurrentPPO(policy, env, n_steps=128, batch_size=256, n_epochs=4, policy_kwargs=kwargs, seed=0)
    _, callback = model._setup_learn(10**6)
    rollouts, updates = [], []
    for _ in range(2 if env_id == ATARI else 5):
        start = time.process_time()
        model.collect_rollouts(model.env, callback, model.rollout_buffer, 128)
        rollouts.append(time.process_time() - start)
        model.train()
        updates.append(time.process_time() - start - rollouts[-1])
    rollout, update = statistics.mean(rollouts), statistics.mean(updates)
    name, peak = f"`window={window}`" if window else policy, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return f"| {env_id} | {name} | {1024 / (rollout + update):,.0f} | {rollout:.2f} | {update:.2f} | {peak:,.0f} |"


if __name__ == "__main__":
    print("| Environment | Policy | Steps/s | Rollout, s | Update, s | Peak MB |\n|---|---|---|---|---|---|")
    for case in CASES:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, *case).result(), flush=True)
