"""GIF and MP4. Frames go straight to ffmpeg, so memory does not grow with the length."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import imageio_ffmpeg
from PIL import ImageOps

from sb3_attention.pictures import canvas, views
from sb3_attention.pictures.moments import About, Moment

_GIF = {
    "codec": "gif",
    "pix_fmt_out": "pal8",
    # One palette for a whole GIF would make ffmpeg hold every frame.
    "output_params": ["-filter_complex", "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"],
    "quality": None,
    "ffmpeg_log_level": "error",
}


def write_video(path: Path, agents: Sequence[About], moments: Iterable[Moment]) -> None:
    with contextlib.ExitStack() as stack:
        writer = None
        for moment in moments:
            pairs = zip(agents, moment.agents, strict=True)
            joined = canvas.row(
                [canvas.captioned(views.draw(about, moment, seen), views.title(about)) for about, seen in pairs]
            )
            # H.264 needs even sides.
            frame = ImageOps.expand(joined, (4, 4, 4 + joined.width % 2, 4 + joined.height % 2), "white")
            if writer is None:
                settings = _GIF if path.suffix.lower() == ".gif" else {"quality": 7}
                fps = 15 if agents[0].is_image else 25
                writer = imageio_ffmpeg.write_frames(str(path.absolute()), frame.size, fps=fps, macro_block_size=1, **settings)
                stack.callback(writer.close)
                writer.send(None)
            writer.send(frame.tobytes())
