# Version 1 of ../self_attention.yml. A study that began under it goes on under it.
atari:
  policy: sb3_attention.SANPolicy
  n_timesteps: !!float 4e7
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
  vf_coef: 0.25
  clip_range_vf: lin_0.1
