conf: action-queries
policies:
  - {label: action-queries 2.5e-4, policy: action-queries, hyperparams: &low {learning_rate: lin_2.5e-4}}
  - {label: action-queries 1e-3, policy: action-queries, hyperparams: &high {learning_rate: lin_1e-3}}
  - label: action-queries 2.5e-4 wide
    policy: action-queries
    hyperparams: *low
    policy_kwargs: &wide dict(net_arch=[256, 256], activation_fn=nn.ReLU)
  - {label: action-queries 1e-3 wide, policy: action-queries, hyperparams: *high, policy_kwargs: *wide}
  - {label: baseline 2.5e-4, policy: baseline, hyperparams: *low}
  - {label: baseline 1e-3, policy: baseline, hyperparams: *high}
  - {label: baseline 2.5e-4 wide, policy: baseline, hyperparams: *low, policy_kwargs: *wide}
  - {label: baseline 1e-3 wide, policy: baseline, hyperparams: *high, policy_kwargs: *wide}
  - {label: asf 2.5e-4, policy: asf, hyperparams: *low}
  - {label: asf 1e-3, policy: asf, hyperparams: *high}
  - {label: asf 2.5e-4 wide, policy: asf, hyperparams: *low, policy_kwargs: *wide}
  - {label: asf 1e-3 wide, policy: asf, hyperparams: *high, policy_kwargs: *wide}
envs: [MiniGrid-DoorKey-5x5-v0]
seeds: [100]
zoo_args: [--eval-freq, -1]
