# PPO as in Wang et al. 2020, Table II. Frames are skipped by four, as in the authors' code.
atari:
  policy: sb3_attention.ASFPolicy
  n_timesteps: !!float 2e7
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  n_envs: 8
  n_steps: 128
  n_epochs: 4
  batch_size: 256
  learning_rate: lin_2.5e-4
  clip_range: lin_0.1
  ent_coef: 0.01
  gamma: 0.99
  gae_lambda: 0.95
  max_grad_norm: 0.5
  # OpenAI Baselines halves the squared value error, and clips it. The zoo's own entry does neither.
  vf_coef: 0.25
  clip_range_vf: lin_0.1

# The paper gives no settings for LunarLander. These are RL Zoo's for PPO.
LunarLander-v3:
  policy: sb3_attention.ASFPolicy
  n_timesteps: !!float 1e6
  n_envs: 16
  n_steps: 1024
  n_epochs: 4
  batch_size: 64
  ent_coef: 0.01
  gamma: 0.999
  gae_lambda: 0.98
