"""Seeding the global generators. The workers of a ``SubprocVecEnv`` import this, so it imports little."""

import random

import numpy as np


def seed_generators(seed: int) -> None:
    """Python's and NumPy's, from which many environments draw in place of their own."""
    random.seed(int(seed))
    np.random.seed(seed % 2**32)
