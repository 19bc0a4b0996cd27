import pytest
import torch as th

from sb3_attention.nn import SelfAttention2d
from tests import equations


@pytest.mark.parametrize("gain, residual", [(1, True), (2, True), (1, False)])
@pytest.mark.parametrize("inner, scale", [(None, 1.0), (3, 0.25)])
@pytest.mark.parametrize("layout", [th.contiguous_format, th.channels_last])
def test_is_the_papers_block(gain, residual, inner, scale, layout):
    block = equations.scrambled(SelfAttention2d(8, inner, scale, gain, residual))
    x = th.randn(3, 8, 4, 5, dtype=th.float64).contiguous(memory_format=layout).requires_grad_()
    written = gain * equations.attended(block, x, scale) + (x if residual else 0)
    with block.attend.watch(lambda weights, _: th.testing.assert_close(weights, equations.attention_weights(block, x, scale))):
        th.testing.assert_close(block(x), written)
    equations.assert_same_function(block(x), written, [x, *block.parameters()])
    assert block.f1.out_channels == (inner or 4)


def test_training_stores_nothing_that_grows_with_the_square_of_the_positions():
    def stored(side):
        sizes = []
        with th.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.numel()) or tensor, lambda t: t):
            SelfAttention2d(32)(th.randn(2, 32, side, side, requires_grad=True))
        return sum(sizes)

    assert stored(40) <= 4 * stored(20)


def test_a_zero_start_is_the_identity():
    x = th.randn(2, 8, 3, 3)
    assert th.equal(SelfAttention2d(8, zero_init=True)(x), x)
    with pytest.raises(ValueError, match="residual"):
        SelfAttention2d(8, zero_init=True, residual=False)


def test_second_derivatives():
    block = equations.scrambled(SelfAttention2d(4, scale=0.7))
    x = th.randn(2, 4, 2, 3, dtype=th.float64, requires_grad=True)
    inputs = [x, block.f1.weight, block.f2.weight, block.g1.weight]

    def gradient(output):
        return th.cat([each.flatten() for each in th.autograd.grad(output.square().sum(), inputs, create_graph=True)])

    equations.assert_same_function(gradient(block(x)), gradient(x + equations.attended(block, x, 0.7)), inputs)
