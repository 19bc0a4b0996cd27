"""Several steps of an episode: a few in one picture, or all in a video."""

import contextlib
import itertools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.pictures import canvas, memory
from sb3_attention.pictures.render import to_image
from sb3_attention.pictures.steps import Panel, Step
from sb3_attention.pictures.style import FigureStyle
from sb3_attention.pictures.views import compares_actions, draw_panels, is_tiled, panels_to_draw

_GIF = {
    "codec": "gif",
    "pix_fmt_out": "pal8",
    # One palette for a whole GIF would make ffmpeg hold every frame.
    "output_params": ["-filter_complex", "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"],
    "quality": None,
    "ffmpeg_log_level": "error",
}


def write_video(path: Path, panels: Sequence[Panel], steps: Iterable[Step], style: FigureStyle) -> None:
    """GIF or MP4. Frames go straight to ffmpeg, so memory does not grow with the length."""
    with contextlib.ExitStack() as stack:
        writer = None
        for step in itertools.islice(steps, 0, None, style.stride):
            parts = [
                memory.one_step(panels[at].memory_owner, step.index, row, style.cmap) for at, row in _memories(panels, step)
            ]
            parts += [canvas.row(maps, down=0)] if (maps := draw_panels(panels, [step], style)) else []
            frame = to_image(canvas.framed(canvas.column(parts)))
            if writer is None:
                settings = _GIF if path.suffix.lower() == ".gif" else {"quality": 7}
                fps = style.fps or min(panel.fps for panel in panels)
                writer = imageio_ffmpeg.write_frames(str(path.absolute()), frame.size, fps=fps, macro_block_size=1, **settings)
                stack.callback(writer.close)
                writer.send(None)
            writer.send(frame.tobytes())


def strip(panels: Sequence[Panel], steps: Iterable[Step], style: FigureStyle) -> canvas.Picture:
    """By default the last steps of an image agent, or steps from the whole episode of any other. A memory shows all."""
    first, memories = next((panel for _, panel in panels_to_draw(panels)), panels[0]), defaultdict[int, list[np.ndarray]](list)
    steps = _noting_memories(panels, steps, memories)
    count, stride = style.frames or _usual_count(first, panels[-1].agent + 1), style.stride or 1
    # At the first step, a memory has nothing to draw on.
    shows_last = panels[0].is_image or style.stride or (first.has_memory and count == 1)
    if style.at is not None:
        shown = _named(steps, style.at)
    elif shows_last:
        shown = list(deque(steps, maxlen=(count - 1) * stride + 1))[::-stride][::-1]
    else:
        shown = _spread(steps, count)
    parts = [memory.step_against_age(panels[at].memory_owner, rows, style.cmap) for at, rows in memories.items()]
    return canvas.framed(canvas.column([*parts, *draw_panels(panels, shown, style)], 2 * canvas.GAP))


def _usual_count(first: Panel, n_agents: int) -> int:
    """How many steps suit a page."""
    if not first.kinds or not is_tiled(first):
        return 1 if first.has_memory else 2 if first.rows or n_agents > 1 else 4
    if first.per_frame:
        return max(3 // n_agents, 1)
    if first.picked or (compares_actions(first) and n_agents == 1):
        return 1
    return 5 if first.is_image else 3


def _memories(panels: Sequence[Panel], step: Step) -> list[tuple[int, np.ndarray]]:
    """With the index of their panel."""
    return [
        (at, row) for at, panel in enumerate(panels) if panel.has_memory and (row := step.explanations[at].memory) is not None
    ]


def _noting_memories(panels: Sequence[Panel], steps: Iterable[Step], memories: dict[int, list[np.ndarray]]) -> Iterator[Step]:
    for step in steps:
        for at, row in _memories(panels, step):
            memories[at].append(row)
        yield step


def _named(steps: Iterable[Step], indices: Sequence[int]) -> list[Step]:
    found = {}
    for step in steps:
        if step.index in indices:
            found[step.index] = step
    if max(indices) > step.index:
        raise InputError(f"There is no step {max(indices)}: the recording ends at step {step.index}. See --steps (or steps=).")
    return [found[index] for index in indices]


def _spread(steps: Iterable[Step], count: int) -> list[Step]:
    """From the first step to the last, as in the ASF paper's Figure 3. Only some are kept on the way, as screens are large."""
    kept, stride = [], 1
    for step in steps:
        if step.index % stride == 0:
            kept.append(step)
        if len(kept) > 16 * count:
            kept, stride = kept[::2], 2 * stride
    kept[-1] = step
    return [kept[index] for index in np.unique(np.linspace(0, len(kept) - 1, count).round().astype(int))]
