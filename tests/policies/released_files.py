"""
Small models in every way that SB3 saves one. Run it with a release on the path to add that release's files:

    python released_files.py tests/saved_models/RELEASE [CASE ...]

It uses public names only, so that it runs under any release.
"""

import io
import json
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import sb3_contrib
import stable_baselines3
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv, VecTransposeImage

import sb3_attention
from sb3_attention import SelfAttentionCNN, resolve_policy
from sb3_attention.explain import attention

VECTOR, IMAGE = spaces.Box(-1, 1, (5,), np.float32), spaces.Box(0, 255, (1, 44, 36), np.uint8)
BOTH = spaces.Dict(image=IMAGE, vector=VECTOR)
THIN = dict(features_extractor_kwargs=dict(features_dim=8))
OCCUPANCY, CUBE = spaces.Box(-1, 1, (7, 12, 4), np.float32), spaces.Box(0, 255, (3, 3, 3), np.uint8)
TABLE, GRID = spaces.Box(-1, 1, (3, 4), np.float32), spaces.Box(0, 255, (2, 5, 5), np.uint8)
SCENE = spaces.Dict(cars=TABLE, present=spaces.MultiBinary(3), vector=VECTOR)
ENTITIES = dict(tokens="entities", width=8, n_heads=2)
FOREIGN_BF16 = dict(features_extractor_class=NatureCNN, precision="bf16", **THIN)
NO_GATES = dict.fromkeys(["per_action", "gate_over", "gate_activation", "diversity_coef"])
NO_QUERIES = dict.fromkeys(["tokens", "pointer", "width", "n_heads", "n_layers", "ego_row", "mask_key"])
# Name: the algorithm, the network or SB3's policy, the observations, and policy_kwargs besides `net_arch=[8]`.
CASES = {
    "ppo-vector": ("PPO", "asf", VECTOR, dict(diversity_coef=0.1)),
    "ppo-dict": ("PPO", "san-asf", BOTH, dict(features_extractor_kwargs=dict(cnn_output_dim=8))),
    "a2c-state": ("A2C", "state-attention", VECTOR, {}),
    "recurrent-vector": ("RecurrentPPO", "asf", VECTOR, dict(lstm_hidden_size=6)),
    "dqn-vector": ("DQN", "asf", VECTOR, {}),
    "dqn-image": ("DQN", "san-asf", IMAGE, dict(precision="bf16")),
    "dqn-baseline": ("DQN", "baseline", IMAGE, THIN),
    "qrdqn-image": (
        "QRDQN",
        "sadn",
        IMAGE,
        dict(n_quantiles=3, features_extractor_kwargs=dict(features_dim=8, zero_init=True)),
    ),
    "sac-vector": ("SAC", "asf", VECTOR, {}),
    "sac-dict": ("SAC", "san-asf", BOTH, dict(features_extractor_kwargs=dict(cnn_output_dim=8), n_critics=1)),
    "tqc-vector": ("TQC", "state-attention", VECTOR, dict(n_quantiles=5)),
    "td3-vector": ("TD3", "asf", VECTOR, {}),
    # Up to 6bf429a, these got a guess at their axes, or were flattened.
    "ppo-deep": ("PPO", "san", spaces.Box(-1, 1, (36, 36, 40), np.float32), {}),
    "ppo-frames": ("PPO", "baseline", spaces.Box(-1, 1, (2, 36, 36, 1), np.float32), {}),
    "ppo-unmoved": ("PPO", "san", spaces.Box(0, 255, (210, 36, 3), np.uint8), THIN),
    "ppo-extractor": ("PPO", "CnnPolicy", OCCUPANCY, dict(features_extractor_class=SelfAttentionCNN, ortho_init=False)),
    "dqn-cube": ("DQN", "san-asf", CUBE, {}),
    "sac-grids": ("SAC", "action-queries", spaces.Dict(a=OCCUPANCY, b=CUBE), dict(width=8, n_critics=1)),
    "ppo-queries": ("PPO", "action-queries", spaces.Box(-1, 1, (36, 44, 40), np.float32), dict(width=8)),
    "ppo-pointer": ("PPO", "action-queries", TABLE, dict(pointer=True, n_layers=1, **ENTITIES)),
    "ppo-shared-queries": ("PPO", "action-queries", IMAGE, dict(width=8, precision="bf16")),
    "ppo-foreign": ("PPO", "asf", IMAGE, FOREIGN_BF16),
    "ppo-graphs": ("PPO", "asf", VECTOR, dict(cuda_graphs=True, diversity_coef=0.1, **NO_QUERIES)),
    "a2c-graphs": ("A2C", "baseline", spaces.Dict(grid=GRID, vector=VECTOR), dict(cuda_graphs=True)),
    "trpo-box": ("TRPO", "asf", VECTOR, {}),
    "maskable-bits": ("MaskablePPO", "asf", VECTOR, {}),
    "maskable-plain": ("MaskablePPO", "baseline", VECTOR, dict(precision="bf16", **NO_GATES, **NO_QUERIES)),
    "maskable-pointer": (
        "MaskablePPO",
        "action-queries",
        SCENE,
        dict(pointer="cars", mask_key="present", ego_row=0, **ENTITIES),
    ),
    "recurrent-queries": ("RecurrentPPO", "action-queries", TABLE, dict(lstm_hidden_size=6, **ENTITIES, **NO_GATES)),
    "recurrent-image": ("RecurrentPPO", "san", IMAGE, dict(lstm_hidden_size=6, **THIN)),
    "dqn-foreign": ("DQN", "baseline", IMAGE, FOREIGN_BF16),
    "dqn-pointer": ("DQN", "action-queries", TABLE, dict(pointer=True, **ENTITIES, **NO_GATES)),
    "qrdqn-gates": ("QRDQN", "asf", VECTOR, dict(n_quantiles=3, **NO_QUERIES)),
    "sac-queries": ("SAC", "action-queries", TABLE, ENTITIES),
    "tqc-image": ("TQC", "sadn", IMAGE, dict(n_quantiles=5, n_critics=1, **THIN, **NO_GATES, **NO_QUERIES)),
    "td3-gates": ("TD3", "asf", VECTOR, dict(gate_activation="sigmoid")),
}
# Where a case has other actions than three discrete ones, or two continuous ones under SAC, TQC and TD3.
ACTIONS = {
    "ppo-pointer": spaces.Discrete(4),
    "ppo-foreign": spaces.MultiDiscrete([2, 3]),
    "a2c-graphs": spaces.MultiBinary(2),
    "trpo-box": spaces.Box(-2, 2, (2,), np.float32),
    "maskable-bits": spaces.MultiBinary(2),
    "maskable-plain": spaces.MultiDiscrete([2, 3]),
}
ROLLOUT_BUFFERS = {"ppo-graphs": "DeviceRolloutBuffer", "a2c-graphs": "DeviceDictRolloutBuffer"}


def observations(space, size=2):
    """The same under any version of NumPy."""
    if isinstance(space, spaces.Dict):
        return {key: observations(part, size) for key, part in space.spaces.items()}
    numbers = (np.arange(size * np.prod(space.shape)) ** 3 * 31 // 7 % 256).reshape(size, *space.shape)
    if isinstance(space, spaces.MultiBinary):
        return (numbers % 2).astype(space.dtype)
    if space == TABLE:
        # A row of zeros, which is padding.
        numbers[0, 1] = 128
    return (numbers if space.dtype == np.uint8 else numbers / 128 - 1).astype(space.dtype)


class Env(gym.Env):
    def __init__(self, case):
        algo, _, self.observation_space, _ = CASES[case]
        usual = spaces.Box(-2, 2, (2,), np.float32) if algo in ("SAC", "TQC", "TD3") else spaces.Discrete(3)
        self.action_space = ACTIONS.get(case, usual)

    def action_masks(self):
        return np.ones(spaces.flatdim(self.action_space) * (2 if isinstance(self.action_space, spaces.MultiBinary) else 1))

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


def make_env(case):
    return VecTransposeImage(DummyVecEnv([lambda: Env(case)]), skip=True) if case == "ppo-unmoved" else Env(case)


def algorithm_of(case):
    return getattr(stable_baselines3, CASES[case][0], None) or getattr(sb3_contrib, CASES[case][0])


def part_of(policy):
    """The network that can be saved alone, if there is one."""
    return next((getattr(policy, name) for name in ("q_net", "quantile_net", "actor") if hasattr(policy, name)), None)


def optimizers_of(policy):
    return [module.optimizer for module in policy.modules() if hasattr(module, "optimizer")]


def logits_or_means(distribution):
    parts = getattr(distribution, "distributions", None) or distribution.distribution
    parts = parts if isinstance(parts, list) else [parts]
    return th.cat([part.logits if hasattr(part, "logits") else part.mean for part in parts], dim=1)


@th.no_grad()
def outputs(network, training=False):
    """A policy's or a part's numbers, by SB3's own methods."""
    obs = network.obs_to_tensor(observations(network.observation_space))[0]
    network.set_training_mode(training)
    if hasattr(network, "lstm_actor"):
        state = (th.linspace(-1, 1, 12).reshape(1, 2, 6),) * 2
        logits = network.get_distribution(obs, state, th.zeros(2))[0].distribution.logits
        return th.cat([logits, network.predict_values(obs, state, th.zeros(2))], dim=1)
    if hasattr(network, "mlp_extractor"):
        return th.cat([logits_or_means(network.get_distribution(obs)), network.predict_values(obs)], dim=1)
    network = part_of(network) if hasattr(network, "_build") else network
    return th.cat(network.get_action_dist_params(obs)[:2], dim=1) if hasattr(network, "log_std") else network(obs).flatten(1)


def weights(model):
    """The first few of each kind of attention."""
    found = attention(model, observations(model.observation_space), episode_start=np.ones(2))
    return {name: [list(values.shape), values.ravel()[:12].tolist()] for name, values in found.items()}


def save(case, folder):
    _, name, _, kwargs = CASES[case]
    algorithm, env = algorithm_of(case), make_env(case)
    policy, kwargs = name, dict(net_arch=[8], **kwargs)
    if name not in algorithm.policy_aliases:
        policy, kwargs = resolve_policy(name, algorithm, env, kwargs)
    off_policy = "buffer_size" in algorithm.__init__.__annotations__
    settings = dict(buffer_size=32, learning_starts=4, batch_size=4) if off_policy else dict(n_steps=8)
    if case in ROLLOUT_BUFFERS:
        settings["rollout_buffer_class"] = getattr(sb3_attention, ROLLOUT_BUFFERS[case])
    model = algorithm(policy, env, policy_kwargs=kwargs, seed=0, **settings).learn(16)
    with th.no_grad():
        for parameter in model.policy.parameters():
            pattern = th.randn(101) * (2 / parameter[0].numel()) ** 0.5 * (0.3 if parameter.ndim == 1 else 1)
            parameter.copy_(pattern[th.arange(parameter.numel()) % 101].view_as(parameter))
        # A copy of its weights shows which parameter a state belongs to, and compresses.
        for optimizer in optimizers_of(model.policy):
            for parameter, state in optimizer.state.items():
                for moment in state.keys() - {"step"}:
                    state[moment].copy_(parameter if moment == "exp_avg" else th.ones(()))
    with zipfile.ZipFile(folder / f"{case}.zip", "x", zipfile.ZIP_LZMA) as bundle:
        model.save(saved := io.BytesIO())
        with zipfile.ZipFile(saved) as source, zipfile.ZipFile(clean := io.BytesIO(), "w") as target:
            for member in sorted(set(source.namelist()) - {"system_info.txt"}):
                target.writestr(member, source.read(member))
        bundle.writestr("model.zip", clean.getvalue())
        classes = {}
        for file, network in (("policy.pth", model.policy), ("part.pth", part_of(model.policy))):
            if network is not None:
                network.save(saved := io.BytesIO())
                bundle.writestr(file, saved.getvalue())
                classes[file] = f"{type(network).__module__}:{type(network).__name__}"
        # As `imitation` saves a policy.
        th.save(model.policy, saved := io.BytesIO())
        bundle.writestr("whole.pth", saved.getvalue())
        expected = {"classes": classes, "outputs": outputs(model.policy).tolist(), "attention": weights(model)}
        bundle.writestr("expected.json", json.dumps(expected | {"exp_avg_is_weights": True}))


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        save(case, Path(sys.argv[1]))
