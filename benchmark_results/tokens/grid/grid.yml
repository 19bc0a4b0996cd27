# Each policy has its best settings from ../tuning.
conf: action-queries
policies:
  - {policy: action-queries, policy_kwargs: "dict(net_arch=[256, 256], activation_fn=nn.ReLU)"}
  - {policy: baseline, hyperparams: {learning_rate: lin_2.5e-4}, policy_kwargs: "dict(net_arch=[256, 256], activation_fn=nn.ReLU)"}
  - asf
envs: [MiniGrid-DoorKey-5x5-v0]
seeds: [0, 1, 2, 3, 4]
zoo_args: [--eval-freq, -1]
