# Each policy has its best settings from ../tuning.
algo: maskable_ppo
conf: action-queries
policies:
  - {policy: action-queries, hyperparams: {learning_rate: 3e-3}, policy_kwargs: "dict(net_arch=[256, 256], activation_fn=nn.ReLU)"}
  - {policy: baseline, hyperparams: {learning_rate: 3e-3}, policy_kwargs: "dict(net_arch=[256, 256], activation_fn=nn.ReLU)"}
  - {policy: asf, hyperparams: {learning_rate: 3e-3}}
envs: [JobOrder-v0]
seeds: [0, 1, 2, 3, 4]
zoo_args: [--eval-freq, -1]
