"""Where the rows of a table lie on the environment's rendered frame."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from sb3_attention.errors import InputError
from sb3_attention.explain import highway
from sb3_attention.explain.environment import attribute, has, steps_on_first_axis
from sb3_attention.explain.play import Player
from sb3_attention.explain.probe import keys_but_masks
from sb3_attention.pictures.steps import Panel
from sb3_attention.policies.normalisation import layers_of
from sb3_attention.policies.spaces import by_key, parts_of


def with_scene(panel: Panel, player: Player) -> Panel:
    """The panel, with a scene if its rows are objects that the environment can place. Call it after rendering."""
    rows_are_steps = (steps_on_first_axis(player.env, panel.key) or 1) > 1
    if not panel.rows or not panel.kinds or rows_are_steps or _given_pixels(panel, player) is None:
        return panel
    fps = (attribute(player.env, "metadata") or {}).get("render_fps") or panel.fps
    return replace(panel, has_scene=True, fps=float(np.clip(fps, 0.1, panel.fps)))


def row_pixels(panel: Panel, player: Player) -> np.ndarray:
    """[rows, 2]: each row's x and y on the frame that was rendered last, or NaN."""
    points, given = np.full((len(panel.rows), 2), np.nan), _given_pixels(panel, player)
    if given is None or (isinstance(given, list | tuple | np.ndarray) and len(given) == 0):
        return points
    wanted = f"row_pixels() must give an (x, y) or (nan, nan) for each of at most {len(points)} rows"
    try:
        given = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}: {error}") from error
    if given.shape[1:] != (2,) or len(given) > len(points):
        raise InputError(f"{wanted}, and not an array of shape {given.shape}.")
    points[: len(given)] = given
    return points


def _given_pixels(panel: Panel, player: Player) -> Any:
    """``None`` if the environment does not say."""
    env = player.env
    if has(env, "row_pixels"):
        given = env.env_method("row_pixels", indices=0)[0]
        if isinstance(given, Mapping):
            return given.get(panel.key)
        parts = parts_of(env.observation_space)
        tables = [key for key in keys_but_masks(player.policy) if len(parts[key].shape or ()) == 2]
        if len(tables) > 1:
            warnings.warn(
                f"Nothing is marked on the screen: with several tables, row_pixels() must give a dict by key, as in "
                f"{{{tables[0]!r}: points}}.",
                stacklevel=2,
            )
        return given if tables in ([], [panel.key]) else None
    if (simulator := highway.simulator_of(env)) is None:
        return None
    obs = next((layer.get_original_obs() for layer in layers_of(env) if isinstance(layer, VecNormalize)), player.obs)
    table = by_key(obs)[panel.key][0]
    return None if table.size % len(panel.rows) else highway.vehicle_pixels(simulator, table.reshape(len(panel.rows), -1))
