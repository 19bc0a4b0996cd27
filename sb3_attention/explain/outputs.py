"""Playing a run and writing its explanation to a file."""

import contextlib
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import imageio_ffmpeg
import numpy as np
from PIL import ImageOps

from sb3_attention.errors import InputError
from sb3_attention.explain import canvas, maps
from sb3_attention.explain.page import write_page
from sb3_attention.explain.play import Step, play
from sb3_attention.explain.views import Options, View, labels_for
from sb3_attention.files import atomic
from sb3_attention.zoo.agent import Agent


class Steps(NamedTuple):
    """How many steps a format plays at most by default, and at most on request."""

    default: int
    limit: int | None = None


FORMATS = {".png": Steps(1000), ".gif": Steps(1000), ".mp4": Steps(1000), ".html": Steps(200, 1000), ".npz": Steps(200, 2000)}
# Where a strip of frames ends by default. Many games stand still for their first hundred steps.
STRIP_END = 150
MAX_ARRAY_BYTES = 2 * 10**9


def check_output(path: Path, steps: int | None) -> None:
    """Refuse a request before any model is loaded."""
    if path.suffix.lower() not in FORMATS or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file that ends in one of: {', '.join(FORMATS)}.")
    limit = FORMATS[path.suffix.lower()].limit
    if limit and steps and steps > limit:
        raise InputError(f"A {path.suffix} file holds at most {limit:,} steps. Lower --steps, or write an .mp4 file.")


def explain(
    agents: Sequence[Agent],
    path: Path,
    options: Options,
    steps: int | None = None,
    seed: int = 0,
    n_frames: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """
    :param steps: How many steps to play. The default is one episode, cut at the format's default.
    :param n_frames: How many steps a PNG shows.
    """
    check_output(path, steps)
    suffix = path.suffix.lower()
    with contextlib.closing(play(agents, seed)) as game, atomic(path) as partial:  # type: ignore[type-var]
        first = next(game)
        views = [View(*each, options) for each in zip(agents, labels_for(agents), first.sights, strict=True)]
        total = steps or (STRIP_END if suffix == ".png" and views[0].is_image else FORMATS[suffix].default)

        def played() -> Iterator[Step]:
            for step in itertools.islice(itertools.chain([first], game), total):
                yield step
                on_progress(step.index + 1, total)
                if step.game_over and steps is None:
                    return

        if suffix == ".png":
            _strip(views, played(), n_frames).save(partial, "png")
        elif suffix == ".html":
            write_page(partial, agents[0].env_id, views, played())
        elif suffix == ".npz":
            _write_arrays(partial, views, played(), total)
        else:
            _write_video(partial, views, played())


def _strip(views: list[View], steps: Iterator[Step], n_frames: int | None) -> canvas.Picture:
    view = views[0]
    wide = not view.is_image or view.options.per_frame or any(each.shows_gates and each.action is None for each in views)
    if view.is_image:
        shown = list(deque(steps, maxlen=n_frames or (3 if view.options.per_frame else 1 if wide else 5)))
    else:
        # Moments from the whole episode, as in the ASF paper's Figure 3. Only some are kept, as screens are large.
        shown, stride = [], 1
        for step in steps:
            if step.index % stride == 0:
                shown.append(step)
            if len(shown) > 16 * (n_frames or 4):
                shown, stride = shown[::2], 2 * stride
        shown = [shown[index] for index in np.unique(np.linspace(0, len(shown) - 1, n_frames or 4).round().astype(int))]
    inner, outer = (canvas.column, canvas.row) if wide else (canvas.row, canvas.column)
    panels = [
        canvas.captioned(inner([view.draw(step, step.sights[index]) for step in shown]), view.title)
        for index, view in enumerate(views)
    ]
    return ImageOps.expand(outer(panels, 2 * canvas.GAP), canvas.GAP, "white")


def _write_video(path: Path, views: list[View], steps: Iterator[Step]) -> None:
    """Frames go straight to ffmpeg, so memory does not grow with the length."""
    # One palette for a whole GIF would make ffmpeg hold every frame.
    palettes = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
    gif = {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "output_params": ["-filter_complex", palettes],
        "quality": None,
        "ffmpeg_log_level": "error",
    }
    with contextlib.ExitStack() as stack:
        writer = None
        for step in steps:
            panels = [
                canvas.captioned(view.draw(step, sight), view.title) for view, sight in zip(views, step.sights, strict=True)
            ]
            joined = canvas.row(panels)
            # H.264 needs even sides.
            frame = ImageOps.expand(joined, (4, 4, 4 + joined.width % 2, 4 + joined.height % 2), "white")
            if writer is None:
                settings = gif if path.suffix.lower() == ".gif" else {"quality": 7}
                fps = 15 if views[0].is_image else 25
                writer = imageio_ffmpeg.write_frames(str(path.absolute()), frame.size, fps=fps, macro_block_size=1, **settings)
                stack.callback(writer.close)
                writer.send(None)
            writer.send(frame.tobytes())


def _write_arrays(path: Path, views: list[View], steps: Iterator[Step], total: int) -> None:
    arrays = defaultdict(list)
    for step in steps:
        found = {"screen": step.screen, "action": step.action, "reward": step.reward, "game_over": step.game_over}
        for index, (view, sight) in enumerate(zip(views, step.sights, strict=True)):
            probe = sight.probe(key=view.options.key)
            with probe.undisturbed():
                own = {name: values[0] for name, values in maps.read_attention(probe).items()}
            own |= {"observation": probe.inputs[0].numpy(), "saliency": view.saliency(sight), "value": view.value(sight)}
            own[{"p": "probabilities", "Q": "q_values", "mean": "means"}[view.unit]] = view.preferences(sight)
            found |= {f"{name}_{index}" if len(views) > 1 else name: values for name, values in own.items()}
        found = {name: np.asarray(values) for name, values in found.items() if values is not None}
        fit = MAX_ARRAY_BYTES // sum(np.asarray(values).nbytes for values in found.values())
        if total > fit:
            raise InputError(f"These arrays would pass {MAX_ARRAY_BYTES / 1e9:g} GB. Use --steps {fit} or fewer.")
        for name, values in found.items():
            arrays[name].append(values)
    names = {"labels": [view.label for view in views], "action_names": views[0].actions, "state_names": views[0].inputs}
    with path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **{name: np.array(values) for name, values in (arrays | names).items()})
