"""Reading a policy's own attention, and knocking it out."""

import contextlib
from collections.abc import Iterator

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn

from sb3_attention.explain.probe import Probe
from sb3_attention.nn import FocusGate, FocusLayers, SelfAttention2d
from sb3_attention.policies import heads


def focus_layers(policy: nn.Module) -> FocusLayers | None:
    """The layers that act. A target network's come after them."""
    return next((module for module in policy.modules() if isinstance(module, FocusLayers)), None)


def blocks(probe: Probe) -> dict[str, SelfAttention2d]:
    return {name.split(".")[-1]: module for name, module in probe.torso.named_modules() if isinstance(module, SelfAttention2d)}


def observe(probe: Probe) -> dict[str, th.Tensor]:
    """One forward pass: the gates under ``"focus"``, and each block's [B, C, h, w] input under its name."""
    seen: dict[str, th.Tensor] = {}
    layers = focus_layers(probe.policy) if probe.target == "action" else None
    with contextlib.ExitStack() as hooks:
        if layers is not None:
            hooks.enter_context(layers.gate.register_forward_hook(lambda _m, _i, gates: seen.update(focus=gates)))
        for name, block in blocks(probe).items():
            hooks.enter_context(block.register_forward_pre_hook(lambda _m, x, name=name: seen.update({name: x[0]})))
        probe.outputs()
    if layers is not None and layers.over_map:
        seen["focus"] = seen["focus"].unflatten(2, probe.extractor.map_shape[1:])  # type: ignore[index]
    return seen


def gates_on_inputs(probe: Probe) -> slice | None:
    """Which gates lie on the probe's positions or inputs. ``None`` if they lie on learned features."""
    layers = focus_layers(probe.policy)
    if layers is None or probe.target == "value" or heads.is_recurrent(probe.policy):
        return None
    if layers.over_map or (type(probe.extractor) is FlattenExtractor and not probe.is_image and probe.key is None):
        return slice(None)
    if not isinstance(probe.extractor, CombinedExtractor) or not isinstance(probe.torso, nn.Flatten) or probe.is_image:
        return None
    widths = {
        key: getattr(part, "features_dim", None) or spaces.flatdim(probe.policy.observation_space[key])
        for key, part in probe.extractor.extractors.items()
    }
    start = sum(list(widths.values())[: list(widths).index(str(probe.key))])
    return slice(start, start + widths[str(probe.key)])


def attention_map(probe: Probe, choices: th.Tensor) -> th.Tensor:
    """[B, K, ...]: the chosen action's gates, or else the attention that each position of the first block receives."""
    seen, span = observe(probe), gates_on_inputs(probe)
    if span is not None:
        gates = seen["focus"].expand(-1, probe.n_outputs, *seen["focus"].shape[2:])[:, :, span]
        return th.einsum("bka,ba...->bk...", choices.abs() / choices.abs().sum(dim=2, keepdim=True), gates)
    name, block = next(iter(blocks(probe).items()))
    received = th.cat([block.weights(x).mean(dim=1) for x in seen[name].split(8)])
    return received.unflatten(1, seen[name].shape[2:])[:, None].expand(-1, choices.shape[1], -1, -1)


KNOCK_OUTS = {
    "self-attention": "every position attending equally to all",
    "action-gates": "every action given the mean of the actions' gates",
    "uniform-gates": "each gate replaced by its mean over inputs or positions",
}


def knock_outs(policy: nn.Module) -> list[str]:
    """The knock-outs that apply to a policy."""
    layers = focus_layers(policy)
    applies = {
        "self-attention": any(isinstance(module, SelfAttention2d) for module in policy.modules()),
        "action-gates": layers is not None and layers.gate.input_sizes[1] > 0,
        "uniform-gates": layers is not None,
    }
    return [name for name in KNOCK_OUTS if applies[name]]


@contextlib.contextmanager
def knocked_out(policy: nn.Module, name: str) -> Iterator[None]:
    """Within the block, the policy runs with one of :data:`KNOCK_OUTS`."""

    def uniform_attention(block: SelfAttention2d, inputs: tuple[th.Tensor], _output: th.Tensor) -> th.Tensor:
        (x,) = inputs
        n_positions = x[0, 0].numel()
        return block.forward_with(x, x.new_full((n_positions, n_positions), 1 / n_positions))

    def mean_gates(_gate: FocusGate, _inputs: object, gates: th.Tensor) -> th.Tensor:
        return gates.mean(dim=1 if name == "action-gates" else 2, keepdim=True).expand_as(gates)

    with contextlib.ExitStack() as hooks:
        for module in policy.modules():
            if name == "self-attention" and isinstance(module, SelfAttention2d):
                hooks.enter_context(module.register_forward_hook(uniform_attention))
            elif name != "self-attention" and isinstance(module, FocusGate):
                hooks.enter_context(module.register_forward_hook(mean_gates))
        yield
