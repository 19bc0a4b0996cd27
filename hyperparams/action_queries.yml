# PPO or MaskablePPO on sets, histories and grids. With another --policy, the options of action queries are left out.
NearestKind-v0: &defaults
  policy: sb3_attention.ActionQueryPolicy
  policy_kwargs: {tokens: entities}
  n_timesteps: !!float 1e5
  n_envs: 8
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  learning_rate: !!float 1e-3
  ent_coef: 0.01

JobOrder-v0:
  <<: *defaults
  policy_kwargs: {tokens: entities, pointer: true}

LastCue-v0:
  <<: *defaults
  policy_kwargs: {tokens: rows}
  # An action earns its reward at once, and changes nothing that follows.
  gamma: 0.5

LunarLander-v3:
  <<: *defaults
  policy_kwargs: {}
  n_timesteps: !!float 1e6
  n_envs: 16
  n_steps: 512
  learning_rate: lin_1e-3
  gamma: 0.999
  gae_lambda: 0.98
  normalize: {norm_obs: false, norm_reward: true}

# The zoo's entry flattens the grid, with its mission, into 2,835 numbers. This keeps the 7x7 view alone.
MiniGrid-DoorKey-5x5-v0: &minigrid
  <<: *defaults
  policy_kwargs: {}
  env_wrapper: minigrid.wrappers.ImgObsWrapper
  batch_size: 128
  learning_rate: lin_1e-3

# More tasks whose mission never changes. The settings were tuned on DoorKey-5x5 alone.
MiniGrid-Empty-Random-5x5-v0: *minigrid
MiniGrid-DoorKey-6x6-v0: {<<: *minigrid, n_timesteps: !!float 1e6}
MiniGrid-DoorKey-8x8-v0: {<<: *minigrid, n_timesteps: !!float 1e6}
MiniGrid-Unlock-v0: *minigrid
MiniGrid-RedBlueDoors-6x6-v0: {<<: *minigrid, n_timesteps: !!float 1e6}
MiniGrid-FourRooms-v0: {<<: *minigrid, n_timesteps: !!float 5e6}

# The first row is the agent's own vehicle.
highway-fast-v0: &highway
  <<: *defaults
  policy_kwargs: {tokens: entities, ego_row: 0}
  n_timesteps: !!float 2e4
  n_steps: 64
  batch_size: 64
  n_epochs: 10
  learning_rate: !!float 5e-4
  gamma: 0.8

highway-v0: *highway
