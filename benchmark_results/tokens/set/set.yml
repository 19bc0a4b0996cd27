# Each policy has its best settings from ../tuning.
conf: action-queries
policies:
  - action-queries
  - {policy: baseline, policy_kwargs: "dict(net_arch=[256, 256], activation_fn=nn.ReLU)"}
  - asf
envs: [NearestKind-v0]
seeds: [0, 1, 2, 3, 4]
zoo_args: [--eval-freq, -1]
