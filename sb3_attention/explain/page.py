"""An episode as one HTML file that works offline."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import torch as th
from PIL import Image

from sb3_attention.explain import maps, weights
from sb3_attention.explain.play import Sight, Step
from sb3_attention.explain.views import View


def write_page(path: Path, title: str, views: list[View], steps: Iterator[Step]) -> None:
    for view in views:
        view.check_legible()
    runs: list[dict[str, Any]] = [
        {"label": view.label, "unit": view.unit, "inputs": view.inputs, "isImage": view.is_image, "steps": []}
        for view in views
    ]
    screens = []
    for step in steps:
        screens.append(None if step.screen is None else _png(step.screen))
        for run, view, sight in zip(runs, views, step.sights, strict=True):
            run["steps"].append(_explained(view, sight))
    options = views[0].options
    data = {
        "actions": views[0].actions,
        "screens": screens,
        "runs": runs,
        "start": {
            "method": views[0].method,
            "action": "value" if options.target == "value" else "best" if views[0].action is None else str(views[0].action),
            "colour": options.colour,
            "difference": options.difference,
        },
    }
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.get_template("episode.html").stream(title=title, data=data).dump(str(path), encoding="utf-8")


def _explained(view: View, sight: Sight) -> dict[str, Any]:
    """Every method's map for every action, at its own small size. The page enlarges them."""
    result: dict[str, Any] = {
        "preferences": view.preferences(sight).astype(float).round(4).tolist(),
        "value": round(view.value(sight), 4),
    }
    for target in ("action", "value"):
        probe = sight.probe(target, view.options.key)
        with probe.undisturbed():
            methods = maps.available_methods(probe)
            result[f"{target}Maps"] = {
                name: _packed(maps.coarse_maps(probe, name, probe.each_output())[0]) for name in methods
            }
    probe = sight.probe(key=view.options.key)
    with probe.undisturbed():
        seen, result["blocks"] = weights.observe(probe), {}
        for name, block in weights.blocks(probe).items():
            # Queries and keys are far smaller than the N x N weights, and the page can multiply them.
            query, key, _ = (part[0].unflatten(0, seen[name].shape[2:]) for part in block.project(seen[name]))
            result["blocks"][name] = {"query": _packed(block.scale * query), "key": _packed(key)}
    if view.is_image:
        result["frame"] = _png(maps.frames_of(probe, view.n_frames)[-1])
    return result


def _packed(values: th.Tensor) -> dict[str, Any]:
    """An array as 16-bit integers and a scale."""
    scale = float(values.abs().max()) / 32767 or 1.0
    integers = (values.double() / scale).round().numpy().astype("<i2")
    return {"shape": list(values.shape), "scale": scale, "data": base64.b64encode(integers.tobytes()).decode()}


def _png(pixels: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
