"""A few steps of an episode in one picture."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from sb3_attention.errors import InputError
from sb3_attention.pictures import canvas, views
from sb3_attention.pictures.look import Look
from sb3_attention.pictures.moments import About, Moment


def strip(agents: Sequence[About], moments: Iterable[Moment], look: Look) -> canvas.Picture:
    """By default the last steps of an image agent, or steps from the whole episode of any other."""
    first = agents[0]
    are_tiles = all(views.is_tile(about) for about in agents if not about.is_further_key)
    usual = 5 if are_tiles else 3 if first.per_frame else 1 if first.is_image else 2 if first.rows else 4
    count, stride = look.frames or usual, look.stride or 1
    if look.at is not None:
        shown = _named(moments, look.at)
    elif first.is_image or look.stride:
        shown = list(deque(moments, maxlen=(count - 1) * stride + 1))[::-stride][::-1]
    else:
        shown = _spread(moments, count)
    panels = [views.panel(agents, index, shown, look) for index in range(len(agents))]
    gap = 2 * canvas.GAP
    return canvas.framed(canvas.column(panels, gap) if first.is_image else canvas.row(panels, gap, down=0))


def _named(moments: Iterable[Moment], steps: Sequence[int]) -> list[Moment]:
    found, last = {}, 0
    for moment in moments:
        last = moment.index
        if last in steps:
            found[last] = moment
    if max(steps) > last:
        raise InputError(f"There is no step {max(steps)}: the recording ends at step {last}. See --steps (or steps=).")
    return [found[step] for step in steps]


def _spread(moments: Iterable[Moment], count: int) -> list[Moment]:
    """From the first step to the last, as in the ASF paper's Figure 3. Only some are kept on the way, as screens are large."""
    kept, stride = [], 1
    for moment in moments:
        if moment.index % stride == 0:
            kept.append(moment)
        if len(kept) > 16 * count:
            kept, stride = kept[::2], 2 * stride
    kept[-1] = moment
    return [kept[index] for index in np.unique(np.linspace(0, len(kept) - 1, count).round().astype(int))]
