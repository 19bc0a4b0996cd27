conf: action-queries
policies: [action-queries, baseline]
envs: [highway-fast-v0]
zoo_args: [--eval-freq, -1]
