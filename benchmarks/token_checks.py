"""The figures in benchmark_results/tokens that `report` does not give: token_checks.py LOGS"""

import sys
from pathlib import Path

from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.monitor import load_results

from sb3_attention import load_agent
from sb3_attention.explain import check

if __name__ == "__main__":
    logs = Path(sys.argv[1])
    for run in sorted(
        run for task in ("set", "history", "grid", "lander") for run in logs.glob(f"{task}/action-queries/ppo/*")
    ):
        is_grid, has_answer = run.name.startswith("MiniGrid"), run.name.startswith(("Nearest", "LastCue"))
        sizes = {"samples": 1000, "episodes": 100} if has_answer else {"samples": 20, "episodes": 10}
        found = check(*load_agent(run, render=False), deterministic=not is_grid, **sizes).to_dict()
        intact, uniform = (sum(each["returns"]) / found["episodes"] for each in (found, found["knock_outs"]["uniform-gates"]))
        share = found["methods"]["attention"].get("on_deciding_row")
        print(f"{run.name}: return {intact:.2f}, with uniform weights {uniform:.2f}, on the deciding row {share}")
    for run in sorted(logs.glob("pointer/action-queries/maskable_ppo/*")):
        for rows in (10, 30):
            model, env = load_agent(run, env_kwargs={"rows": rows}, render=False)
            untrained = MaskablePPO(model.policy_class, env, policy_kwargs=model.policy_kwargs, seed=model.seed)
            trained, control = (evaluate_policy(each, env, 100)[0] for each in (model, untrained))
            print(f"{run.name}, {rows} rows: {trained:.3f}, and untrained {control:.3f}")
    for run in sorted(logs.glob("grid/*/ppo/*")):
        episodes = load_results(run)
        reached = episodes.l.cumsum()[episodes.r.rolling(100).mean() >= 0.9]
        print(f"{run.relative_to(logs)}: 100 episodes average 0.9 at step {reached.min()}")
