# RecurrentPPO with a transformer. With another --policy, the transformer's options are left out.
KeyRecall-v0: &defaults
  policy: sb3_attention.TransformerPolicy
  policy_kwargs: {window: 40}
  n_timesteps: !!float 1e5
  n_envs: 8
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  learning_rate: lin_1e-3
  gae_lambda: 0.8
  normalize: {norm_obs: false, norm_reward: true}
  # An action earns its reward at once, and changes nothing that follows.
  gamma: 0.5

# POPGym's games need `pip install popgym mazelib` and `--gym-packages popgym`.
popgym-RepeatPreviousHard-v0: &popgym
  <<: *defaults
  policy_kwargs: {window: 128}
  env_wrapper: gymnasium.wrappers.FlattenObservation

popgym-AutoencodeEasy-v0:
  <<: *popgym
  policy_kwargs: {window: 104}

# An episode has one answer, so an update needs many episodes.
popgym-RepeatFirstMedium-v0: &many_episodes
  <<: *popgym
  policy_kwargs: "dict(activation_fn=nn.ReLU, net_arch=[64], window=416)"
  n_timesteps: !!float 1.2e5
  n_envs: 32
  n_steps: 32
  learning_rate: lin_2e-3
  gamma: 0.0
  ent_coef: 0.02

popgym-CountRecallEasy-v0:
  <<: *many_episodes
  policy_kwargs: "dict(activation_fn=nn.ReLU, net_arch=[64], window=52)"
  n_timesteps: !!float 2e5

# RL Zoo's settings for the LSTM. A velocity needs only the latest steps, and a short window is quicker.
CartPoleNoVel-v1: &control
  policy: sb3_attention.TransformerPolicy
  policy_kwargs: "dict(activation_fn=nn.ReLU, net_arch=[64], ortho_init=False, window=16)"
  n_timesteps: !!float 1e5
  normalize: true
  ent_coef: 0.0
  n_envs: 8
  n_steps: 32
  batch_size: 256
  n_epochs: 20
  learning_rate: lin_0.001
  clip_range: lin_0.2
  gamma: 0.98
  gae_lambda: 0.8

PendulumNoVel-v1:
  <<: *control
  n_envs: 4
  n_steps: 1024
  batch_size: 128
  n_epochs: 10
  learning_rate: !!float 1e-3
  clip_range: 0.2
  gamma: 0.9
  gae_lambda: 0.95
  use_sde: true
  sde_sample_freq: 4

# For any other environment but Atari. The window must reach the oldest step that matters.
default:
  <<: *defaults
  policy_kwargs: {window: 128}
  gamma: 0.99
