"""Every key of a Dict is explained, under its name."""

import numpy as np
import pytest
from gymnasium import spaces

from sb3_attention.explain import check, record, saliency
from tests.envs import Noise, floats, pixels
from tests.policies.helpers import small_model

SCENE = spaces.Dict(ego=floats(2), objects=floats(3, 4))


def scene_reader():
    return small_model("ppo", "action-queries", SCENE, tokens={"objects": "entities"})


def test_the_weights_of_all_keys_are_drawn_and_sum_to_one(tmp_path):
    episode = record(scene_reader(), Noise(SCENE), 2)
    drawn = [each.action_maps for each in episode.steps[0].explanations]
    assert [each.shape for each in drawn] == [(3, 12), (3, 2)]
    np.testing.assert_allclose(drawn[0][:, ::4].sum(axis=1) + drawn[1].sum(axis=1), 1, atol=1e-6)
    titles = [text.get_text() for axes in episode.figure(1).axes for text in axes.texts]
    assert all(f"action-queries, key '{key}': the attention weight" in " ".join(titles) for key in SCENE)
    assert "key 'objects'" in str(check(scene_reader(), Noise(SCENE), 2, 2))


def test_the_arrays_keep_their_names_and_further_keys_add_theirs():
    model = scene_reader()
    episode, alone = (record(model, Noise(SCENE), 2, key=key, state_names=list("abcd")) for key in (None, "objects"))
    assert episode["observation_keys"].tolist() == ["objects", "ego"] and episode["labels"].tolist() == ["action-queries"]
    assert all(np.array_equal(episode[name], alone[name]) for name in alone.arrays.keys() - {"observation_keys"})
    obs = {"objects": episode["observation"], "ego": episode["observation.ego"]}
    np.testing.assert_allclose(episode["saliency.ego"], saliency(model, obs, method="attention", key="ego"), atol=1e-6)
    both = record([model, model], [Noise(SCENE), Noise(SCENE)], 2)
    assert np.array_equal(both["saliency.ego_1"], episode["saliency.ego"]) and len(both["labels"]) == 2


def test_each_key_gets_a_method_that_suits_it_or_is_said_to_be_left_out():
    space = spaces.Dict(gear=spaces.Discrete(3), lidar=floats(600), speed=floats(2), view=pixels())
    model = small_model("ppo", "baseline", space)
    with pytest.warns(UserWarning) as warned:
        episode = record(model, Noise(space), 1)
    assert [(panel.key, panel.method) for panel in episode.panels] == [("view", "hires-cam"), ("speed", "perturbation")]
    assert [str(each.message).split("'")[1] for each in warned if "left out" in str(each.message)] == ["gear", "lidar"]
    with pytest.raises(ValueError, match="it has no attention"):
        record(model, Noise(space), 1, method="attention")
