"""Self-attention and Action-Specific Focuses for Stable-Baselines3 and RL Zoo."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that `--help` and the start-up hook do not load torch.
_MODULES = {
    "envs.native": ("NativeAtariVecEnv",),
    "explain.callback": ("AttentionCallback",),
    "policies.actor_critic": (
        "ASFPolicy",
        "BaselinePolicy",
        "PSADNPolicy",
        "PSANPolicy",
        "SADNPolicy",
        "SANASFPolicy",
        "SANPolicy",
        "SSADNPolicy",
        "SSANPolicy",
        "StateAttentionPolicy",
    ),
    "policies.extractors": ("SelfAttentionCNN",),
    "policies.resolve": ("resolve_policy",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if TYPE_CHECKING:
    from sb3_attention.envs.native import NativeAtariVecEnv as NativeAtariVecEnv
    from sb3_attention.explain.callback import AttentionCallback as AttentionCallback
    from sb3_attention.policies.actor_critic import ASFPolicy as ASFPolicy
    from sb3_attention.policies.actor_critic import BaselinePolicy as BaselinePolicy
    from sb3_attention.policies.actor_critic import PSADNPolicy as PSADNPolicy
    from sb3_attention.policies.actor_critic import PSANPolicy as PSANPolicy
    from sb3_attention.policies.actor_critic import SADNPolicy as SADNPolicy
    from sb3_attention.policies.actor_critic import SANASFPolicy as SANASFPolicy
    from sb3_attention.policies.actor_critic import SANPolicy as SANPolicy
    from sb3_attention.policies.actor_critic import SSADNPolicy as SSADNPolicy
    from sb3_attention.policies.actor_critic import SSANPolicy as SSANPolicy
    from sb3_attention.policies.actor_critic import StateAttentionPolicy as StateAttentionPolicy
    from sb3_attention.policies.extractors import SelfAttentionCNN as SelfAttentionCNN
    from sb3_attention.policies.resolve import resolve_policy as resolve_policy
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
