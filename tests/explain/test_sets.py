"""The tools on padded sets and on histories."""

import gymnasium as gym
import pytest
from gymnasium.wrappers import FrameStackObservation
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from sb3_attention.envs import PadEntities
from sb3_attention.explain import check, record
from tests.envs import Noise, floats
from tests.policies.helpers import small_model


@pytest.mark.parametrize(
    "make, options",
    [
        (lambda: VecFrameStack(DummyVecEnv([lambda: Noise(floats(2))]), 3), dict(n_rows=3)),
        (lambda: FrameStackObservation(Noise(floats(2)), 3), {}),
        (lambda: FrameStackObservation(Noise(gym.spaces.Discrete(4)), 3), {}),
    ],
)
def test_a_historys_rows_go_by_age(make, options, tmp_path):
    episode = record(small_model("ppo", "action-queries", env=make(), width=8, **options), make(), 1)
    assert episode.panels[0].rows == ["2 steps ago", "1 step ago", "this step"] and episode.panels[0].kind.by_row
    episode.save(tmp_path / "page.html")


def test_a_mask_is_not_drawn_and_a_missing_wrapper_is_named():
    model = small_model("ppo", "action-queries", env=PadEntities(gym.make("Delivery-v0"), 5), ego_key="ego", width=8)
    assert [panel.key for panel in record(model, PadEntities(gym.make("Delivery-v0"), 5), 1).panels if panel.kinds] == [
        "houses",
        "ego",
    ]
    with pytest.raises(ValueError, match="PadEntities"):
        record(model, gym.make("Delivery-v0"), 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ego", [floats(2), gym.spaces.Discrete(3)])
def test_an_ego_has_no_weights_and_that_is_said_only_if_they_are_asked_for(ego):
    space = gym.spaces.Dict(ego=ego, cars=floats(3, 2))
    model = small_model("ppo", "action-queries", space, ego_key="ego", width=8)
    assert [panel.key for panel in record(model, Noise(space), 1, head=1).panels] == ["cars"]
    with pytest.raises(ValueError, match="'ego' is the ego"):
        record(model, Noise(space), 1, head=1, key="ego")


def test_a_lone_set_needs_no_key_under_any_policy():
    def make():
        return PadEntities(Noise(gym.spaces.Sequence(floats(2))), 50)

    assert check(small_model("ppo", "baseline", env=make()), make(), 2, 2).to_dict()["key"] == "entities"
