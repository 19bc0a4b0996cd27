"""The policies whose head is SB3's own. Any self-attention is in their torso."""

from sb3_attention.policies.families.off_policy import DQNFamily, QRDQNFamily, SACFamily, TD3Family, TQCFamily
from sb3_attention.policies.families.on_policy import ActorCriticFamily, MaskableFamily, RecurrentFamily
from sb3_attention.policies.heads.base import Head


class BaselinePolicy(ActorCriticFamily, head=Head):
    """No attention: the function of SB3's default policy for the observation, on faster code."""


class SANPolicy(BaselinePolicy, head=Head, variant="san"):
    """Self-attention after conv1, added to the map."""


class SSANPolicy(BaselinePolicy, head=Head, variant="ssan"):
    """Self-attention after conv1, doubled and added to the map."""


class SADNPolicy(BaselinePolicy, head=Head, variant="sadn"):
    """Self-attention after conv1 and conv2, added to each map."""


class SSADNPolicy(BaselinePolicy, head=Head, variant="ssadn"):
    """Self-attention after conv1 and conv2, doubled and added to each map."""


class PSANPolicy(BaselinePolicy, head=Head, variant="psan"):
    """Self-attention after conv1, in place of the map."""


class PSADNPolicy(BaselinePolicy, head=Head, variant="psadn"):
    """Self-attention after conv1 and conv2, in place of each map."""


class MaskableTunedPolicy(MaskableFamily, head=Head):
    """:class:`BaselinePolicy` for MaskablePPO. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class RecurrentTunedPolicy(RecurrentFamily, head=Head):
    """:class:`BaselinePolicy` for RecurrentPPO. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class DQNTunedPolicy(DQNFamily, head=Head):
    """:class:`BaselinePolicy` for DQN. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class QRDQNTunedPolicy(QRDQNFamily, head=Head):
    """:class:`BaselinePolicy` for QR-DQN. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class SACTunedPolicy(SACFamily, head=Head):
    """:class:`BaselinePolicy` for SAC. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class TQCTunedPolicy(TQCFamily, head=Head):
    """:class:`BaselinePolicy` for TQC. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""


class TD3TunedPolicy(TD3Family, head=Head):
    """:class:`BaselinePolicy` for TD3 and DDPG. ``features_extractor_kwargs=dict(variant=...)`` adds self-attention."""
