"""What highway-env's simulator knows of a Kinematics observation. It is only read, and highway-env is never imported."""

from typing import Any

import numpy as np
import pandas as pd
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention.explain.environment import innermost


def simulator_of(env: VecEnv) -> Any:
    """The first environment, if it is highway-env's with a row for each vehicle, and runs in this process. Else ``None``."""
    simulator = innermost(env)[0]
    return simulator if hasattr(getattr(simulator, "observation_type", None), "normalize_obs") else None


def action_names(env: VecEnv) -> list[str] | None:
    """Of its meta-actions, which differ between roads."""
    actions = getattr(getattr(simulator_of(env), "action_type", None), "actions", None)
    return [name.lower().replace("_", " ") for name in actions.values()] if isinstance(actions, dict) else None


def column_names(env: VecEnv) -> list[str] | None:
    simulator = simulator_of(env)
    return None if simulator is None else simulator.observation_type.features


def vehicle_pixels(simulator: Any, table: np.ndarray) -> np.ndarray | None:
    """
    [rows, 2]: where each row's vehicle is on the last rendered frame. ``None`` if no row describes any vehicle.

    A row's x and y cannot say, as they may be clipped, and observing again would shuffle with the environment's generator.
    So each vehicle is described as the observation describes it, and is looked for among the rows.
    """
    kinematics, viewer = simulator.observation_type, simulator.viewer
    # Under SDL's dummy driver, the viewer draws nothing.
    if viewer is None or not viewer.enabled:
        return None
    ego = kinematics.observer_vehicle
    # All of them, since the intersection adds and removes vehicles after it has observed them.
    others = simulator.road.close_objects_to(
        ego, simulator.PERCEPTION_DISTANCE, see_behind=kinematics.see_behind, sort=kinematics.order == "sorted"
    )
    origin = None if kinematics.absolute else ego
    records = [ego.to_dict(), *(each.to_dict(origin, kinematics.observe_intentions) for each in others)]
    described = pd.DataFrame.from_records(records, columns=kinematics.features)
    described = kinematics.normalize_obs(described) if kinematics.normalize else described
    unmatched = list(zip([ego, *others], described.to_numpy(np.float32), strict=True))
    points = np.full((len(table), 2), np.nan)
    # Of stacked frames, the newest comes last.
    for row, numbers in enumerate(table[:, -len(kinematics.features) :].astype(np.float32)):
        matches = [index for index, (_, own) in enumerate(unmatched) if np.array_equal(own, numbers, equal_nan=True)]
        if matches:
            points[row] = viewer.sim_surface.vec2pix(unmatched.pop(matches[0])[0].position)
    return points if np.isfinite(points).any() else None
