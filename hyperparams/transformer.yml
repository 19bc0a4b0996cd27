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

# For any other environment but Atari. The window must reach the oldest step that matters.
default:
  <<: *defaults
  policy_kwargs: {window: 128}
  gamma: 0.99
