"""A policy shows, and takes, SB3's arguments and the options that apply to it."""

import inspect
import pydoc

import pytest
from gymnasium import spaces

import sb3_attention
from sb3_attention import ASFPolicy
from sb3_attention.registry import ALGORITHMS
from tests.envs import floats
from tests.policies.helpers import algorithm_class

GATE = {"per_action", "gate_over", "gate_activation"}
QUERIES = {"tokens", "width", "n_heads", "n_layers", "ego_row", "mask_key", "ego_key", "n_rows"}
ON_POLICY = ("ppo", "a2c", "trpo", "maskable_ppo", "ppo_lstm")


def expected_options(algo, name):
    own = {"precision", "channels_first"} | ({"cuda_graphs"} if algo in ("ppo", "a2c", "trpo") else set())
    if name == "action-queries":
        return own | QUERIES | ({"pointer"} if "Discrete" in ALGORITHMS[algo].actions and algo != "ppo_lstm" else set())
    if "asf" in name or name == "state-attention":
        is_one_gate = name == "state-attention" and algo in ("ppo", "a2c", "trpo")
        return own | GATE | ({"diversity_coef"} if algo in ON_POLICY and not is_one_gate else set())
    return own


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_signature_and_docstring(algo):
    aliases = algorithm_class(algo).policy_aliases
    theirs = inspect.signature(aliases.get("MlpPolicy") or aliases["MlpLstmPolicy"]).parameters
    for name, network in ALGORITHMS["ppo"].networks.items():
        policy = getattr(sb3_attention, ALGORITHMS[algo].policy_class(network))
        ours = inspect.signature(policy).parameters
        assert list(ours)[: len(theirs)] == list(theirs) and ours.keys() - theirs.keys() == expected_options(algo, name)
        assert {key for key in theirs if ours[key].default != theirs[key].default} == {
            "activation_fn",
            "features_extractor_class",
        }
        assert {key for key in ours if f":param {key}: " in policy.__doc__} == expected_options(algo, name)


def test_help_names_no_option_of_another_network():
    shown = pydoc.render_doc(sb3_attention.DQNASFPolicy, renderer=pydoc.plaintext)
    assert "gate_over: str | None = None" in shown
    assert [word for word in ("n_heads", "pointer", "diversity_coef", "cuda_graphs") if word in shown] == []


def test_a_subclass_adds_arguments_of_its_own():
    class Mine(ASFPolicy):
        def __init__(self, *args, extra=1, **kwargs):
            super().__init__(*args, gate_activation="sigmoid", **kwargs)
            self.extra = extra

    policy = Mine(floats(), spaces.Discrete(2), lambda _: 0.1, extra=2, per_action=False)
    assert (policy.extra, policy.mlp_extractor.policy_net.gate.activation, policy.attention_head.name) == (
        2,
        "sigmoid",
        "state-attention",
    )


@pytest.mark.parametrize("args, kwargs", [([[4]], dict(net_arch=[4])), ([], dict(gate_ovre="features"))])
def test_a_repeated_or_unknown_argument_is_a_type_error(args, kwargs):
    with pytest.raises(TypeError, match=next(iter(kwargs))):
        ASFPolicy(floats(), spaces.Discrete(2), lambda _: 0.1, *args, **kwargs)
