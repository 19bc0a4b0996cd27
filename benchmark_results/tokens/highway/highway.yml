conf: action-queries
policies: [action-queries, baseline, asf]
envs: [highway-fast-v0]
seeds: [0, 1]
zoo_args: [--eval-freq, -1]
