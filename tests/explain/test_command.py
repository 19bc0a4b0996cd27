import shutil

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from sb3_attention.explain import saliency
from tests.commands import cli, refusal

PACMAN, LANDER = "MsPacmanNoFrameskip-v4", "LunarLander-v3"
# Each test needs an agent that the zoo has trained.
pytestmark = pytest.mark.slow


def test_the_arrays_are_the_functions(trained, tmp_path):
    run = trained("asf", PACMAN)
    cli("explain", run, "-o", tmp_path / "a.npz", "--steps", 6, "--method", "hires-cam")
    arrays = np.load(tmp_path / "a.npz")
    assert arrays["screen"].shape == (6, 210, 160, 3) and arrays["focus"].shape == (6, 9, 7, 7)
    assert arrays["action_names"][1] == "UP" and np.allclose(arrays["probabilities"].sum(axis=1), 1)
    expected = saliency(PPO.load(run / f"{PACMAN}.zip"), arrays["observation"], method="hires-cam")
    np.testing.assert_allclose(arrays["saliency"], expected, atol=1e-4)


@pytest.mark.parametrize(
    "flags, tiles",
    [
        ([], 5),
        (["--difference"], 9),
        (["--actions", "UP", 3, "--method", "perturbation"], 2),
        (["--per-frame", "--frames", 1], 4),
        (["--target", "value", "--at", 0, 3, "--cmap", "red"], 2),
    ],
)
def test_layouts(trained, tmp_path, flags, tiles):
    cli("explain", trained("asf", PACMAN), "-o", tmp_path / "a.png", "--steps", 5, *flags)
    picture = np.asarray(Image.open(tmp_path / "a.png"))
    areas = np.bincount(ndimage.label(picture.min(axis=2) < 255)[0].ravel())[1:]
    assert (areas > 20_000).sum() == tiles and picture.shape[1] <= 1120


@pytest.mark.parametrize("suffix, runs", [("gif", [("asf", LANDER)]), ("MP4", [("san", PACMAN), ("asf", PACMAN)])])
def test_videos_have_a_frame_for_each_stride(trained, tmp_path, suffix, runs):
    path = tmp_path / "é x" / f"-a.{suffix}"
    cli("explain", *(trained(*run) for run in runs), "-o", path, "--steps", 13, "--stride", 2, "--colour")
    assert imageio_ffmpeg.count_frames_and_secs(str(path))[0] == 7
    assert list(path.parent.iterdir()) == [path]


def test_each_run_sees_the_same_game_through_its_own_wrappers(trained, tmp_path):
    plain, wrapped = trained("asf", "CartPole-v1"), trained("baseline", "CartPole-v1", "normalize:True", "frame_stack:2")
    cli("explain", plain, wrapped, "-o", tmp_path / "a.npz", "--seed", 4)
    arrays = np.load(tmp_path / "a.npz")
    assert arrays["game_over"].tolist() == [False] * (len(arrays["action"]) - 1) + [True]
    assert arrays["state_names"][2] == "pole angle"
    env = VecNormalize.load(wrapped / "CartPole-v1/vecnormalize.pkl", make_vec_env("CartPole-v1", seed=4))
    env.training = False
    env = VecFrameStack(env, 2)
    expected = [env.reset()[0].copy()] + [env.step(action[None])[0][0].copy() for action in arrays["action"][:-1]]
    np.testing.assert_allclose(arrays["observation_1"], expected)


def test_a_lone_model_needs_its_environment(trained, tmp_path):
    model = shutil.copy(trained("asf", PACMAN) / f"{PACMAN}.zip", tmp_path / "model.zip")
    assert "--env" in refusal("explain", model, "-o", tmp_path / "a.npz")
    cli("explain", model, "-o", tmp_path / "a.npz", "--env", PACMAN, "--steps", 2)
    assert np.load(tmp_path / "a.npz")["observation"].shape == (2, 4, 84, 84)


@pytest.mark.parametrize(
    "output, flags, message",
    [
        ("a.jpg", [], ".png, .pdf"),
        ("a.html", ["--steps", 10001], "at most 10,000 steps"),
        ("a.npz", ["--steps", "1e9"], "at most 2,000 steps"),
        ("a.mp4", ["--method", "grad-cam"], "Use 'perturbation' or 'attention'"),
        ("a.mp4", ["--env", "CartPole-v1"], "trained on LunarLander-v3"),
        ("a.mp4", ["--env", "LunarLander"], "Did you mean 'LunarLander-v3'"),
        ("a.gif", ["--action", "up"], "do nothing, left engine"),
        ("a.png", ["--state-names", "a", "b"], "needs 8 names"),
        ("a.png", ["--per-frame"], "needs an image"),
    ],
)
def test_a_refusal_leaves_an_existing_file_alone(trained, tmp_path, output, flags, message):
    (tmp_path / output).write_text("old")
    assert message in refusal("explain", trained("asf", LANDER), "-o", tmp_path / output, *flags)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_missing_damaged_and_mismatched_runs(trained, tmp_path):
    run, output = shutil.copytree(trained("asf", LANDER), tmp_path / "run"), tmp_path / "out/a.png"
    assert "same game" in refusal("explain", run, trained("asf", "CartPole-v1"), "-o", output)
    assert "does not exist" in refusal("explain", tmp_path / "nowhere", "-o", output)
    model = run / f"{LANDER}.zip"
    model.write_bytes(model.read_bytes()[:5000])
    assert "Cannot load the model" in refusal("explain", run, "-o", output)
    model.rename(run / "best_model.zip")
    assert "best_model.zip" in refusal("explain", run, "-o", output)
    assert not list(output.parent.glob("*"))


def test_a_normalised_agent_is_never_played_without_its_statistics(trained, tmp_path):
    run = shutil.copytree(trained("baseline", "CartPole-v1", "normalize:True", "frame_stack:2"), tmp_path / "run")
    (run / "checkpoints").mkdir()
    cli("explain", shutil.copy(run / "CartPole-v1.zip", run / "checkpoints"), "-o", tmp_path / "a.npz", "--steps", 1)
    cli("explain", run, "-o", tmp_path / "b.npz", "--steps", 1)
    assert np.array_equal(np.load(tmp_path / "a.npz")["observation"], np.load(tmp_path / "b.npz")["observation"])
    statistics = run / "CartPole-v1/vecnormalize.pkl"
    statistics.write_bytes(statistics.read_bytes()[:100])
    assert "truncated" in refusal("explain", run, "-o", tmp_path / "a.npz")
    (run / "CartPole-v1/config.yml").unlink()
    assert "config.yml, which names its wrappers" in refusal("explain", run, "-o", tmp_path / "a.npz")
