"""A few steps of an episode in one picture."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import ImageOps

from sb3_attention.errors import InputError
from sb3_attention.pictures import canvas, views
from sb3_attention.pictures.moments import About, Moment

MAX_FRAMES = 50


def strip(agents: Sequence[About], moments: Iterable[Moment], count: int | None) -> canvas.Picture:
    """The last steps of an image agent, or steps from the whole episode of any other."""
    if count is not None and not 1 <= count <= MAX_FRAMES:
        raise InputError(f"A picture shows from 1 to {MAX_FRAMES} frames. Write a .gif or an .mp4 for more.")
    first = agents[0]
    wide = not first.is_image or first.per_frame or any(map(views.shows_every_gate, agents))
    if first.is_image:
        shown = list(deque(moments, maxlen=count or (3 if first.per_frame else 1 if wide else 5)))
    else:
        shown = _spread(moments, count or 4)
    inner, outer = (canvas.column, canvas.row) if wide else (canvas.row, canvas.column)
    panels = [
        canvas.captioned(inner([views.draw(about, moment, moment.agents[index]) for moment in shown]), views.title(about))
        for index, about in enumerate(agents)
    ]
    return ImageOps.expand(outer(panels, 2 * canvas.GAP), canvas.GAP, "white")


def _spread(moments: Iterable[Moment], count: int) -> list[Moment]:
    """As in the ASF paper's Figure 3. Only some are kept on the way, as screens are large."""
    kept, stride = [], 1
    for moment in moments:
        if moment.index % stride == 0:
            kept.append(moment)
        if len(kept) > 16 * count:
            kept, stride = kept[::2], 2 * stride
    return [kept[index] for index in np.unique(np.linspace(0, len(kept) - 1, count).round().astype(int))]
