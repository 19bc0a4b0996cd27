# Leurent and Mercat's settings, from IntersectionEnv/env.json and DQNAgent/baseline.json in their rl-agents.
intersection-v0:
  policy: MlpPolicy
  n_timesteps: !!float 5e4
  env_kwargs:
    config:
      observation:
        type: Kinematics
        vehicles_count: 15
        features: [presence, x, y, vx, vy, cos_h, sin_h]
        features_range: {x: [-100, 100], y: [-100, 100], vx: [-20, 20], vy: [-20, 20]}
        absolute: true
        order: shuffled
  gamma: 0.95
  learning_rate: !!float 5e-4
  batch_size: 64
  buffer_size: 15000
  learning_starts: 64
  train_freq: 1
  target_update_interval: 512
  # Theirs decays as exp(-step / 15,000). This straight line takes about as many random actions.
  exploration_fraction: 0.6
  exploration_final_eps: 0.05
