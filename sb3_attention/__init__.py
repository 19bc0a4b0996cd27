"""Self-attention and Action-Specific Focuses for Stable-Baselines3 and RL Zoo."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that `--help` and the start-up hook do not load torch.
_MODULES = {
    "envs.native": ("NativeAtariVecEnv",),
    "explain.callback": ("AttentionCallback",),
    "hardware": ("keep_freed_memory",),
    "policies.actor_critic": (
        "ASFPolicy",
        "ActionQueryPolicy",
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
    "policies.gpu.buffers": ("DeviceDictRolloutBuffer", "DeviceRolloutBuffer"),
    "policies.contrib": (
        "MaskableASFPolicy",
        "MaskableActionQueryPolicy",
        "MaskableTunedPolicy",
        "RecurrentASFPolicy",
        "RecurrentActionQueryPolicy",
        "RecurrentTunedPolicy",
    ),
    "policies.continuous": (
        "SACASFPolicy",
        "SACActionQueryPolicy",
        "SACTunedPolicy",
        "TD3ASFPolicy",
        "TD3ActionQueryPolicy",
        "TD3TunedPolicy",
        "TQCASFPolicy",
        "TQCActionQueryPolicy",
        "TQCTunedPolicy",
    ),
    "policies.q_learning": (
        "DQNASFPolicy",
        "DQNActionQueryPolicy",
        "DQNTunedPolicy",
        "QRDQNASFPolicy",
        "QRDQNActionQueryPolicy",
        "QRDQNTunedPolicy",
    ),
    "policies.trained.export": ("ExportablePolicy", "export_onnx"),
    "policies.trained.upgrade": ("add_attention",),
    "policies.torsos.cnn": (
        "GridCNN",
        "SelfAttentionCNN",
    ),
    "policies.resolve": ("resolve_policy",),
    "policies.torsos.tokens": ("TokenAttention",),
    "policies.value_loss": ("BaselinesValueLoss",),
    "loading.agent": ("load_agent",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if TYPE_CHECKING:
    from sb3_attention.envs.native import NativeAtariVecEnv as NativeAtariVecEnv
    from sb3_attention.explain.callback import AttentionCallback as AttentionCallback
    from sb3_attention.hardware import keep_freed_memory as keep_freed_memory
    from sb3_attention.loading.agent import load_agent as load_agent
    from sb3_attention.policies.actor_critic import ActionQueryPolicy as ActionQueryPolicy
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
    from sb3_attention.policies.continuous import SACActionQueryPolicy as SACActionQueryPolicy
    from sb3_attention.policies.continuous import SACASFPolicy as SACASFPolicy
    from sb3_attention.policies.continuous import SACTunedPolicy as SACTunedPolicy
    from sb3_attention.policies.continuous import TD3ActionQueryPolicy as TD3ActionQueryPolicy
    from sb3_attention.policies.continuous import TD3ASFPolicy as TD3ASFPolicy
    from sb3_attention.policies.continuous import TD3TunedPolicy as TD3TunedPolicy
    from sb3_attention.policies.continuous import TQCActionQueryPolicy as TQCActionQueryPolicy
    from sb3_attention.policies.continuous import TQCASFPolicy as TQCASFPolicy
    from sb3_attention.policies.continuous import TQCTunedPolicy as TQCTunedPolicy
    from sb3_attention.policies.contrib import MaskableActionQueryPolicy as MaskableActionQueryPolicy
    from sb3_attention.policies.contrib import MaskableASFPolicy as MaskableASFPolicy
    from sb3_attention.policies.contrib import MaskableTunedPolicy as MaskableTunedPolicy
    from sb3_attention.policies.contrib import RecurrentActionQueryPolicy as RecurrentActionQueryPolicy
    from sb3_attention.policies.contrib import RecurrentASFPolicy as RecurrentASFPolicy
    from sb3_attention.policies.contrib import RecurrentTunedPolicy as RecurrentTunedPolicy
    from sb3_attention.policies.gpu.buffers import DeviceDictRolloutBuffer as DeviceDictRolloutBuffer
    from sb3_attention.policies.gpu.buffers import DeviceRolloutBuffer as DeviceRolloutBuffer
    from sb3_attention.policies.q_learning import DQNActionQueryPolicy as DQNActionQueryPolicy
    from sb3_attention.policies.q_learning import DQNASFPolicy as DQNASFPolicy
    from sb3_attention.policies.q_learning import DQNTunedPolicy as DQNTunedPolicy
    from sb3_attention.policies.q_learning import QRDQNActionQueryPolicy as QRDQNActionQueryPolicy
    from sb3_attention.policies.q_learning import QRDQNASFPolicy as QRDQNASFPolicy
    from sb3_attention.policies.q_learning import QRDQNTunedPolicy as QRDQNTunedPolicy
    from sb3_attention.policies.resolve import resolve_policy as resolve_policy
    from sb3_attention.policies.torsos.cnn import GridCNN as GridCNN
    from sb3_attention.policies.torsos.cnn import SelfAttentionCNN as SelfAttentionCNN
    from sb3_attention.policies.torsos.tokens import TokenAttention as TokenAttention
    from sb3_attention.policies.trained.export import ExportablePolicy as ExportablePolicy
    from sb3_attention.policies.trained.export import export_onnx as export_onnx
    from sb3_attention.policies.trained.upgrade import add_attention as add_attention
    from sb3_attention.policies.value_loss import BaselinesValueLoss as BaselinesValueLoss
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
