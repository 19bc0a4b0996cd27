# The zoo's own entry: SB3's MlpPolicy on the flattened grid.
policies: [{label: zoo-mlp, policy: baseline}]
envs: [MiniGrid-DoorKey-5x5-v0]
seeds: [0, 1, 2]
zoo_args: [--eval-freq, -1]
