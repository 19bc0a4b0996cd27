"""What an agent attends to: from a model and observations to maps, and from maps to checks and pictures."""

from sb3_attention.explain.maps import attention, saliency

__all__ = ["attention", "saliency"]
