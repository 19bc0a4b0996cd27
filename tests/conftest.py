import os

# Test processes share the cores, and tiny networks gain nothing from threads.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["SDL_VIDEODRIVER"] = "dummy"

import pytest
import torch as th


@pytest.fixture(autouse=True)
def seeded():
    th.manual_seed(0)
