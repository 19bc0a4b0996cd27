import pytest
import torch as th

from sb3_attention.nn import memory
from sb3_attention.nn.memory import TransformerMemory
from tests import equations

# Features that are kept as they are or embedded, with states of an odd and an even size.
SHAPES = [(2, 4, 1), (3, 2, 2), (7, 4, 1), (7, 12, 3)]


def scrambled(n_features, window, n_layers):
    return equations.scrambled(TransformerMemory(n_features, window, 4, 2, n_layers))


@pytest.mark.parametrize("n_features, window, n_layers", SHAPES)
@pytest.mark.parametrize("piece", [4, 256])
def test_is_the_equations(n_features, window, n_layers, piece, monkeypatch):
    monkeypatch.setattr(memory, "MAX_PIECE", piece)
    module, x = scrambled(n_features, window, n_layers), th.randn(9, 2, n_features, dtype=th.float64, requires_grad=True)
    written = th.stack([equations.memory(module, episode)[0] for episode in x.unbind(1)], dim=1)
    equations.assert_same_function(module(x)[0], written, [x, *module.parameters()])


@pytest.mark.parametrize("n_features, window, n_layers", SHAPES)
@pytest.mark.parametrize("lengths", [[1] * 9, [2, 6, 1]])
def test_the_state_carries_an_episode_across_calls(n_features, window, n_layers, lengths):
    module, x = scrambled(n_features, window, n_layers), th.randn(9, 1, n_features, dtype=th.float64)
    outputs, weights, state = [], [], (th.zeros(1, 1, module.hidden_size, dtype=th.float64),) * 2
    with module.attend.watch(lambda found, _: weights.append(found)):
        for part in x.split(lengths):
            output, state = module(part, state)
            outputs.append(output[:, 0])
            assert [half.shape for half in state] == [(1, 1, module.hidden_size)] * 2
    th.testing.assert_close((th.cat(outputs), th.cat(weights[::n_layers])), equations.memory(module, x[:, 0]))


@pytest.mark.parametrize("n_layers", [1, 2])
def test_a_step_reads_its_own_sequence_back_to_the_windows_end_and_nothing_else(n_layers):
    module, x = scrambled(3, 4, n_layers), th.randn(12, 3, 3, dtype=th.float64, requires_grad=True)
    (gradient,) = th.autograd.grad(module(x)[0][8, 1, 0], x)
    assert gradient.abs().sum(2).nonzero().tolist() == [[step, 1] for step in range(8 - 3 * n_layers, 9)]


def test_a_long_sequence_stores_in_proportion_to_its_length():
    def stored(length):
        sizes = []
        with th.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.numel()) or tensor, lambda t: t):
            TransformerMemory(2, 8, 4, 2, 1)(th.randn(length, 1, 2))
        return sum(sizes)

    assert stored(2048) <= 4.1 * stored(512)


@pytest.mark.parametrize("sizes, message", [((1, 4, 2, 1), "window"), ((4, 4, 2, 0), "n_layers"), ((4, 5, 2, 1), "multiple")])
def test_sizes_that_cannot_work(sizes, message):
    with pytest.raises(ValueError, match=message):
        TransformerMemory(3, *sizes)
