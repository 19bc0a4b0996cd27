"""All that needs CUDA to capture a graph. A graph's outputs are overwritten by its next replay."""

import contextlib
import gc
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch as th
from torch import nn

Tensors = tuple[th.Tensor, ...]


def can_capture(tensor: th.Tensor) -> bool:
    return tensor.is_cuda


def capture(module: nn.Module, inputs: Tensors) -> Callable[..., Tensors]:
    """The forward pass, without gradients."""
    with _prepared(module, inputs):
        side, graph = th.cuda.Stream(), th.cuda.CUDAGraph()
        side.wait_stream(th.cuda.current_stream())
        with th.cuda.stream(side):
            for _ in range(3):
                module(*inputs)
        th.cuda.current_stream().wait_stream(side)
        with th.cuda.graph(graph, stream=side):
            outputs = module(*inputs)

    def replay(*given: th.Tensor) -> Tensors:
        for static, tensor in zip(inputs, given, strict=True):
            static.copy_(tensor)
        graph.replay()
        return outputs

    return replay


def capture_with_backward(module: nn.Module, inputs: Tensors) -> Callable[..., Tensors]:
    with _prepared(module, inputs):
        graphed: Any = th.cuda.make_graphed_callables(module, inputs, allow_unused_input=True)
    return graphed.forward


@contextlib.contextmanager
def _prepared(module: nn.Module, inputs: Tensors) -> Iterator[None]:
    """A capture that meets a wait for the device can leave CUDA unusable, so an ordinary pass looks for one first."""
    # An earlier model's graphs must not be freed in the middle of this capture.
    gc.collect()
    # The stream is restored even if a capture fails.
    with th.cuda.device(inputs[0].device), th.cuda.stream(th.cuda.current_stream()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        before = th.cuda.get_sync_debug_mode()
        th.cuda.set_sync_debug_mode("error")
        try:
            # Gradients would tie the parameters to this stream, which a capture may not touch.
            with th.no_grad():
                module(*inputs)
        finally:
            th.cuda.set_sync_debug_mode(before)
        yield
