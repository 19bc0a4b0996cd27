"""A wrapper that pads sets, ALE's native vector environment, and five small tasks. Importing this registers those."""

import gymnasium as gym

from sb3_attention.envs.entities import PadEntities
from sb3_attention.envs.native import NativeAtariVecEnv

__all__ = ["NativeAtariVecEnv", "PadEntities"]

for _name in ("NearestKind", "JobOrder", "LastCue"):
    gym.register(f"{_name}-v0", f"sb3_attention.envs.tokens:{_name}")
gym.register("KeyRecall-v0", "sb3_attention.envs.recall:KeyRecall")
gym.register("Delivery-v0", "sb3_attention.envs.delivery:Delivery")
