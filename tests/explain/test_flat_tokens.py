"""A user's transformer that cuts its tokens from a flat vector."""

import numpy as np
import pytest
import torch as th
from torch import nn

from sb3_attention.explain import attention, record, saliency
from tests.envs import Noise, batch, floats
from tests.explain.test_own_attention import agent

# From [B, 12] to [B, tokens, 4], and the token that each number goes into.
CUTS = {
    "three rows and a class token": (
        lambda x: th.cat([th.ones(len(x), 1, 4), x.view(-1, 3, 4)], dim=1),
        np.repeat([1, 2, 3], 4),
    ),
    "four rows": (lambda x: nn.functional.pad(x.view(-1, 4, 3), (0, 1)), np.repeat([0, 1, 2, 3], 3)),
    "a class token last": (lambda x: th.cat([x.view(-1, 3, 4), th.ones(len(x), 1, 4)], dim=1), np.repeat([0, 1, 2], 4)),
    "by column": (lambda x: x.view(-1, 4, 3).mT, np.tile([0, 1, 2], 4)),
    "an ego and objects": (
        lambda x: th.cat([x[:, None, :4], x[:, 4:].view(-1, 4, 2).repeat(1, 1, 2)], dim=1),
        np.repeat([0, 1, 2, 3, 4], [4, 2, 2, 2, 2]),
    ),
}


class Encoder(nn.Module):
    def __init__(self, cut, batch_first=True):
        super().__init__()
        self.cut, self.batch_first = cut, batch_first
        layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=batch_first)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, x):
        tokens = self.cut(x)
        return self.encoder(tokens).mean(1) if self.batch_first else self.encoder(tokens.transpose(0, 1)).mean(0)


@pytest.mark.parametrize("name, batch_first", [*((name, True) for name in CUTS), ("four rows", False)])
def test_each_number_gets_the_weight_of_the_token_that_it_goes_into(name, batch_first):
    (cut, owners), obs = CUTS[name], batch(floats(12))
    model = agent(floats(12), Encoder(cut, batch_first))
    for layer, weights in attention(model, obs).items():
        received = weights.mean(axis=(1, 2))[:, owners]
        found = saliency(model, obs, method="attention", layer=layer)
        np.testing.assert_allclose(found, received / received.max(axis=1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("name, n_rows", [("three rows and a class token", 3), ("four rows", 4), ("by column", 0)])
def test_equal_parts_are_drawn_as_a_table(name, n_rows):
    episode = record(agent(floats(12), Encoder(CUTS[name][0])), Noise(floats(12)), 1)
    assert episode.panels[0].method == "attention" and len(episode.panels[0].rows) == n_rows
    assert "self-attention" in episode.figure().axes[0].texts[0].get_text()


def test_tokens_that_mix_all_numbers_are_not_drawn_on_them():
    model = agent(floats(12), nn.Linear(12, 12), Encoder(lambda x: x.view(-1, 3, 4)))
    with pytest.raises(ValueError, match="learned features"):
        saliency(model, batch(floats(12)), method="attention")
