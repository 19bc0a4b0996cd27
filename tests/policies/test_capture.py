"""The order of a capture's steps, with torch.cuda replaced by a recorder. test_gpu_speed.py captures for real."""

import contextlib
from types import SimpleNamespace

import pytest
import torch as th

from sb3_attention.nn.precision import in_bfloat16
from sb3_attention.policies.gpu import cuda


class Stream:
    def wait_stream(self, other):
        pass


@pytest.fixture
def device(monkeypatch):
    """What a pass finds when it runs."""
    now = SimpleNamespace(stream=Stream(), graph=None, sync="default")

    @contextlib.contextmanager
    def set_for_a_while(**values):
        with monkeypatch.context() as patch:
            for name, value in values.items():
                patch.setattr(now, name, value)
            yield

    fakes = {
        "Stream": Stream,
        "CUDAGraph": lambda: SimpleNamespace(pool=object, replay=lambda: None),
        "current_stream": lambda: now.stream,
        "device": lambda _: contextlib.nullcontext(),
        "stream": lambda stream: set_for_a_while(stream=stream),
        "graph": lambda graph, pool=None, stream=None: set_for_a_while(graph=graph, stream=stream or Stream()),
        "get_sync_debug_mode": lambda: now.sync,
        "set_sync_debug_mode": lambda mode: setattr(now, "sync", mode),
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(th.cuda, name, fake)
    return now


class Watched(th.nn.Module):
    """It calls `look` in each pass, and holds one layer under two names, as SB3's policies do."""

    def __init__(self, look):
        super().__init__()
        self.look, self.layer = look, th.nn.Linear(2, 2)
        self.same, self.unused = self.layer, th.nn.Parameter(th.ones(1))

    def forward(self, x):
        y = in_bfloat16(lambda x: self.look("forward") or self.layer(x), x)
        if y.requires_grad:
            y.register_hook(lambda _: self.look("backward"))
        return y, x + 1


@pytest.mark.parametrize("capture", [cuda.capture, cuda.capture_with_backward])
def test_one_side_stream_and_no_cached_casts(capture, device):
    main, passes = device.stream, []
    module = Watched(lambda _: passes.append((device.stream, device.graph, th.is_autocast_cache_enabled())))
    capture(module, (th.zeros(3, 2),))
    streams, graphs, caches = zip(*passes, strict=True)
    assert len(set(streams)) == 1 and streams[0] is not main and graphs[0] is None is not graphs[-1] and not any(caches)
    assert device.stream is main and th.is_autocast_cache_enabled()


@pytest.mark.parametrize("waits_in", ["forward", "backward"])
def test_a_wait_for_the_host_is_found_before_any_capture(waits_in, device):
    def look(name):
        assert device.graph is None
        if name == waits_in and device.sync == "error":
            raise RuntimeError("called a synchronizing CUDA operation")

    with pytest.raises(RuntimeError, match="synchronizing"):
        cuda.capture_with_backward(Watched(look), (th.zeros(3, 2),))
    assert device.sync == "default"


def test_the_module_keeps_its_parameters_and_each_gets_a_gradient(device):
    module = Watched(lambda _: None)
    before = list(module.parameters())
    forward, backward = cuda.capture_with_backward(module, (th.zeros(3, 2),))
    assert list(map(id, module.parameters())) == list(map(id, before))
    assert [each.shape for each in backward(*forward(th.ones(3, 2)))] == [each.shape for each in before]
