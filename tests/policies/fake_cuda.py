"""
Graphs on a CPU, with a real one's traps.

Each has fixed tensors for its inputs, outputs and gradients, which its next replay overwrites.
"""

import collections

import torch as th


class FakeCuda:
    """:param spoil: Changes what a replay computes from its module and inputs."""

    def __init__(self, monkeypatch, spoil=lambda module, inputs: module(*inputs)):
        self.replays, self.captures, self.spoil = collections.Counter(), 0, spoil
        for name in ("capture", "capture_with_backward"):
            monkeypatch.setattr(f"sb3_attention.policies.gpu.cuda.{name}", getattr(self, name))
        monkeypatch.setattr("sb3_attention.policies.gpu.cuda.can_capture", lambda _: True)

    def capture(self, module, inputs):
        self.captures += 1
        outputs = module(*inputs)

        def replay(*given):
            self.replays["acting"] += 1
            return _overwritten(outputs, self.spoil(module, _overwritten(inputs, given)))

        return replay

    def capture_with_backward(self, module, inputs):
        self.captures += 1
        parameters, latest = [each for each in module.parameters() if each.requires_grad], []
        outputs, gradients = [each.detach() for each in module(*inputs)], list(map(th.zeros_like, parameters))

        def forward(*given):
            self.replays["update"] += 1
            # The two graphs share a pool of memory.
            for gradient in gradients:
                gradient.fill_(th.nan)
            with th.enable_grad():
                latest[:] = self.spoil(module, _overwritten(inputs, given))
            return _overwritten(outputs, latest)

        def backward(*given):
            return _overwritten(gradients, th.autograd.grad(latest, parameters, given, materialize_grads=True))

        return forward, backward


def _overwritten(fixed, values):
    for tensor, value in zip(fixed, values, strict=True):
        tensor.data.copy_(value)
    return fixed
