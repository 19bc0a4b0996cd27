import functools
import gc
import os
import shutil

# Test processes share the cores, and tiny networks gain nothing from threads.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["SDL_VIDEODRIVER"] = "dummy"

import pytest
import torch as th


def pytest_collection_finish():
    """Otherwise each full garbage collection goes through all that torch and the other libraries have defined."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def seeded():
    th.manual_seed(0)


@pytest.fixture(autouse=True)
def on_the_cpu(request, monkeypatch):
    """SB3 takes a GPU if it sees one, and most tests compare with tensors on the CPU. Child processes still see it."""
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    elif not th.cuda.is_available():
        pytest.skip("there is no CUDA GPU")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Gives the run folder of a barely trained agent. Each is trained once, and must not be changed."""
    from tests.commands import SHORT, cli

    @functools.cache
    def run_folder(policy, env, *params):
        if env.startswith("LunarLander"):
            pytest.importorskip("Box2D")
        logs = tmp_path_factory.mktemp(policy)
        cli("train", "--env", env, "--policy", policy, "-f", logs, "--gym-packages", "tests.envs", *SHORT, *params)
        return next(logs.glob("*/*"))

    return run_folder


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@pytest.fixture(params=[390, 1280])
def page(request, chromium):
    """
    A page of headless Chromium in a fresh context, as on a phone with touch and on a laptop.

    Any console error, any request beyond the file, or a page that ends up too wide fails the test.
    """
    from tests.browser import assert_fits

    problems, viewport = [], {"width": request.param, "height": 720}
    with chromium.new_context(offline=True, viewport=viewport, has_touch=request.param < 500) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request.url))
        yield page
        assert_fits(page)
    assert problems == []
