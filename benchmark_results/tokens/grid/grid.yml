conf: action-queries
policies: [action-queries, baseline]
envs: [MiniGrid-DoorKey-5x5-v0]
seeds: [0, 1, 2]
zoo_args: [--eval-freq, -1]
