"""An episode as one HTML file that works offline."""

import base64
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from sb3_attention.pictures.moments import About, Explained, Moment

# For the N x N weights behind a click. Past it, they are kept for every second step, then every fourth, and so on.
MAX_BLOCK_BYTES = 20_000_000


def write_page(path: Path, title: str, agents: Sequence[About], moments: Iterable[Moment]) -> None:
    runs: list[dict[str, Any]] = []
    for about in agents:
        about.check_legible()
        facts = {"isImage": about.is_image, "fitsScreen": about.fits_screen}
        runs.append({"label": about.label, "unit": about.unit, "inputs": about.inputs, **facts, "steps": []})
    screens, stride = [], 1
    for moment in moments:
        screens.append(None if moment.screen is None else _png(moment.screen))
        for run, seen in zip(runs, moment.agents, strict=True):
            blocks = {name: _block(weights) for name, weights in seen.blocks.items()} if moment.index % stride == 0 else {}
            run["steps"].append(_explained(seen) | {"blocks": blocks})
        stride = _thin_out(runs, stride)
    first = agents[0]
    data = {
        "actions": first.actions,
        "screens": screens,
        "runs": runs,
        "blockStride": stride,
        "start": {
            "method": first.method,
            "action": "value" if first.target == "value" else "best" if first.action is None else str(first.action),
            "colour": first.colour,
            "difference": first.difference,
        },
    }
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.get_template("episode.html").stream(title=title, data=data).dump(str(path), encoding="utf-8")


def _explained(seen: Explained) -> dict[str, Any]:
    """Every method's map for every action, at its own small size. The page enlarges them."""
    result: dict[str, Any] = {"preferences": seen.preferences.astype(float).round(4).tolist(), "value": round(seen.value, 4)}
    for target, methods in seen.methods.items():
        result[f"{target}Maps"] = {method: _packed(seen.maps(target, method)) for method in methods}
    if (frames := seen.frames) is not None:
        result["frame"] = _png(frames[-1])
    return result


def _block(weights: np.ndarray) -> dict[str, Any]:
    """A grey picture with a row for each position, which is divided by its own peak."""
    rows = weights.reshape(weights[0, 0].size, -1)
    peaks = rows.max(axis=1, keepdims=True).clip(1e-30)
    # 64 levels look the same as 256, and compress far better.
    picture = _png((rows / peaks * 63).round().clip(0).astype(np.uint8))
    return {"shape": list(weights.shape[2:]), "peaks": _packed(peaks), "picture": picture}


def _thin_out(runs: list[dict[str, Any]], stride: int) -> int:
    size = sum(len(block["picture"]) for run in runs for step in run["steps"] for block in step["blocks"].values())
    if size <= MAX_BLOCK_BYTES or stride >= len(runs[0]["steps"]):
        return stride
    for run in runs:
        for step in run["steps"][stride :: 2 * stride]:
            step["blocks"] = {}
    return 2 * stride


def _packed(values: np.ndarray) -> dict[str, Any]:
    """An array as 16-bit integers and a scale."""
    scale = float(np.abs(values).max()) / 32767 or 1.0
    integers = (values.astype(float) / scale).round().astype("<i2")
    return {"shape": list(values.shape), "scale": scale, "data": base64.b64encode(integers.tobytes()).decode()}


def _png(pixels: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
