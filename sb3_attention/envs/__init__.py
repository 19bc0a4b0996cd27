"""ALE's native vector environment as an SB3 ``VecEnv``."""

from sb3_attention.envs.native import NativeAtariVecEnv

__all__ = ["NativeAtariVecEnv"]
