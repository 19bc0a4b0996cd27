"""An episode as one HTML file that works offline."""

import base64
import io
import json
import math
import warnings
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from sb3_attention.pictures import colours
from sb3_attention.pictures.legends import DIFFERENCE, LEGENDS
from sb3_attention.pictures.look import Look
from sb3_attention.pictures.moments import About, Explained, Moment

MAX_STEPS = 10_000
#: For frames and maps. The page ends at the step that passes it.
MAX_BYTES = 200_000_000
#: For the N x N weights behind a click. Past it, they are kept for every second step, then every fourth, and so on.
MAX_BLOCK_BYTES = 10_000_000
_MAX_SIDE, _MAX_COLUMNS = 640, 12


def write_page(path: Path, title: str, agents: Sequence[About], moments: Iterable[Moment], look: Look) -> None:
    for about in agents:
        about.check_legible()
    first, steps, size, stride, before = agents[0], [], 0, 1, 0.0
    blocks: dict[int, list[dict[str, Any]]] = {}
    for moment in moments:
        step = {
            "screen": None if moment.screen is None else _image(moment.screen),
            "action": first.name_of(moment.action),
            # The monitor's return holds the game's own points, where the agent's reward may be clipped.
            "reward": _number(moment.return_so_far - before),
            "return": _number(moment.return_so_far),
            "ends": moment.game_over,
            "agents": [_explained(*pair) for pair in zip(agents, moment.agents, strict=True)],
        }
        steps.append(step)
        before = 0.0 if moment.game_over else moment.return_so_far
        if moment.index % stride == 0:
            blocks[moment.index] = [{name: _block(each) for name, each in seen.blocks.items()} for seen in moment.agents]
            if _size(blocks) > MAX_BLOCK_BYTES and len(blocks) > 1:
                stride *= 2
                blocks = {index: kept for index, kept in blocks.items() if index % stride == 0}
        if (size := size + len(json.dumps(step))) > MAX_BYTES:
            warnings.warn(
                f"The page ends after {len(steps):,} steps, at {MAX_BYTES // 10**6} MB. A video has no limit.", stacklevel=2
            )
            break
    cmaps = dict.fromkeys([look.cmap or colours.DEFAULT, colours.DEFAULT, "inferno", colours.RED])
    data = {
        "actions": first.actions,
        "agents": list(map(_about, agents)),
        "steps": steps,
        "blocks": blocks,
        "blockStride": stride,
        "legends": {name: legend._asdict() for name, legend in LEGENDS.items()},
        "difference": DIFFERENCE,
        "ramps": {name: [_ramp(name, False), _ramp(name if name == colours.RED else None, True)] for name in cmaps},
        "start": {
            "explain": "value" if first.target == "value" else "best" if first.action is None else str(first.action),
            "colour": first.colour,
            "difference": first.difference,
            "opacity": look.opacity_for(first.is_grid),
        },
    }
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    facts = {"is_full": size > MAX_BYTES or len(steps) >= MAX_STEPS, "max_steps": MAX_STEPS, "agents": agents}
    pages.get_template("episode.html").stream(title=title, data=data, **facts).dump(str(path), encoding="utf-8")


def _about(about: About) -> dict[str, Any]:
    kinds = {f"{target} {method}": kind for (target, method), kind in about.kinds.items()}
    return {
        "label": about.label,
        "title": about.title,
        "isFurtherKey": about.is_further_key,
        "unit": about.unit,
        "method": about.method,
        "kinds": {key: {"name": kind.name, "byAction": kind.by_action, "byRow": kind.by_row} for key, kind in kinds.items()},
        "rows": about.rows or about.inputs,
        "columns": about.columns,
        "isImage": about.is_image,
        "isGrid": about.is_grid,
        "isDiscrete": about.is_discrete,
        "fitsScreen": about.fits_screen,
    }


def _explained(about: About, seen: Explained) -> dict[str, Any]:
    """Every method's map for every action, at its own small size. The page enlarges them."""
    maps = {}
    for (target, method), kind in about.kinds.items():
        values = seen.maps(target, method)[: None if kind.by_action else 1]
        # A byte will do for colours, but not for printed numbers, or for the small differences between actions' weights.
        levels = 255 if about.is_image and kind.name != "weights" else 65535
        maps[f"{target} {method}"] = _packed(values[:, :: len(about.columns)] if kind.by_row else values, levels)
    result: dict[str, Any] = {"preferences": list(map(_number, seen.preferences)), "maps": maps}
    # Rounded probabilities may tie.
    result |= {"best": int(seen.preferences.argmax()), "value": _number(seen.value)}
    if (frames := seen.frames) is not None:
        result["frame"] = _image(frames[-1])
    elif (observation := seen.observation).size == len(about.inputs):
        table = observation.reshape(len(about.rows or about.inputs), -1)[:, :_MAX_COLUMNS]
        result["observation"] = [list(map(_number, row)) for row in table]
    if (padding := seen.padding) is not None:
        result["padding"] = np.flatnonzero(padding).tolist()
    return result


def _block(weights: np.ndarray) -> dict[str, Any]:
    # 64 levels look the same as 256, and compress far better.
    return _packed(weights.reshape(-1, *weights.shape[2:]), 63)


def _size(blocks: dict[int, list[dict[str, Any]]]) -> int:
    return sum(len(block["data"]) for agents in blocks.values() for own in agents for block in own.values())


def _packed(maps: np.ndarray, levels: int) -> dict[str, Any]:
    """Each map's lowest value and range as floats, and then all values as whole numbers within those. Deflated."""
    rows = np.nan_to_num(maps.reshape(len(maps), -1).astype(np.float32))
    low, span = rows.min(axis=1, keepdims=True), np.ptp(rows, axis=1, keepdims=True)
    integers = ((rows - low) / np.where(span > 0, span, 1) * levels).round().astype("u1" if levels < 256 else "<u2")
    data = zlib.compress(np.hstack([low, span]).astype("<f4").tobytes() + integers.tobytes())
    return {"shape": list(maps.shape), "levels": levels, "data": base64.b64encode(data).decode()}


def _number(value: float) -> float | None:
    """JSON has no NaN."""
    return float(f"{value:.6g}") if math.isfinite(value := float(value)) else None


def _ramp(name: str | None, signed: bool) -> list[list[int]]:
    return colours.Scale(0, 1, name, signed).colours(np.linspace(0, 1, 256)).tolist()


def _image(pixels: np.ndarray) -> str:
    picture, buffer = Image.fromarray(pixels), io.BytesIO()
    picture.thumbnail((_MAX_SIDE, _MAX_SIDE))
    picture.save(buffer, "webp", lossless=True, quality=25, method=1)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"
