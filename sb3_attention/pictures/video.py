"""GIF and MP4. Frames go straight to ffmpeg, so memory does not grow with the length."""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import imageio_ffmpeg

from sb3_attention.pictures import canvas, views
from sb3_attention.pictures.look import Look
from sb3_attention.pictures.moments import About, Moment
from sb3_attention.pictures.render import to_image

_GIF = {
    "codec": "gif",
    "pix_fmt_out": "pal8",
    # One palette for a whole GIF would make ffmpeg hold every frame.
    "output_params": ["-filter_complex", "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"],
    "quality": None,
    "ffmpeg_log_level": "error",
}


def write_video(path: Path, agents: Sequence[About], moments: Iterable[Moment], look: Look) -> None:
    with contextlib.ExitStack() as stack:
        writer = None
        for moment in itertools.islice(moments, 0, None, look.stride):
            panels = [views.panel(agents, index, [moment], look) for index in range(len(agents))]
            frame = to_image(canvas.framed(canvas.row(panels, down=0)))
            if writer is None:
                settings = _GIF if path.suffix.lower() == ".gif" else {"quality": 7}
                fps = look.fps or (15 if agents[0].is_image else 25)
                writer = imageio_ffmpeg.write_frames(str(path.absolute()), frame.size, fps=fps, macro_block_size=1, **settings)
                stack.callback(writer.close)
                writer.send(None)
            writer.send(frame.tobytes())
