"""
All that needs CUDA to capture a graph.

What a replay returns is the graph's own memory. The next replay overwrites it, and a forward replay may overwrite gradients.
"""

import contextlib
import gc
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch as th
from torch import nn

Tensors = tuple[th.Tensor, ...]
Replay = Callable[..., Tensors]


def can_capture(tensor: th.Tensor) -> bool:
    return tensor.is_cuda


def capture(module: nn.Module, inputs: Tensors) -> Replay:
    """The forward pass, without gradients."""
    with _warmed_up(lambda: module(*inputs), inputs[0].device) as stream:
        graph = th.cuda.CUDAGraph()
        with th.cuda.graph(graph, stream=stream):
            outputs = module(*inputs)
    return _replay(graph, inputs, outputs)


def capture_with_backward(module: nn.Module, inputs: Tensors) -> tuple[Replay, Replay]:
    """The forward pass, and the backward pass from its outputs' gradients to those of the parameters that train."""
    # Autograd ties a parameter to the stream that first used it. These have the parameters' memory, and no such past.
    aliases = {each: each.detach().requires_grad_() for each in module.parameters() if each.requires_grad}
    # Each layer once: torch does not give the parameters back to a layer that it has met under two names.
    by_name = {
        name: aliases[each]
        for prefix, layer in module.named_modules()
        for name, each in layer.named_parameters(prefix, recurse=False)
        if each.requires_grad
    }

    def forward() -> Tensors:
        return th.func.functional_call(module, by_name, inputs, tie_weights=False)

    def backward(outputs: Tensors, given: Tensors) -> Tensors:
        pairs = [pair for pair in zip(outputs, given, strict=True) if pair[0].requires_grad]
        roots, gradients = zip(*pairs, strict=True)
        return th.autograd.grad(roots, list(aliases.values()), gradients, materialize_grads=True)

    def both() -> None:
        outputs = forward()
        backward(outputs, tuple(map(th.zeros_like, outputs)))

    with _warmed_up(both, inputs[0].device) as stream:
        forward_graph, backward_graph = th.cuda.CUDAGraph(), th.cuda.CUDAGraph()
        with th.cuda.graph(forward_graph, stream=stream):
            outputs = forward()
        given = tuple(map(th.zeros_like, outputs))
        with th.cuda.graph(backward_graph, pool=forward_graph.pool(), stream=stream):
            gradients = backward(outputs, given)
    return _replay(forward_graph, inputs, tuple(each.detach() for each in outputs)), _replay(backward_graph, given, gradients)


def _replay(graph: Any, inputs: Tensors, outputs: Tensors) -> Replay:
    def replay(*given: th.Tensor) -> Tensors:
        for static, tensor in zip(inputs, given, strict=True):
            static.copy_(tensor)
        graph.replay()
        return outputs

    return replay


@contextlib.contextmanager
def _warmed_up(run: Callable[[], Any], device: th.device) -> Iterator[Any]:
    """Within it, the side stream on which ``run`` has been tried is the current one, and ready for a capture."""
    # An earlier model's graphs must not be freed in the middle of this capture.
    gc.collect()
    # Any autocast within inherits this. A graph would read a cached cast, and miss the weights' updates.
    with th.cuda.device(device), th.autocast(device.type, enabled=False, cache_enabled=False):
        main, side = th.cuda.current_stream(), th.cuda.Stream()
        side.wait_stream(main)
        try:
            with th.cuda.stream(side):
                for _ in range(2):
                    run()
                with _refusing_waits():
                    run()
                yield side
        finally:
            main.wait_stream(side)


@contextlib.contextmanager
def _refusing_waits() -> Iterator[None]:
    """A capture that meets a wait for the device can leave CUDA unusable. Within this, a wait is an ordinary error."""
    before = th.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        th.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            th.cuda.set_sync_debug_mode(before)
