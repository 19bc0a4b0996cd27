!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 64
  - - buffer_size
    - 15000
  - - env_kwargs
    - config:
        observation:
          absolute: true
          features:
          - presence
          - x
          - y
          - vx
          - vy
          - cos_h
          - sin_h
          features_range:
            vx:
            - -20
            - 20
            vy:
            - -20
            - 20
            x:
            - -100
            - 100
            y:
            - -100
            - 100
          order: shuffled
          type: Kinematics
          vehicles_count: 15
  - - exploration_final_eps
    - 0.05
  - - exploration_fraction
    - 0.6
  - - gamma
    - 0.95
  - - learning_rate
    - 0.0005
  - - learning_starts
    - 64
  - - n_timesteps
    - 50000
  - - policy
    - sb3_attention.DQNActionQueryPolicy
  - - policy_kwargs
    - ego_row: 0
      n_heads: 2
      net_arch:
      - 64
      - 64
      tokens: entities
  - - target_update_interval
    - 512
  - - train_freq
    - 1
