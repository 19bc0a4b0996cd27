"""
Redraw the manual's pictures from the agents that come with a clone. The page's picture needs Chromium.

    python benchmarks/manual_pictures.py [NAME ...]
"""

import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

from sb3_attention.cli import main

ROOT = Path(__file__).parents[1]
# Each picture's agent in benchmark_results, and the flags of `sb3-attention explain`, as the manual gives them.
PICTURES = {
    "tokens.gif": "tokens/agent --fps 0.5",
    "rows.png": "tokens/agent",
    "lunarlander.png": "lunarlander/agent",
    "importance.png": "lunarlander/agent",
    "memory.png": "memory/agent --at 38",
    "grad-cam.png": "pong/agents/action-queries --method grad-cam --colour --steps 156 --stride 3",
    "per-frame.png": "pong/agents/action-queries --per-frame --at 152",
    "focus-maps.png": "pong/agents/action-queries --method attention --colour --at 149 155",
    "gates.png": "pong/agents/asf --method attention --colour --at 137 152",
    "self-attention.png": "pong/agents/san --method attention --colour --stride 3",
    "san-grad-cam.png": "pong/agents/san --method grad-cam --cmap red --stride 3",
    "page.png": "lunarlander/agent",
}


def explain(arguments: str, output: Path) -> None:
    agent, *flags = shlex.split(arguments)
    main(["explain", str(ROOT / "benchmark_results" / agent), *flags, "-o", str(output)])


def rank(agent: str, output: Path) -> None:
    main(["importance", str(ROOT / "benchmark_results" / agent), "-o", str(output)])


def photograph_page(arguments: str, output: Path) -> None:
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        explain(arguments, episode := Path(folder) / "episode.html")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("chromium-browser"))
        page = browser.new_page(viewport={"width": 1280, "height": 200})
        page.goto(f"{episode.as_uri()}#step=142")
        page.get_by_text("step 142 of").wait_for()
        page.screenshot(path=output, full_page=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or PICTURES:
        path = ROOT / "docs/pictures" / name
        {"page.png": photograph_page, "importance.png": rank}.get(name, explain)(PICTURES[name], path)
        if path.suffix == ".png":
            # A palette makes the file about a third of the size.
            Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
