"""Playing a trained agent for its score."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention.errors import InputError
from sb3_attention.explain.environment import id_of
from sb3_attention.explain.play import playing
from sb3_attention.files import write_text
from sb3_attention.loading.agent import locate
from sb3_attention.runs.folder import EVALUATION


def evaluate(
    model: Any,
    env: VecEnv,
    steps: int,
    deterministic: bool,
    seed: int,
    on_progress: Callable[[int, int], None],
    use_masking: bool = True,
) -> dict[str, Any]:
    """The protocol of the zoo's ``benchmark``: one environment, a number of steps, and every episode that finishes."""
    returns: list[float] = []
    successes: list[float] = []
    with playing(model, env, deterministic, use_masking) as player:
        player.reset(seed)
        for step in range(1, steps + 1):
            for index, score in player.step(player.act())[1].items():
                returns.append(score)
                # As in SB3, an episode's last step says whether it succeeded.
                if (success := player.infos[index].get("is_success")) is not None:
                    successes.append(float(np.asarray(success).item()))
            if step % 100 == 0:
                on_progress(step, steps)
    if not returns:
        raise InputError(f"The agent finished no episode in {steps:,} steps. Raise --steps.")
    summary: dict[str, Any] = {
        "mean": float(np.mean(returns)),
        "std": float(np.std(returns)),
        "episodes": len(returns),
        "steps": steps,
    }
    summary |= {"success_rate": float(np.mean(successes)), "successes": successes} if successes else {}
    return summary | {"env": id_of(env), "seed": seed, "deterministic": deterministic, "returns": returns}


def save_evaluation(path: Path, result: dict[str, Any], as_trained: bool) -> Path:
    """
    Write it beside the model. Only the final model's score on its own environment gets the name that reports read.

    :param as_trained: Whether it played by the run's own settings.
    """
    run, file = locate(path)
    is_final = as_trained and file == run.final_model and result["env"] == run.args.get("env")
    stored = file.with_name(EVALUATION if is_final else f"{file.stem}.{result['env'].replace('/', '-')}.{EVALUATION}")
    write_text(stored, json.dumps(result) + "\n")
    return stored
