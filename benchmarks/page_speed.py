"""The size of a page of 1,000 steps, and how soon it answers a key: page_speed.py RUN [explain's flags]"""

import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from sb3_attention.cli import main

# From the key to the frame after the one that shows the new step.
KEY_PRESS = """() => new Promise((done) => {
  const start = performance.now();
  new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => done(performance.now() - start));
  }).observe(document.getElementById("step"), { childList: true });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true }));
})"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path, start = Path(folder, "a.html"), time.perf_counter()
        main(["explain", *sys.argv[1:], "--steps", "1000", "-o", str(path)])
        print(f"Made in {time.perf_counter() - start:.0f} s. The file has {path.stat().st_size / 1e6:.1f} MB.")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(path.as_uri())
        page.wait_for_selector("#step:has-text('step 0')")
        data = json.loads(page.locator("#data").text_content())
        size = len(json.dumps(data["steps"], separators=(",", ":")))
        print(f"Frames and maps take {size / 1e6:.1f} MB. A click's weights are kept every {data['blockStride']} step(s).")
        times = [page.evaluate(KEY_PRESS) for _ in range(100)]
        print(f"A key is answered in {statistics.median(times):.0f} ms, and at worst {max(times):.0f}.")
