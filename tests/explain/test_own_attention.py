"""Attention that the package has never heard of."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from sb3_attention import AttentionCallback, SANPolicy, export_onnx
from sb3_attention.explain import attention, check, knocked_out, mark_attention, record, saliency
from sb3_attention.nn import AttentionWeights, SelfAttention2d
from tests.commands import SHORT, cli
from tests.envs import Noise, Quadrants, batch, floats, pixels
from tests.explain import own

KEY = "features_extractor.glimpses.attend"


@pytest.mark.slow
def test_a_new_kind_is_trained_explained_checked_logged_and_exported(tmp_path):
    assert len(Path(own.__file__).read_text().splitlines()) < 40
    kwargs = dict(features_extractor_class=own.GlimpseExtractor, net_arch=[])
    model = PPO("CnnPolicy", make_vec_env(Quadrants, 4), 0.01, n_steps=32, n_epochs=4, gamma=0, policy_kwargs=kwargs, seed=0)
    model.set_logger(configure(str(tmp_path), ["stdout", "tensorboard"]))
    model.learn(3000, AttentionCallback(1000))
    tags = EventAccumulator(str(tmp_path)).Reload().Tags()
    assert f"attention/{KEY}_entropy" in tags["scalars"] and {f"attention/{KEY}", "attention/attention"} < set(tags["images"])

    episode = record(model, Quadrants(), method="attention")
    assert (
        episode[KEY].shape == (10, 2, 4, 4)
        and episode["reward"].sum() >= 9
        and list(episode["labels"]) == ["GlimpseExtractor"]
    )
    for suffix in ("png", "html", "gif"):
        episode.save(tmp_path / f"a.{suffix}")

    result = check(model, Quadrants(), samples=10, episodes=5).to_dict()
    assert list(result["knock_outs"]) == ["uniform-gates", "frozen"] and result["verdict"].startswith("Yes")
    assert result["policy"] == "GlimpseExtractor" and len(result["methods"]) == 4

    export_onnx(model, tmp_path / "a.onnx", action=True)
    (actions,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(["action"], {"obs": episode["observation"]})
    assert np.array_equal(actions, episode["action"])


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_the_commands_take_it_by_its_dotted_name(algo, tmp_path, capsys):
    flags = SHORT if algo == "ppo" else [*SHORT[:6], "-params", "buffer_size:32"]
    (tmp_path / "conf.yml").write_text("default: {n_timesteps: 1}")
    where = ["--env", "Quadrants-v0", "--gym-packages", "tests.envs", "-f", tmp_path, "-conf", tmp_path / "conf.yml"]
    cli("train", "--algo", algo, "--policy", "tests.explain.own.GlimpseExtractor", *where, *flags)
    cli("explain", tmp_path, "--method", "attention", "-o", tmp_path / "a.npz")
    assert np.load(tmp_path / "a.npz")[KEY if algo == "ppo" else f"q_net.{KEY}"].shape == (10, 2, 4, 4)
    capsys.readouterr()
    cli("check", tmp_path, "--samples", 2, "--episodes", 2, "--json")
    assert list(json.loads(capsys.readouterr().out)["knock_outs"]) == ["uniform-gates", "frozen"]


class Wrapped(BaseFeaturesExtractor):
    def __init__(self, observation_space, body):
        super().__init__(observation_space, body(th.zeros(1, *observation_space.shape)).shape[1])
        self.body = body

    def forward(self, obs):
        return self.body(obs)


def agent(space, *layers, algo=PPO, **kwargs):
    extractor = dict(
        features_extractor_class=Wrapped, features_extractor_kwargs=dict(body=nn.Sequential(*layers, nn.Flatten()))
    )
    return algo("MlpPolicy", Noise(space), policy_kwargs=extractor | dict(net_arch=[]), seed=0, **kwargs)


class Gate(nn.Module):
    """Has no marker."""

    def __init__(self, score):
        super().__init__()
        self.score, self.sigmoid = score, nn.Sigmoid()

    def forward(self, x):
        return x * self.sigmoid(self.score(x))


class Tokens(nn.Module):
    """A map's positions or an array's rows, with or without a class token before them, through a transformer."""

    def __init__(self, width, class_token=False):
        super().__init__()
        self.first = nn.Parameter(th.randn(1, int(class_token), width))
        self.layer = nn.TransformerEncoderLayer(width, 2, 8, batch_first=True)

    def forward(self, x):
        tokens = th.cat([self.first.expand(len(x), -1, -1), x.flatten(2).mT if x.ndim == 4 else x], dim=1)
        return self.layer(tokens, src_key_padding_mask=~tokens.any(dim=2))


@pytest.mark.parametrize("algo, kwargs", [(PPO, {}), (DQN, dict(buffer_size=1))])
def test_a_layer_marked_by_name(algo, kwargs):
    conv, gate = nn.Conv2d(2, 4, 4, 4), Gate(nn.Conv2d(4, 1, 1))
    model, obs = agent(pixels(), conv, gate, algo=algo, **kwargs), batch(pixels())
    with pytest.raises(ValueError, match="mark_attention"):
        saliency(model, obs, method="attention")
    with pytest.raises(ValueError, match="Did you mean 'sigmoid'"):
        mark_attention(model, "sigmod", "positions")
    mark_attention(model, "sigmoid", "positions")
    ((name, found),) = attention(model, obs).items()
    expected = gate.score(conv(th.as_tensor(obs) / 255)).sigmoid().detach()
    assert name.endswith("features_extractor.body.1.sigmoid")
    np.testing.assert_allclose(found, expected, atol=1e-5)
    enlarged = nn.functional.interpolate(expected, (44, 52), mode="bilinear")[:, 0]
    np.testing.assert_allclose(saliency(model, obs, method="attention"), enlarged / enlarged.amax((1, 2), True), atol=1e-5)
    with knocked_out(model, name):
        np.testing.assert_allclose(attention(model, obs)[name], expected.mean((2, 3), True).expand_as(expected), atol=1e-5)
    before = conv.weight.clone()
    assert check(model, Noise(pixels()), 2, 2, 2).to_dict()["methods"]["attention"]["untrained_correlation"] is not None
    assert th.equal(conv.weight, before)


@pytest.mark.parametrize("class_token", [False, True])
def test_a_transformers_tokens_are_placed_on_rows_and_padding_does_not_ask(class_token):
    tokens, obs = Tokens(4, class_token).eval(), batch(floats(3, 4))
    obs[:, 2] = 0
    model = agent(floats(3, 4), tokens)
    x = th.cat([tokens.first.expand(4, -1, -1), th.as_tensor(obs)], dim=1)
    expected = tokens.layer.self_attn(x, x, x, ~x.any(dim=2), average_attn_weights=False)[1].detach()
    np.testing.assert_allclose(attention(model, obs)["features_extractor.body.0.layer.self_attn"], expected, atol=1e-6)
    received = expected[:, :, :-1].mean((1, 2))[:, -3:]
    found = saliency(model, obs, method="attention").reshape(4, 3, 4)
    np.testing.assert_allclose(found, (received / received.amax(1, True))[..., None].expand(-1, -1, 4), atol=1e-5)


@pytest.mark.parametrize("class_token", [False, True])
def test_a_transformers_tokens_are_placed_on_a_map(class_token):
    model = agent(pixels(1, 40, 60), nn.Conv2d(1, 4, 20, 20), Tokens(4, class_token))
    episode = record(model, Noise(pixels(1, 40, 60)), 1, method="attention")
    received = episode["features_extractor.body.1.layer.self_attn"][0].mean((0, 1))[-6:].reshape(2, 3)
    np.testing.assert_allclose(
        episode["saliency"][0][[0, -1]][:, [0, -1]],
        received[:, [0, 2]] / episode.steps[0].explanations[0].action_maps.max(),
        rtol=0.02,
    )


class ClassTokenLast(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.last, self.batch_first = nn.Parameter(th.randn(1, 1, 4)), batch_first
        self.layers = nn.Sequential(*(nn.TransformerEncoderLayer(4, 2, 8, batch_first=batch_first) for _ in range(2)))

    def forward(self, x):
        tokens = th.cat([x.flatten(2).mT if x.ndim == 4 else x, self.last.expand(len(x), -1, -1)], dim=1)
        return self.layers(tokens)[:, -1:] if self.batch_first else self.layers(tokens.transpose(0, 1))[-1][:, None]


@pytest.mark.parametrize("on_image, batch_first, depth", [(False, True, 0), (False, False, 1), (True, True, 1)])
def test_a_class_token_may_come_last(on_image, batch_first, depth):
    space, before = (pixels(1, 40, 60), [nn.Conv2d(1, 4, 20, 20)]) if on_image else (floats(6, 4), [])
    model, layer = agent(space, *before, ClassTokenLast(batch_first)), f"layers.{depth}.self_attn"
    episode = record(model, Noise(space), 1, method="attention", layer=layer)
    received = episode[f"features_extractor.body.{len(before)}.{layer}"][0].mean((0, 1))
    drawn = episode.steps[0].explanations[0].action_maps[0].reshape(6, -1)[:, 0]
    np.testing.assert_allclose(drawn, received[:6], atol=1e-6)


@pytest.mark.slow
def test_a_transformer_exports_for_any_batch(tmp_path):
    model, obs = agent(floats(3, 4), nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)), batch(floats(3, 4), 5)
    export_onnx(model, tmp_path / "a.onnx")
    (value,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(["value"], {"obs": obs})
    np.testing.assert_allclose(value, model.policy.eval().predict_values(th.as_tensor(obs)).detach(), atol=1e-5)


def test_weights_on_learned_features_or_channels_are_read_but_not_drawn_on_the_input():
    on_inputs, on_features = agent(floats(), Gate(nn.Linear(5, 5))), agent(floats(), nn.Linear(5, 5), Gate(nn.Linear(5, 5)))
    squeeze = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(4, 4, 1))
    on_channels = agent(pixels(), nn.Conv2d(2, 4, 20, 20), Gate(squeeze))
    for model, over in [(on_inputs, "features"), (on_features, "features"), (on_channels, "channels")]:
        mark_attention(model, "sigmoid", over)
        obs = batch(model.observation_space)
        (found,) = attention(model, obs).values()
        if model is on_inputs:
            np.testing.assert_allclose(
                saliency(model, obs, method="attention"), found / found.max(1, keepdims=True), rtol=1e-6
            )
        else:
            with pytest.raises(ValueError, match="lies on channels or learned features"):
                saliency(model, obs, method="attention")


def test_axes_that_were_not_named_are_refused_and_a_second_call_gets_a_key_of_its_own():
    marker = AttentionWeights("tokens")
    with pytest.raises(ValueError, match=r"shape \[4, 3, 4\], not \[batch, tokens\].*per="):
        attention(agent(floats(3, 4), marker), batch(floats(3, 4)))
    assert list(attention(agent(floats(), marker, marker), batch(floats()))) == [
        "features_extractor.body.0",
        "features_extractor.body.0#2",
    ]


def test_our_block_in_a_users_extractor_keeps_its_short_name():
    body = nn.Sequential(nn.Conv2d(2, 4, 20, 20))
    body.add_module("look", SelfAttention2d(4))
    assert attention(agent(pixels(), body), batch(pixels()))["look"].shape == (4, 4, 4)


def test_a_dicts_blocks_are_told_apart():
    space = spaces.Dict(a=pixels(), b=pixels(1, 36, 36))
    model = PPO(SANPolicy, Noise(space))
    both, one = attention(model, batch(space)), attention(model, batch(space), key="b")
    assert len(both) == 2 and np.array_equal(one["conv1"], both["features_extractor.extractors.b.attention.conv1.attend"])


def test_knocking_out_what_is_not_there_lists_what_is():
    with (
        pytest.raises(ValueError, match="It has: self-attention"),
        knocked_out(agent(floats(3, 4), Tokens(4)), "uniform-gates"),
    ):
        pass
    with pytest.raises(ValueError, match="no attention"), knocked_out(PPO("MlpPolicy", gym.make("CartPole-v1")), "x"):
        pass


def built_on(extractor, space, **kwargs):
    return PPO(
        "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy",
        Noise(space),
        seed=0,
        n_steps=8,
        batch_size=8,
        policy_kwargs=dict(features_extractor_class=extractor, **kwargs),
    )


def test_check_leaves_a_backbone_that_its_untrained_twin_shares_alone():
    body = nn.Sequential(nn.Linear(5, 5))
    model = built_on(lambda space: Wrapped(space, body), floats())
    before = body[0].weight.clone()
    assert check(model, Noise(floats()), 9, 2, 1).to_dict()["methods"]["perturbation"]["untrained_correlation"] < 0.9
    assert th.equal(body[0].weight, before)


class TwoViews(BaseFeaturesExtractor):
    """Only the second key has attention."""

    def __init__(self, space):
        is_image = len(space["a"].shape) == 3
        super().__init__(space, 2 * (16 if is_image else 12))
        self.a, self.b = (nn.Conv2d(2, 4, 20, 20) if is_image else nn.Linear(4, 4) for _ in range(2))
        self.extractors = nn.ModuleDict({"a": self.a, "b": self.b}) if not is_image else None
        self.tokens = Tokens(4)

    def forward(self, obs):
        return th.cat([self.a(obs["a"]).flatten(1), self.tokens(self.b(obs["b"])).flatten(1)], dim=1)


@pytest.mark.parametrize("part", [pixels(), floats(3, 4)])
def test_in_a_dicts_own_extractor_a_key_gets_only_the_layers_that_read_it(part):
    space = spaces.Dict(a=part, b=part)
    model, obs = built_on(TwoViews, space), batch(space)
    assert saliency(model, obs, method="attention", key="b").std() > 0
    with pytest.raises(ValueError, match="not on its input"):
        saliency(model, obs, method="attention", key="a")
    for key in space if part == pixels() else ():
        assert np.array_equal(saliency(model, obs, key=key), saliency(model, obs, key=key, layer=f"features_extractor.{key}"))


class Folded(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.MultiheadAttention(2, 1, batch_first=True)

    def forward(self, x):
        rows = x.reshape(-1, 3, 2)
        return self.layer(rows, rows, rows)[0].reshape(x.shape)


def test_rows_folded_into_the_batch_count_as_heads():
    model = agent(floats(3, 6), Folded(), n_steps=8, batch_size=8).learn(8, AttentionCallback())
    assert attention(model, batch(floats(3, 6)))["features_extractor.body.0.layer"].shape == (4, 3, 3, 3)
    result = check(model, Noise(floats(3, 6)), 2, 2, 2).to_dict()
    assert (list(result["methods"]), list(result["knock_outs"])) == (["perturbation"], ["self-attention", "frozen"])


class Pooling(Gate):
    def __init__(self, frozen=False):
        super().__init__(nn.Conv2d(4, 1, 1))
        self.conv, self.frozen = nn.Conv2d(2, 4, 10, 10), frozen

    def forward(self, x):
        with th.set_grad_enabled(th.is_grad_enabled() and not self.frozen):
            return super().forward(self.conv(x)).mean((2, 3))


def test_marking_a_block_that_holds_the_only_convolution_keeps_grad_cam():
    model, obs = agent(pixels(), Pooling()), batch(pixels())
    before = saliency(model, obs, method="grad-cam")
    mark_attention(model, "sigmoid", "positions")
    assert before.any() and np.array_equal(saliency(model, obs, method="grad-cam"), before)


def test_a_backbone_under_no_grad_falls_back_on_perturbation():
    model = agent(pixels(), Pooling(frozen=True), n_steps=8, batch_size=8).learn(8, AttentionCallback())
    assert record(model, Noise(pixels()), 1).panels[0].method == "perturbation"
    with pytest.raises(ValueError, match="no gradient"):
        saliency(model, batch(pixels()))


def test_a_knock_out_that_would_do_nothing_is_refused():
    model = agent(floats(3, 4), Gate(nn.Linear(4, 4)))
    model.policy.features_extractor.spare = nn.Softmax(1)
    for layer, message in [("spare", "never runs"), ("sigmoid", r"not \[batch, tokens\]")]:
        mark_attention(model, layer, "tokens")
        with pytest.raises(ValueError, match=message), knocked_out(model, "uniform-gates"):
            pass


def test_patches_from_a_linear_layer_need_their_shape(tmp_path):
    model = agent(pixels(1, 40, 60), nn.Unfold(20, stride=20), Transposed(), nn.Linear(400, 4), Tokens(4))
    model.save(tmp_path / "m")
    with pytest.raises(ValueError, match="shape="):
        saliency(model, batch(pixels(1, 40, 60)), method="attention")
    flags = ["--env", "tests.envs:Noise", "--env-kwargs", "observation_space:gym.spaces.Box(0,255,(1,40,60),'uint8')"]
    cli("explain", tmp_path / "m.zip", *flags, "--attention", "self_attn:positions:2x3", "-o", tmp_path / "a.npz")
    assert np.load(tmp_path / "a.npz")["saliency"].std() > 0


class Transposed(nn.Module):
    def forward(self, x):
        return x.mT


class ExtraToken(BaseFeaturesExtractor):
    """`tokens_of` gives six tokens of four numbers, five of which are the observation's rows."""

    def __init__(self, observation_space, tokens_of):
        super().__init__(observation_space, 24)
        self.tokens_of, self.attend = tokens_of, nn.MultiheadAttention(4, 2, batch_first=True)

    def forward(self, obs):
        tokens = self.tokens_of(obs)
        return self.attend(tokens, tokens, tokens)[0].flatten(1)


def before(token, rows):
    return th.cat([token.expand(len(rows), 1, 4), rows], dim=1)


def after(token, rows):
    return th.cat([rows, token.expand(len(rows), 1, 4)], dim=1)


WORDS, ONE = th.linspace(-2, 2, 40).sin().reshape(10, 4), th.ones(4)
MASKED = spaces.Dict(rows=floats(5, 4), mask=spaces.MultiBinary(5), ego=floats(4))


def masked(obs):
    return obs["rows"] * obs["mask"][..., None]


@pytest.mark.parametrize(
    "space, tokens_of, first_row",
    [
        (spaces.Box(0, 9, (5,), np.int64), lambda ids: before(ONE, WORDS[ids.long()]), 1),
        (spaces.Box(0, 9, (5,)), lambda ids: after(ONE, WORDS[ids.long()]), 0),
        (spaces.MultiDiscrete([4] * 5), lambda codes: after(ONE, codes.reshape(-1, 5, 4)), 0),
        (floats(5, 4), lambda rows: after(ONE, rows * (rows[..., :1] == 1)), 0),
        (MASKED, lambda obs: before(masked(obs).mean(1, keepdim=True), masked(obs)), 1),
        (MASKED, lambda obs: after(obs["ego"][:, None], masked(obs)), 0),
    ],
)
def test_the_extra_token_is_found_however_the_rows_are_read(space, tokens_of, first_row):
    kwargs = dict(features_extractor_class=ExtraToken, features_extractor_kwargs=dict(tokens_of=tokens_of))
    model = PPO("MultiInputPolicy" if space is MASKED else "MlpPolicy", Noise(space), policy_kwargs=kwargs)
    obs, key = batch(space, 1), "rows" if space is MASKED else None
    if key:
        obs["mask"][:] = 1, 1, 1, 1, 0
    received = attention(model, obs)["features_extractor.attend"][0].mean((0, 1))[first_row : first_row + 5]
    drawn = saliency(model, obs, method="attention", key=key).reshape(5, -1)[:, 0]
    np.testing.assert_allclose(drawn, received / received.max(), atol=1e-6)
