import copy
import itertools
import pickle

import pytest
import torch as th
from torch import nn

from sb3_attention.explain import knocked_out, mark_attention
from sb3_attention.nn import AttentionWeights, SelfAttention2d
from sb3_attention.nn.foreign import tapped
from tests import equations


def test_it_is_an_identity_with_nothing_to_save():
    marker, weights = AttentionWeights("tokens"), th.rand(2, 3)
    assert marker(weights) is weights and not marker.state_dict() and th.equal(th.jit.script(marker)(weights), weights)
    assert not marker.watched
    with marker.watch(lambda weights, _: 2 * weights):
        assert marker.watched and th.equal(marker(weights), 2 * weights)
    assert not marker.watched


def test_knock_outs_worked_out_on_paper():
    marker, weights = AttentionWeights("tokens", per="action"), th.tensor([[[0.75, 0.25, 0], [0.25, 0.25, 0.5]]])
    th.testing.assert_close(marker.uniform(weights), th.full((1, 2, 3), 1 / 3))
    assert marker.shared(weights).tolist() == [[[0.5, 0.25, 0.25]] * 2]
    with knocked_out(nn.Sequential(marker), "uniform-gates"):
        assert marker(weights[:, :1], mask=th.tensor([True, True, False])).tolist() == [[[0.5, 0.5, 0]]]


@pytest.mark.parametrize(
    "kwargs, message",
    [
        (dict(over="pixels"), "'positions'"),
        (dict(over="tokens", per="heads"), "'head'"),
        (dict(over="tokens", shape=(2, 2)), "shape"),
    ],
)
def test_refusals(kwargs, message):
    with pytest.raises(ValueError, match=message):
        AttentionWeights(**kwargs)


def test_a_watched_block_computes_what_its_fused_form_does():
    block, seen = equations.scrambled(SelfAttention2d(4, scale=0.5)), []
    x = th.randn(2, 4, 3, 3, dtype=th.float64, requires_grad=True)
    with block.attend.watch(lambda weights, _: seen.append(weights)):
        watched = block(x)
    equations.assert_same_function(watched, block(x), [x, *block.parameters()])
    th.testing.assert_close(seen, [equations.attention_weights(block, x, 0.5)])


LAYERS = [{}, dict(batch_first=True), dict(bias=False), dict(kdim=3, vdim=5), dict(add_bias_kv=True, add_zero_attn=True)]


@pytest.mark.parametrize(
    "options, is_batched, mask", list(itertools.product(LAYERS, [True, False], ["none", "padding", "pairs"]))
)
def test_multihead_attention_made_uniform_is_torchs_with_zero_queries(options, is_batched, mask):
    layer = equations.scrambled(nn.MultiheadAttention(4, 2, **options), 0.5).eval()
    inputs = [th.randn(3, length, width, dtype=th.float64) for length, width in [(2, 4), (5, layer.kdim), (5, layer.vdim)]]
    inputs = [x[0] if not is_batched else x if layer.batch_first else x.transpose(0, 1) for x in inputs]
    padding, pairs = th.arange(5) >= th.tensor([[2], [5], [4]]), th.rand(6 if is_batched else 2, 2, 5) < 0.3
    pairs[..., 0] = False
    masks = {"none": {}, "padding": dict(key_padding_mask=padding if is_batched else padding[0])}
    masks["pairs"] = dict(attn_mask=th.zeros(pairs.shape, dtype=th.float64).masked_fill(pairs, -th.inf))
    twin, intact = copy.deepcopy(layer), layer(*inputs, **masks[mask])
    with th.no_grad():
        (twin.q_proj_weight if twin.in_proj_weight is None else twin.in_proj_weight)[:4] = 0
        if twin.in_proj_bias is not None:
            twin.in_proj_bias[:4] = 0
    with knocked_out(layer, "self-attention"):
        th.testing.assert_close(layer(*inputs, **masks[mask]), twin(*inputs, **masks[mask]))
    th.testing.assert_close(layer(*inputs, **masks[mask]), intact)
    assert not th.allclose(intact[0], twin(*inputs, **masks[mask])[0])


@th.no_grad()
def test_a_transformer_leaves_its_fast_path_only_while_it_is_watched():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2).eval()
    x, padding, seen = th.randn(3, 5, 4), th.arange(5) >= th.tensor([[2], [5], [4]]), []
    before = pickle.dumps(encoder)
    with tapped(encoder) as found, found["layers.0.self_attn"].watch(lambda weights, _: seen.append(weights)):
        watched = encoder(x, src_key_padding_mask=padding)
    assert th.backends.mha.get_fastpath_enabled() and len(pickle.dumps(encoder)) == len(before)
    th.testing.assert_close(watched[~padding], encoder(x, src_key_padding_mask=padding)[~padding])
    th.testing.assert_close(seen, [encoder.layers[0].self_attn(x, x, x, padding, average_attn_weights=False)[1]])


def test_marking_a_sequential_does_not_add_a_layer_to_it():
    network, x = nn.Sequential(nn.Sequential(nn.Linear(3, 3), nn.Softmax(1))), th.randn(2, 3)
    before = network(x)
    mark_attention(network, "0", "features")
    assert th.equal(network(x), before) and len(network[0]) == 2
    with pytest.raises(ValueError, match="no layer '7'"):
        mark_attention(network, "7", "features")
