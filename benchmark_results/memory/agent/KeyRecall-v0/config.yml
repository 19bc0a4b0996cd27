!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 256
  - - gae_lambda
    - 0.8
  - - gamma
    - 0.5
  - - learning_rate
    - lin_1e-3
  - - n_envs
    - 8
  - - n_epochs
    - 4
  - - n_steps
    - 128
  - - n_timesteps
    - 100000
  - - normalize
    - gamma: 0.5
      norm_obs: false
      norm_reward: true
  - - policy
    - sb3_attention.TransformerPolicy
  - - policy_kwargs
    - window: 40
