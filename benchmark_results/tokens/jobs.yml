algo: maskable_ppo
conf: action-queries
policies: [action-queries, baseline]
envs: [JobOrder-v0]
seeds: [0, 1, 2]
zoo_args: [--eval-freq, -1]
