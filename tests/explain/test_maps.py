import copy

import numpy as np
import pytest
import torch as th
from captum.attr import LayerAttribution, LayerGradCam
from gymnasium import spaces
from sb3_contrib import QRDQN
from scipy.ndimage import gaussian_filter
from stable_baselines3 import DQN, PPO

from sb3_attention.explain import attention, record, saliency
from sb3_attention.registry import METHODS
from tests import equations
from tests.envs import Noise, batch, floats, pixels
from tests.explain.planted import SQUARES, STRETCH, reader_of_inputs, reader_of_squares, two_squares
from tests.policies.helpers import assert_identical, small_ppo

SPACE = pixels(4, 60, 68)


def actor_critic(model):
    policy = model.policy
    return model, policy.features_extractor, lambda x: policy.action_net(policy.mlp_extractor(policy.extract_features(x))[0])


def dqn():
    model = DQN("CnnPolicy", Noise(SPACE), buffer_size=1)
    return model, model.q_net.features_extractor, model.q_net


def qrdqn():
    model = QRDQN("CnnPolicy", Noise(SPACE), buffer_size=1, policy_kwargs=dict(n_quantiles=3))
    return model, model.quantile_net.features_extractor, lambda x: model.quantile_net(x).mean(dim=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: actor_critic(PPO("CnnPolicy", Noise(SPACE))),
        lambda: actor_critic(small_ppo("asf", SPACE)),
        lambda: actor_critic(small_ppo("sadn", SPACE)),
        dqn,
        qrdqn,
    ],
)
def test_grad_cam_agrees_with_captum(make):
    model, torso, scores = make()
    obs, seen = batch(SPACE), 0
    for action in range(3):
        theirs = LayerGradCam(scores, torso.cnn[5]).attribute(th.as_tensor(obs).float(), action, relu_attributions=True)
        theirs = LayerAttribution.interpolate(theirs, (60, 68), "bilinear")[:, 0].detach().numpy()
        seen += theirs.any()
        theirs /= theirs.max(axis=(1, 2), keepdims=True).clip(1e-30)
        np.testing.assert_allclose(saliency(model, obs, method="grad-cam", action=action), theirs, atol=1e-4)
    assert seen


def peak(values):
    return np.array(np.unravel_index(values.argmax(), values.shape))


@pytest.mark.parametrize(
    "name, method",
    [
        *((name, method) for name in ("asf", "san") for method in ("grad-cam", "hires-cam", "attention")),
        *(("baseline", method) for method in METHODS),
    ],
)
def test_every_method_finds_the_square_that_an_action_reads(name, method):
    model = reader_of_squares(name)
    if (name, method) == ("baseline", "attention"):
        with pytest.raises(ValueError, match="Use 'grad-cam' or 'hires-cam' or 'perturbation'"):
            saliency(model, two_squares(), method=method)
        return
    for action in [0] if (name, method) == ("san", "attention") else SQUARES:
        (found,) = saliency(model, two_squares(), method=method, action=action)
        assert found.shape == (84, 84) and found.min() >= 0 and found.max() == 1
        assert np.abs(peak(found) - SQUARES[action][1]).max() <= STRETCH + 1
        assert found[SQUARES[1 - action][1]] < 0.05


def test_per_frame_finds_the_frame_and_value_finds_its_own_square():
    model = reader_of_squares("baseline")
    (found,) = saliency(model, two_squares(), method="perturbation", action=0, per_frame=True)
    assert found.max(axis=(1, 2)).tolist() == [0, 1, 0, 0]
    assert np.abs(peak(saliency(model, two_squares(), target="value")[0]) - SQUARES[1][1]).max() <= STRETCH + 1


def test_hires_cam_keeps_positions_apart_and_grad_cam_does_not():
    model, obs = reader_of_squares("baseline"), two_squares()
    obs[1] |= obs[3]
    with th.no_grad():
        model.policy.features_extractor.linear[0].weight[0, 21:] = 0
    ignored = SQUARES[1][1]
    assert (
        saliency(model, obs, method="hires-cam", action=0)[0][ignored]
        == 0
        < saliency(model, obs, method="grad-cam", action=0)[0][ignored]
    )


def test_perturbation_is_one_forward_pass_for_each_patch():
    model, _, scores = actor_critic(small_ppo("asf", pixels(2, 41, 46)))
    image = batch(pixels(2, 41, 46))[0].astype(np.float32)
    ys, xs = np.ogrid[:41, :46]
    expected = np.zeros((9, 10))
    for row, column in np.ndindex(9, 10):
        mask = np.exp(-((ys - 5 * row) ** 2 + (xs - 5 * column) ** 2) / 50)
        pair = th.tensor(np.stack([image, image * (1 - mask) + gaussian_filter(image, (0, 3, 3)) * mask])).float()
        expected[row, column] = scores(pair)[:, 2].diff().abs().item()
    found = saliency(model, image.astype(np.uint8), method="perturbation", action=2)[0]
    np.testing.assert_allclose(found[::5, ::5], expected / expected.max(), atol=2e-3)


@pytest.mark.parametrize("method", ["perturbation", "attention"])
def test_vectors(method):
    model, obs = reader_of_inputs(), np.array([[0.5, 0.2, 0.3, 0.9, 0.1]] * 3, np.float32)
    assert saliency(model, obs, method=method, action=[0, 1, 2]).argmax(axis=1).tolist() == [1, 2, 3]
    assert saliency(model, obs[0], method=method).round(2).tolist() == [[0, 0, 0, 1, 0]]


def test_attention_is_the_equations():
    model, obs = small_ppo("san-asf", SPACE, features_extractor_kwargs=dict(variant="sadn")), batch(SPACE)
    found = attention(model, obs)
    assert {name: values.shape for name, values in found.items()} == {
        "conv1": (4, 224, 224),
        "conv2": (4, 42, 42),
        "focus": (4, 3, 4, 5),
    }
    policy = model.policy.double()
    torso, images = policy.features_extractor, th.as_tensor(obs)
    first = equations.attention_weights(torso.attention["conv1"], torso.cnn[0](images.double() / 255).relu())
    np.testing.assert_allclose(found["conv1"], first.detach(), atol=1e-4)
    v = equations.torso_map(torso, images, "sadn").flatten(2).mT.flatten(1)
    gate = equations.asf_gate(policy.mlp_extractor.policy_net, v, 2, 3, "sigmoid")
    np.testing.assert_allclose(found["focus"][:, 2].reshape(4, -1), gate.detach(), atol=1e-3)
    assert attention(small_ppo("state-attention", floats()), batch(floats())[0])["focus"].shape == (1, 1, 5)
    assert attention(small_ppo("baseline"), batch(pixels())) == {}


@pytest.mark.parametrize("method", METHODS)
def test_either_channel_order_and_float_images(method):
    model, obs = small_ppo("asf", pixels(4, 44, 52)), batch(pixels(4, 44, 52), 2)
    expected = saliency(model, obs, method=method, action=1)
    np.testing.assert_allclose(saliency(model.policy, obs.transpose(0, 2, 3, 1), method=method, action=1), expected, atol=1e-3)
    other = small_ppo("asf", floats(44, 52, 4), normalize_images=False)
    other.policy.load_state_dict(model.policy.state_dict())
    as_floats = obs.transpose(0, 2, 3, 1) / np.float32(255)
    np.testing.assert_allclose(saliency(other, as_floats, method=method, action=1), expected, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("context", [th.enable_grad, th.no_grad, th.inference_mode])
def test_explaining_leaves_the_model_as_it_was(context):
    model = small_ppo("san-asf", precision="bf16").learn(16)
    policy, obs = model.policy, batch(pixels(), 2)
    policy.value_net.eval()
    policy.features_extractor.requires_grad_(False)

    def snapshot():
        modules = [[m.training, len(m._forward_hooks), len(m._forward_pre_hooks)] for m in policy.modules()]
        gradients = [[p.grad, p.requires_grad] for p in policy.parameters()]
        return copy.deepcopy([modules, gradients, policy.state_dict(), th.get_rng_state(), np.random.get_state()[1:3]])

    before = snapshot()
    with context():
        attention(model, obs)
        for method in METHODS:
            assert saliency(model, obs, method=method).shape == (2, 44, 52)
    assert_identical(snapshot(), before)


@pytest.mark.skipif(not hasattr(th.backends.cudnn, "conv"), reason="torch 2.8 has no such setting")
def test_the_callers_cudnn_settings_stay(request):
    before, th.backends.cudnn.conv.fp32_precision = th.backends.cudnn.conv.fp32_precision, "ieee"
    # monkeypatch cannot restore this attribute.
    request.addfinalizer(lambda: setattr(th.backends.cudnn.conv, "fp32_precision", before))
    model = small_ppo("baseline")
    seen = []
    model.policy.features_extractor.register_forward_hook(lambda *_: seen.append(th.backends.cudnn.enabled))
    for method in ("grad-cam", "perturbation"):
        saliency(model, batch(pixels(), 1), method=method)
    assert set(seen) == {False} and th.backends.cudnn.enabled and th.backends.cudnn.conv.fp32_precision == "ieee"


def test_the_default_map_of_an_image_is_hires_cam():
    model = small_ppo("baseline")
    episode = record(model, Noise(pixels()), 3)
    hires, grad = (saliency(model, episode["observation"], method=method) for method in ("hires-cam", "grad-cam"))
    np.testing.assert_allclose(episode["saliency"], hires, atol=1e-4)
    assert np.array_equal(saliency(model, episode["observation"]), hires) and not np.allclose(hires, grad, atol=0.1)


def test_dict_keys():
    space = spaces.Dict(a=pixels(), b=floats(), c=floats(2))
    model, obs = small_ppo("asf", space), batch(space)
    assert saliency(model, obs).shape == (4, 44, 52)
    gates = attention(model, obs)["focus"][:, 1, 256:261]
    np.testing.assert_allclose(
        saliency(model, obs, method="attention", key="b", action=1), gates / gates.max(1, keepdims=True)
    )
    assert saliency(model, obs, method="perturbation", key="c").shape == (4, 2)
    with pytest.raises(ValueError, match="one of 'a', 'b', 'c'"):
        saliency(model, obs, key="d")


@pytest.mark.parametrize(
    "space, kwargs, message",
    [
        (floats(), {}, "Use 'perturbation' or 'attention'"),
        (pixels(), dict(method="lime"), "unknown"),
        (pixels(), dict(action=3), "from 0 to 2"),
        (pixels(), dict(per_frame=True), "'perturbation'"),
        (pixels(), dict(method="attention", target="value"), "critic never sees a gate"),
        (pixels(), dict(target="q"), "'action' or 'value'"),
    ],
)
def test_refusals(space, kwargs, message):
    with pytest.raises(ValueError, match=message):
        saliency(small_ppo("asf", space), batch(space), **kwargs)
