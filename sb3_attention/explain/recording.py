"""``record``: an episode, with each step explained."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.explain.environment import id_of, screen_of
from sb3_attention.explain.explanation import LazyExplanation
from sb3_attention.explain.panels import Options, panels_for
from sb3_attention.explain.play import Player, playing, restoring_randomness
from sb3_attention.explain.scene import row_pixels, with_scene
from sb3_attention.pictures.episode import DEFAULT_STEPS, MAX_ARRAY_BYTES, STILLS, Episode, check_file
from sb3_attention.pictures.steps import Panel, Step, arrays_of
from sb3_attention.pictures.style import FigureStyle
from sb3_attention.policies.resolve import policy_name

# Where a strip of frames and an NPZ file end by default. Many games stand still for their first hundred steps.
_STRIP_STEPS, _ARRAY_STEPS = 150, 200


def record(
    model: Any,
    env: Any,
    steps: int | None = None,
    *,
    method: str | None = None,
    action: int | str | None = None,
    actions: Sequence[int | str] | None = None,
    head: int | None = None,
    target: str = "action",
    key: str | None = None,
    layer: str | None = None,
    per_frame: bool = False,
    n_frames: int | None = None,
    colour: bool = False,
    difference: bool = False,
    table: bool = False,
    action_names: Sequence[str] | None = None,
    state_names: Sequence[str] | None = None,
    row_names: Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
    deterministic: bool = True,
    use_masking: bool = True,
    seed: int = 0,
) -> Episode:
    """
    Play, and explain each step. The model and any normalisation statistics stay as they were.

    :param model: An SB3 model or its policy. With a list, the first plays and the others watch.
    :param env: A Gymnasium environment or a ``VecEnv``, wrapped as in training, or a list with one for each model.
        With ``render_mode="rgb_array"`` its screens are kept too. Of several in a ``VecEnv``, the first is recorded.
        If it has a method ``row_pixels()``, which gives each row's (x, y) on its screen or NaN, the rows are marked there.
    :param steps: How many steps to play, through the ends of episodes. The default is one episode, up to 3,000 steps.
    :param method: As in :func:`saliency`, like ``target``, ``layer``, ``per_frame`` and ``n_frames``.
        The default is the first that works of ``"hires-cam"``, ``"attention"`` and ``"perturbation"``.
    :param action: The action to explain, by index or name, or ``"taken"``. The default is the likeliest.
    :param actions: Several actions, which a figure or a video shows side by side.
    :param head: The one head of the attention to draw. The default is the heads' mean.
    :param key: Explain only this key of a Dict observation. The default is every key that the options suit.
    :param colour: Draw over the screen, if the observation shows the same view.
    :param difference: Draw each action's weights minus the actions' mean.
    :param table: Where objects are marked on the screen, also draw the table of their rows.
    :param action_names: A name for each action, as ``state_names`` has one for each input of a vector.
    :param row_names: A name for each row of an observation with two axes. ``state_names`` may then name its columns.
    :param labels: A name for each model. The default is its policy's.
    :param deterministic: Take the best action rather than sample one, as in ``evaluate_policy``.
    :param use_masking: ``False`` plays a MaskablePPO agent without action masks.
    """
    names = (action_names, state_names, row_names)
    options = Options(
        method, action, target, key, layer, per_frame, n_frames, colour, difference, *names, actions, head, table
    )
    with _live_episode(model, env, steps, options, labels, deterministic, use_masking, seed) as episode:
        computed = (replace(step, explanations=[each.computed() for each in step.explanations]) for step in episode.steps)
        first = next(computed)
        fit = max(MAX_ARRAY_BYTES // sum(values.nbytes for values in arrays_of(first, episode.panels).values()), 1)
        if steps is not None and steps > fit:
            raise InputError(f"This episode would pass {MAX_ARRAY_BYTES / 1e9:g} GB. Use steps={fit}, or record_to.")
        played = itertools.chain([first], computed)
        return replace(episode, steps=list(played if steps else _one_episode(played, min(DEFAULT_STEPS, fit))))


def record_to(
    path: str | Path,
    model: Any,
    env: Any,
    steps: int | None = None,
    *,
    frames: int | None = None,
    at: Sequence[int] | None = None,
    stride: int | None = None,
    cmap: str | None = None,
    opacity: float | None = None,
    fps: float | None = None,
    labels: Sequence[str] | None = None,
    deterministic: bool = True,
    use_masking: bool = True,
    seed: int = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    **options: Any,
) -> None:
    """
    As ``record(...).save(path, ...)``, but computing only what that file shows, and keeping little in memory.

    So a video may have any length.

    :param steps: The default is one episode, cut at a length that suits the format.
    :param on_progress: Gets the steps done and their total.
    """
    suffix = check_file(Path(path), steps, FigureStyle(frames, at, stride, cmap, opacity, fps))
    steps = max(at) + 1 if steps is None and at is not None else steps
    with _live_episode(model, env, steps, Options(**options), labels, deterministic, use_masking, seed) as episode:
        # A strip of frames shows a moment, and not the episode, so it needs no warning of a cut.
        is_strip = suffix in STILLS and episode.panels[0].is_image
        total = steps or (_STRIP_STEPS if is_strip else _ARRAY_STEPS if suffix == ".npz" else DEFAULT_STEPS)

        def counted() -> Iterator[Step]:
            for step in episode.steps if steps else _one_episode(episode.steps, total, warn=not is_strip):
                yield step
                on_progress(step.index + 1, total)

        replace(episode, steps=counted()).save(path, frames, at=at, stride=stride, cmap=cmap, opacity=opacity, fps=fps)


def _one_episode(steps: Iterable[Step], limit: int, warn: bool = True) -> Iterator[Step]:
    for step in itertools.islice(steps, limit):
        yield step
        if step.game_over:
            return
    if warn:
        warnings.warn(f"The episode is cut after {limit:,} steps. For more, give --steps (or steps=).", stacklevel=3)


@contextlib.contextmanager
def _live_episode(
    model: Any,
    env: Any,
    steps: int | None,
    options: Options,
    labels: Sequence[str] | None,
    deterministic: bool,
    use_masking: bool,
    seed: int,
) -> Iterator[Episode]:
    """An episode that is played as it is read: for ``steps``, or else without end."""
    models, envs = (list(each) if isinstance(each, list | tuple) else [each] for each in (model, env))
    if not len(models) == len(envs) == len(set(map(id, envs))) == len(labels or models):
        raise InputError("Each model needs an environment of its own, and a label if any has one.")
    if steps is not None and steps < 1:
        raise InputError(f"steps must be at least 1, not {steps}.")
    with contextlib.ExitStack() as stack:
        players = [stack.enter_context(playing(*pair, deterministic, use_masking)) for pair in zip(models, envs, strict=True)]
        for player in reversed(players):
            player.reset(seed)
        if len(players) > 1 and not all(player.is_seeded for player in players):
            raise InputError("Agents side by side must see one game, and this environment takes no seed. Record each alone.")
        names, screen, panels = [policy_name(player.policy) for player in players], _shared_screen(players), []
        for agent, (name, player) in enumerate(zip(names, players, strict=True)):
            label = labels[agent] if labels else name if names.count(name) == 1 else f"{name} ({agent + 1})"
            own = panels_for(agent, label, player, screen, options)
            panels += own if screen is None else [with_scene(panel, player) for panel in own]
        yield Episode(id_of(players[0].env), panels, itertools.islice(_steps(players, panels, screen), steps))


def _steps(players: Sequence[Player], panels: Sequence[Panel], screen: np.ndarray | None) -> Iterator[Step]:
    """The first plays. The others' environments get its actions, since their wrappers may differ."""
    first, *others = players
    for index in itertools.count():
        given, actions = [player.first_input() for player in players], first.act()
        points = [row_pixels(panel, players[panel.agent]) if panel.has_scene else None for panel in panels]
        for player in others:
            # An environment that draws from a global generator must get the first one's numbers.
            with restoring_randomness(player.policy.device):
                player.step(actions)
        rewards, ended = first.step(actions)
        explanations = [
            LazyExplanation(panel, players[panel.agent].policy, given[panel.agent], actions[0], own)
            for panel, own in zip(panels, points, strict=True)
        ]
        so_far = ended[0] if 0 in ended else first.return_so_far(0)
        yield Step(index, screen, actions[0], float(rewards[0]), so_far, 0 in ended, explanations)
        screen = _shared_screen(players)


def _shared_screen(players: Sequence[Player]) -> np.ndarray | None:
    screens: list[Any] = [screen_of(player.env) for player in players]
    for player, screen in zip(players[1:], screens[1:], strict=True):
        if player.env.action_space != players[0].env.action_space or not np.array_equal(screen, screens[0]):
            raise InputError(
                "These agents do not see the same game. "
                "Agents side by side need one kind of environment, with the same actions and frame skip."
            )
    return screens[0]
