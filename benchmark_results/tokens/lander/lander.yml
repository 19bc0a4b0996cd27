conf: action-queries
policies: [action-queries, baseline]
envs: [LunarLander-v3]
seeds: [0, 1, 2]
zoo_args: [--eval-freq, -1]
