import pytest
import torch as th

from sb3_attention.nn import ImageASF, RowLinear, VectorASF
from tests import equations


@pytest.mark.parametrize("net_arch", [[], [7], [7, 6]])
@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
@pytest.mark.parametrize("per_action", [True, False])
@pytest.mark.parametrize("n_actions", [1, 4])
@pytest.mark.parametrize("image", [False, True])
def test_is_the_papers_equations(net_arch, activation, per_action, n_actions, image):
    options = dict(net_arch=net_arch, gate_activation=activation, per_action=per_action)
    head = equations.scrambled(ImageASF((5, 2, 3), n_actions, **options) if image else VectorASF(5, n_actions, **options))
    x = th.randn((3, 5, 2, 3) if image else (3, 5), dtype=th.float64, requires_grad=True)
    m = x.flatten(2).mT if image else x[:, :, None]
    written = equations.asf_scores(head.layers, head.output, m, n_actions, activation, per_action)
    equations.assert_same_function(head(x), written, [x, *head.parameters()])


def test_an_answer_worked_out_on_paper():
    head = VectorASF(2, 2, net_arch=[])
    with th.no_grad():
        # Action 0 weighs the features 3:1 and action 1 weighs them 1:3. Each score is the sum of its gated features.
        head.layers.gate.linear.weight.copy_(th.tensor([[1, 1, 3, 1], [1, 1, 1, 3.0]]).log())
        head.output.weight.copy_(th.tensor([[0, 0, 1, 1], [0, 0, 1, 1.0]]))
    th.testing.assert_close(head(th.tensor([[4.0, 8.0]])), th.tensor([[5.0, 7.0]]))


def test_a_row_can_give_several_outputs():
    layer, rows = RowLinear(5, 6), th.randn(4, 3, 5)
    full = rows @ layer.weight.T + layer.bias
    th.testing.assert_close(layer(rows), th.stack([full[:, output % 3, output] for output in range(6)], dim=1))


def test_refuses_an_unknown_activation():
    with pytest.raises(ValueError, match="'softmax' or 'sigmoid'"):
        VectorASF(2, 2, gate_activation="tanh")
