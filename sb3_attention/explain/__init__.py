"""What an agent attends to: from a live model and environment to maps, episodes and checks."""

from sb3_attention.explain.checks import check
from sb3_attention.explain.knock_outs import knocked_out
from sb3_attention.explain.maps import attention, saliency
from sb3_attention.explain.ranking import ImportanceResult, importance
from sb3_attention.explain.recording import record, record_to
from sb3_attention.explain.verdict import CheckResult
from sb3_attention.explain.weights import mark_attention
from sb3_attention.pictures.episode import Episode

__all__ = [
    "CheckResult",
    "Episode",
    "ImportanceResult",
    "attention",
    "check",
    "importance",
    "knocked_out",
    "mark_attention",
    "record",
    "record_to",
    "saliency",
]
