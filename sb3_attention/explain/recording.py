"""``record``: an episode, with each step explained."""

import contextlib
import dataclasses
import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sb3_attention.errors import InputError
from sb3_attention.explain.environment import id_of
from sb3_attention.explain.explainer import Options, explainers_of
from sb3_attention.explain.play import playing, watch
from sb3_attention.pictures.episode import DEFAULT_STEPS, MAX_ARRAY_BYTES, STILLS, Episode, default_steps
from sb3_attention.pictures.look import Look
from sb3_attention.pictures.moments import Moment, Seen, arrays_of
from sb3_attention.policies.resolve import policy_name
from sb3_attention.policies.trained.outputs import policy_of


def record(
    model: Any,
    env: Any,
    steps: int | None = None,
    *,
    method: str | None = None,
    action: int | str | None = None,
    target: str = "action",
    key: str | None = None,
    layer: str | None = None,
    per_frame: bool = False,
    n_frames: int | None = None,
    colour: bool = False,
    difference: bool = False,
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
    :param steps: How many steps to play, through the ends of episodes. The default is one episode, up to 3,000 steps.
    :param method: As in :func:`saliency`, like ``target``, ``layer``, ``per_frame`` and ``n_frames``.
        The default is the first that works of ``"hires-cam"``, ``"attention"`` and ``"perturbation"``.
    :param action: The action to explain, by index or name. The default is the likeliest.
    :param key: Explain only this key of a Dict observation. The default is every key that the options suit.
    :param colour: Draw over the screen, if the observation shows the same view.
    :param difference: Draw each action's weights minus the actions' mean.
    :param action_names: A name for each action, as ``state_names`` has one for each input of a vector.
    :param row_names: A name for each row of an observation with two axes. ``state_names`` may then name its columns.
    :param labels: A name for each model. The default is its policy's.
    :param deterministic: Take the best action rather than sample one, as in ``evaluate_policy``.
    :param use_masking: ``False`` plays a MaskablePPO agent without action masks.
    """
    options = Options(
        method, action, target, key, layer, per_frame, n_frames, colour, difference, action_names, state_names, row_names
    )
    with _live(model, env, steps, options, labels, deterministic, use_masking, seed, lambda _: DEFAULT_STEPS) as (
        episode,
        total,
    ):
        moments = []
        for moment in episode.moments:
            moments.append(dataclasses.replace(moment, agents=list(map(Seen.kept, episode.agents, moment.agents))))
            fit = MAX_ARRAY_BYTES // sum(values.nbytes for values in arrays_of(moments[0], episode.agents).values())
            if steps is not None and total > fit:
                raise InputError(f"This episode would pass {MAX_ARRAY_BYTES / 1e9:g} GB. Use steps={fit}, or record_to.")
            if len(moments) >= fit:
                break
        if steps is None and not moments[-1].game_over:
            warnings.warn(f"The episode is cut after {len(moments):,} steps. See steps= and record_to.", stacklevel=2)
        return dataclasses.replace(episode, moments=moments)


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
    cut = default_steps(Path(path), steps, Look(frames, at, stride, cmap, opacity, fps))
    steps = max(at) + 1 if steps is None and at is not None else steps
    with _live(model, env, steps, Options(**options), labels, deterministic, use_masking, seed, cut) as (episode, total):

        def counted() -> Iterator[Moment]:
            for moment in episode.moments:
                yield moment
                on_progress(moment.index + 1, total)
            # A picture of frames shows a moment, and not the episode.
            is_moment = episode.agents[0].is_image and Path(path).suffix.lower() in STILLS
            if steps is None and not moment.game_over and not is_moment:
                warnings.warn(f"The episode is cut after {total:,} steps. For more, give --steps (or steps=).", stacklevel=2)

        shown = dataclasses.replace(episode, moments=counted())
        shown.save(path, frames, at=at, stride=stride, cmap=cmap, opacity=opacity, fps=fps)


@contextlib.contextmanager
def _live(
    model: Any,
    env: Any,
    steps: int | None,
    options: Options,
    labels: Sequence[str] | None,
    deterministic: bool,
    use_masking: bool,
    seed: int,
    cut: Callable[[bool], int],
) -> Iterator[tuple[Episode, int]]:
    """An episode that is played as it is read, and how long it may get. ``cut`` is asked whether it shows images."""
    models, envs = (list(each) if isinstance(each, list | tuple) else [each] for each in (model, env))
    if not len(models) == len(envs) == len(set(map(id, envs))) == len(labels or models):
        raise InputError("Each model needs an environment of its own, and a label if any has one.")
    if steps is not None and steps < 1:
        raise InputError(f"steps must be at least 1, not {steps}.")
    with contextlib.ExitStack() as stack:
        players = [stack.enter_context(playing(*pair, deterministic, use_masking)) for pair in zip(models, envs, strict=True)]
        game = watch(players, seed)
        first = next(game)
        explainers = [
            explainer
            for agent, (label, player) in enumerate(zip(labels or _labels(models), players, strict=True))
            for explainer in explainers_of(agent, label, player.env, first.sights[agent], first.screen, options)
        ]
        total = steps or cut(explainers[0].about.is_image)

        def moments() -> Iterator[Moment]:
            for step in itertools.islice(itertools.chain([first], game), total):
                seen = [explainer.at(step.sights[explainer.about.agent]) for explainer in explainers]
                yield Moment(step.index, step.screen, step.action, step.reward, step.return_so_far, step.game_over, seen)
                if step.game_over and steps is None:
                    return

        yield Episode(id_of(players[0].env), [explainer.about for explainer in explainers], moments()), total


def _labels(models: list[Any]) -> list[str]:
    names = [policy_name(policy_of(model)) for model in models]
    return [name if Counter(names)[name] == 1 else f"{name} ({index + 1})" for index, name in enumerate(names)]
