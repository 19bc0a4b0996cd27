"""The papers' equations as they are written: a loop over actions, explicit matrices, no tricks."""

import torch as th
from torch.nn import functional as F

# variant: (blocks, factor on y, whether x is added)
VARIANTS = {
    None: (0, 0, True),
    "san": (1, 1, True),
    "ssan": (1, 2, True),
    "sadn": (2, 1, True),
    "ssadn": (2, 2, True),
    "psan": (1, 1, False),
    "psadn": (2, 1, False),
}


def attention_weights(block, x, scale=1.0):
    f1 = F.conv2d(x, block.f1.weight, block.f1.bias).flatten(2).mT
    f2 = F.conv2d(x, block.f2.weight).flatten(2).mT
    return th.softmax(scale * f1 @ f2.mT, dim=2)


def attended(block, x, scale=1.0):
    g1 = F.conv2d(x, block.g1.weight, block.g1.bias).flatten(2).mT
    mixed = (attention_weights(block, x, scale) @ g1).mT.unflatten(2, x.shape[2:])
    return F.conv2d(mixed, block.y.weight, block.y.bias)


def torso_map(extractor, pixels, variant):
    blocks, factor, residual = VARIANTS[variant]
    x = pixels.double() / 255
    for index, stride in enumerate([4, 2, 1]):
        conv = extractor.cnn[2 * index]
        x = F.relu(F.conv2d(x, conv.weight, conv.bias, stride))
        if index < blocks:
            y = factor * attended(extractor.attention[f"conv{index + 1}"], x)
            x = x + y if residual else y
    return x


def asf_gate(layers, v, action, n_actions, activation, per_action=True):
    query = v
    if per_action:
        a = F.one_hot(th.tensor(action), n_actions).to(v.dtype).expand(len(v), -1)
        if layers.gate.embedding is not None:
            a = a @ layers.gate.embedding.weight.T
        query = th.cat([v, a], dim=1)
    logits = query @ layers.gate.linear.weight.T + layers.gate.linear.bias
    return th.softmax(logits, dim=1) if activation == "softmax" else th.sigmoid(logits)


def first_layer(layers):
    return th.cat([layers.highway.weight, layers.gated_weight.flatten(0, 1).T], dim=1)


def asf_scores(layers, output, m, n_actions, activation, per_action=True):
    """`m` is [B, positions, channels]. A vector has one channel."""
    v = m.flatten(1)
    scores = []
    for action in range(n_actions):
        g = asf_gate(layers, v, action, n_actions, activation, per_action)
        hidden = th.cat([v, (g[:, :, None] * m).flatten(1)], dim=1)
        if layers.highway is not None:
            hidden = layers.rest(hidden @ first_layer(layers).T + layers.highway.bias)
        scores.append((hidden @ output.weight.T + output.bias)[:, action])
    return th.stack(scores, dim=1)


@th.no_grad()
def scrambled(module, size=0.1):
    """In float64, and with no zero bias or tiny gain for a mistake to hide behind."""
    for parameter in module.parameters():
        parameter += size * th.randn_like(parameter)
    return module.double()


def assert_same_function(ours, written, inputs):
    """The outputs agree, and so do the gradients of a random mix of them."""
    inputs = list(inputs)
    th.testing.assert_close(ours, written, rtol=1e-9, atol=1e-10)
    mix = th.randn_like(ours)
    for got, expected in zip(th.autograd.grad(ours, inputs, mix), th.autograd.grad(written, inputs, mix), strict=True):
        assert expected.abs().max() > 0
        th.testing.assert_close(got, expected, rtol=1e-7, atol=1e-9)


def token(embedding, x, place):
    """t_n = MLP(x_n), for one token's numbers."""
    inside = x * embedding.slope[place] if embedding.first is None else embedding.first.weight @ x + embedding.first.bias
    if embedding.layout.kind != "entities":
        inside = inside + embedding.place[place]
    if embedding.ego is not None and place == range(embedding.layout.count)[embedding.layout.ego_row]:
        inside = inside + embedding.ego
    return embedding.second.weight @ inside.relu() + embedding.second.bias


def tokens_and_question(layers, tables):
    """For one observation, whose sets are given as {place: numbers} without any padding."""
    tokens, question = [], 0
    for embedding, table in zip(layers.encoder.embeddings, tables, strict=True):
        own = {place: token(embedding, x, place) for place, x in table.items()}
        if embedding.layout.kind == "positions":
            asking = th.cat(list(table.values()))
        elif embedding.ego is not None:
            asking = own[range(embedding.layout.count)[embedding.layout.ego_row]]
        else:
            asking = sum(own.values()) / len(own)
        tokens, question = [*tokens, *own.values()], question + embedding.ask.weight @ asking
    return tokens, question


def gather(layers, query, tokens):
    """sum_n w_n V(t_n), head by head, and the weights."""
    gathered, weights = [], []
    for head in th.arange(len(query)).chunk(layers.n_heads):
        logits = th.stack([query[head] @ (layers.key.weight @ t)[head] for t in tokens]) / len(head) ** 0.5
        weights.append(logits.softmax(dim=0))
        gathered.append(
            sum(w * (layers.content.weight @ t + layers.content.bias)[head] for w, t in zip(weights[-1], tokens, strict=True))
        )
    return th.cat(gathered), th.stack(weights)


def query_score(layers, output, row, gathered):
    """r . tanh(Linear(gathered))"""
    return output.weight[row] @ th.tanh(layers.hidden[0].weight @ gathered + layers.hidden[0].bias) + output.bias[row]


def query_scores(layers, output, tables):
    tokens, question = tokens_and_question(layers, tables)
    return th.stack(
        [query_score(layers, output, a, gather(layers, e + question, tokens)[0]) for a, e in enumerate(layers.queries)]
    )


def pointer_scores(layers, tables):
    """Those of the rows that are present, and then of the other actions."""
    tokens, question = tokens_and_question(layers, tables)
    pointing, *others = layers.queries + question
    rows = [query_score(layers, layers.choose, 0, layers.content.weight @ t + layers.content.bias + pointing) for t in tokens]
    return th.stack(rows + [query_score(layers, layers.others, a, gather(layers, q, tokens)[0]) for a, q in enumerate(others)])


def memory(module, episode):
    """For one episode's [T, F] features from its first step: the outputs, and the first layer's [T, H, window] weights."""
    tokens, window = [module.embed(x) + (step == 0) * module.first_step for step, x in enumerate(episode)], module.window
    weights = th.zeros(len(module.layers), len(episode), len(module.layers[0].key), window, dtype=episode.dtype)
    for depth, layer in enumerate(module.layers):
        z, after = [layer.norm(each) for each in tokens], []
        for i, own in enumerate(tokens):
            ages, gathered, counts = range(min(window, i + 1)), [], []
            for head, columns in enumerate(th.arange(len(own)).chunk(len(layer.key))):
                products = th.stack([layer.query(z[i])[columns] @ (layer.key[head] @ z[i - k]) for k in ages])
                w = th.softmax(products / len(columns) ** 0.5 + 10 * layer.age_bias[head, : len(ages)], dim=0)
                gathered.append(sum(w[k] * (layer.content[head] @ z[i - k]) for k in ages))
                counts.append(-(w**2).sum().log()[None])
                weights[depth, i, head, : len(ages)] = w.detach()
            t = own + layer.output(th.cat(gathered + counts))
            after.append(t + layer.mlp(t))
        tokens = after
    return module.norm(th.stack(tokens)), weights[0]
