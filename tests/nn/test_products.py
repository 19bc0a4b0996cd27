"""oneDNN's products against torch's ordinary ones. The kernel is forced, since few processors would choose it."""

import pytest
import torch as th
from gymnasium import spaces
from torch import nn
from torch.nn import functional as F
from torch.profiler import profile

from sb3_attention import ASFPolicy, BaselinePolicy, ExportablePolicy, hardware
from sb3_attention.nn import products
from tests.envs import pixels

pytestmark = pytest.mark.skipif(not th.backends.mkldnn.is_available(), reason="This build of torch has no oneDNN.")


@pytest.fixture(autouse=True)
def zen5(monkeypatch):
    monkeypatch.setattr(products, "cpu_prefers_onednn", lambda: True)
    th.manual_seed(0)


def operands(rows=64, dtype=th.float32):
    return [(th.randn(shape, dtype=dtype) / 10).requires_grad_() for shape in ((rows, 2000), (500, 2000), (500,))]


def kernel_calls(run):
    with profile() as trace:
        run()
    return sum(event.name == "mkldnn::_linear_pointwise" for event in trace.events())


def derivatives(linear, inputs):
    output = linear(*inputs)
    first = th.autograd.grad(output.tanh().sum(), inputs, create_graph=True)
    return output, first, th.autograd.grad(sum(each.square().mean() for each in first), inputs)


def test_outputs_and_two_derivatives_match_float64():
    inputs = operands()
    expected = derivatives(F.linear, [each.double() for each in inputs])
    th.testing.assert_close(derivatives(products.linear, inputs), expected, atol=2e-5, rtol=1e-4, check_dtype=False)
    assert kernel_calls(lambda: products.linear(*inputs).sum().backward()) == 3


def test_it_repeats_exactly():
    inputs = operands()
    th.testing.assert_close(derivatives(products.linear, inputs), derivatives(products.linear, inputs), atol=0, rtol=0)


def test_strided_operands_and_no_bias():
    x, weight = th.randn(2000, 128).T[::2], th.randn(500, 4000)[:, ::2] / 50
    th.testing.assert_close(products.linear(x, weight, None), x @ weight.T, atol=1e-4, rtol=1e-4)


def test_every_other_case_takes_the_ordinary_kernel(monkeypatch):
    assert kernel_calls(lambda: products.linear(*operands(rows=8))) == 0
    assert kernel_calls(lambda: products.linear(*operands(dtype=th.float64))) == 0
    with th.autocast("cpu", th.bfloat16):
        assert products.linear(*operands()).dtype == th.bfloat16
    monkeypatch.setattr(th.ops, "mkldnn", object())
    assert kernel_calls(lambda: products.linear(*operands())) == 0


@pytest.mark.parametrize(
    "capabilities, expected",
    [
        ({"cpu_name": "AMD EPYC", "avx512_vp2intersect": True}, True),
        ({"cpu_name": "AMD EPYC", "avx512_vp2intersect": False}, False),
        ({"cpu_name": "Intel Core i7-1165G7", "avx512_vp2intersect": True}, False),
        ({"avx512_bf16": True}, False),
    ],
)
def test_only_zen5_chooses_it(capabilities, expected, monkeypatch):
    monkeypatch.setattr(hardware, "_capabilities", lambda: capabilities)
    assert hardware.cpu_prefers_onednn.__wrapped__() is expected


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("policy_class, n_layers", [(BaselinePolicy, 1), (ASFPolicy, 2)])
def test_a_policy_has_the_same_weights_gradients_and_export_on_any_processor(policy_class, n_layers, monkeypatch):
    space, policies = pixels(1, 84, 84), []
    for prefers in (False, True):
        monkeypatch.setattr(products, "cpu_prefers_onednn", lambda prefers=prefers: prefers)
        th.manual_seed(0)
        policies.append(policy_class(space, spaces.Discrete(3), lambda _: 0.1, ortho_init=False))
    plain, tuned = policies
    assert {type(each) for each in plain.modules()} & {nn.Linear, products.LargeLinear} == {nn.Linear}
    th.testing.assert_close(tuned.state_dict(), plain.state_dict(), atol=0, rtol=0)
    obs = th.randint(255, (64, *space.shape), dtype=th.uint8)

    def step(policy):
        sum(each.mean() for each in policy.evaluate_actions(obs, th.zeros(64))).backward()

    assert [kernel_calls(lambda each=each: step(each)) for each in policies] == [0, 3 * n_layers]
    th.testing.assert_close(*([each.grad for each in policy.parameters()] for policy in policies), atol=1e-4, rtol=1e-3)
    exportable = ExportablePolicy(tuned)
    assert "mkldnn" not in str(th.export.export(exportable, (obs,))) + str(th.jit.trace(exportable, obs).inlined_graph)
