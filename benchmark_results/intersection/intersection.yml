algo: dqn
conf: dqn.yml
policies:
  - {policy: action-queries, policy_kwargs: {tokens: entities, ego_row: 0, n_heads: 2, net_arch: [64, 64]}}
  - {policy: baseline, policy_kwargs: {net_arch: [128, 128]}}
envs: [intersection-v0]
seeds: [0, 1, 2]
zoo_args: [--eval-freq, -1]
