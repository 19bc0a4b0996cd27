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

from sb3_attention.pictures import overlays, scene
from sb3_attention.pictures.legends import DIFFERENCE, LEGENDS, SAME, SAME_WITHIN
from sb3_attention.pictures.steps import MAX_ACTIONS, Explanation, Panel, Step
from sb3_attention.pictures.style import FigureStyle

MAX_STEPS = 10_000
#: For frames and maps. The page ends at the step that passes it.
MAX_BYTES = 200_000_000
#: For the N x N weights behind a click. Past it, they are kept for every second step, then every fourth, and so on.
MAX_BLOCK_BYTES = 10_000_000
_MAX_SIDE, _MAX_COLUMNS, _MAX_RECALLED = 640, 12, 5


def write_page(path: Path, title: str, panels: Sequence[Panel], steps: Iterable[Step], style: FigureStyle) -> None:
    for panel in panels:
        panel.check_legible()
    first, shown, size, stride, before = panels[0], [], 0, 1, 0.0
    blocks: dict[int, list[dict[str, Any]]] = {}
    for step in steps:
        entry = {
            "screen": None if step.screen is None else _image(step.screen),
            "action": first.name_of(step.action),
            "taken": int(step.action) if first.is_discrete else None,
            # The monitor's return holds the game's own points, where the agent's reward may be clipped.
            "reward": _number(step.return_so_far - before),
            "return": _number(step.return_so_far),
            "ends": step.game_over,
            "agents": [_explained(*pair, step.screen) for pair in zip(panels, step.explanations, strict=True)],
        }
        shown.append(entry)
        before = 0.0 if step.game_over else step.return_so_far
        if step.index % stride == 0:
            blocks[step.index] = list(map(_blocks, step.explanations))
            if _size(blocks) > MAX_BLOCK_BYTES and len(blocks) > 1:
                stride *= 2
                blocks = {index: kept for index, kept in blocks.items() if index % stride == 0}
        if (size := size + len(json.dumps(entry))) > MAX_BYTES:
            warnings.warn(
                f"The page ends after {len(shown):,} steps, at {MAX_BYTES // 10**6} MB. A video has no limit.", stacklevel=2
            )
            break
    cmaps = dict.fromkeys([style.cmap or overlays.DEFAULT, overlays.DEFAULT, "inferno", overlays.RED])
    data = {
        "actions": first.actions,
        "agents": list(map(_described, panels)),
        "steps": shown,
        "blocks": blocks,
        "blockStride": stride,
        "legends": {name: legend._asdict() for name, legend in LEGENDS.items()},
        "difference": DIFFERENCE,
        "same": {"words": SAME, "within": SAME_WITHIN},
        "maxActions": MAX_ACTIONS,
        "clear": overlays.CLEAR,
        "rings": {name: getattr(scene, name) for name in ("INNER", "THICKEST", "FEW", "LABELS", "LABELLED")},
        "ramps": {name: [_ramp(name, False), _ramp(name if name == overlays.RED else None, True)] for name in cmaps},
        "start": {"explain": _first_explained(first), "opacity": style.opacity_for(first.is_grid)},
    }
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    facts = {"is_full": size > MAX_BYTES or len(shown) >= MAX_STEPS, "max_steps": MAX_STEPS, "first": first}
    pages.get_template("episode.html").stream(title=title, data=data, **facts).dump(str(path), encoding="utf-8")


def _first_explained(panel: Panel) -> str:
    """The page says which action was taken, so unless another was asked for, its maps are for that one."""
    asked = panel.picked[0] if panel.picked else panel.action
    return (
        "value" if panel.target == "value" else str(asked) if asked is not None else "taken" if panel.is_discrete else "best"
    )


def _described(panel: Panel) -> dict[str, Any]:
    kinds = {f"{target} {method}": kind._asdict() for (target, method), kind in panel.kinds.items()}
    return vars(panel) | {"title": panel.title, "kinds": kinds, "rows": panel.rows or panel.inputs}


def _explained(panel: Panel, explanation: Explanation, screen: np.ndarray | None) -> dict[str, Any]:
    """Every method's map for every action, at its own small size. The page enlarges them."""
    maps = {}
    for (target, method), kind in panel.kinds.items():
        values = explanation.all_maps[target, method][: None if kind.by_action else 1]
        # A byte will do for colours, but not for printed numbers, or for the small differences between actions' weights.
        levels = 255 if panel.is_image and kind.name != "weights" else 65535
        maps[f"{target} {method}"] = _packed(
            values[:, :: values.shape[1] // len(panel.rows)] if kind.by_row else values, levels
        )
    result: dict[str, Any] = {"preferences": list(map(_number, explanation.preferences)), "maps": maps}
    # Rounded probabilities may tie.
    result |= {"best": int(explanation.preferences.argmax()), "value": _number(explanation.value)}
    if (frames := explanation.frames) is not None:
        result["frame"] = _image(frames[-1])
    elif (observation := explanation.observation).size == len(panel.inputs):
        table = observation.reshape(len(panel.rows or panel.inputs), -1)[:, :_MAX_COLUMNS]
        result["observation"] = [list(map(_number, row)) for row in table]
    if panel.has_memory and (by_age := explanation.memory) is not None:
        heaviest = np.argsort(-by_age, kind="stable")[:_MAX_RECALLED]
        result["memory"] = [[int(age), _number(by_age[age])] for age in heaviest if by_age[age] > 0]
    if (padding := explanation.padding) is not None:
        result["padding"] = np.flatnonzero(padding).tolist()
    if (points := explanation.points) is not None and screen is not None:
        # As shares of the screen's sides, since the page may shrink it.
        shares, is_seen = (points / screen.shape[1::-1]).round(4).tolist(), scene.in_view(points, screen)
        result["points"] = [point if seen else None for point, seen in zip(shares, is_seen, strict=True)]
    return result


def _blocks(explanation: Explanation) -> dict[str, Any]:
    # 64 levels look the same as 256, and compress far better.
    return {name: _packed(weights.reshape(-1, *weights.shape[2:]), 63) for name, weights in explanation.blocks.items()}


def _size(blocks: dict[int, list[dict[str, Any]]]) -> int:
    return sum(len(block["data"]) for panels in blocks.values() for own in panels for block in own.values())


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
    return overlays.Scale(0, 1, name, signed).colours(np.linspace(0, 1, 256)).tolist()


def _image(pixels: np.ndarray) -> str:
    picture, buffer = Image.fromarray(pixels), io.BytesIO()
    picture.thumbnail((_MAX_SIDE, _MAX_SIDE))
    picture.save(buffer, "webp", lossless=True, quality=25, method=1)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"
