# SB3's MlpPolicy on the zoo's entry, which flattens the grid.
policies: [{label: zoo-mlp, policy: baseline}]
envs: [MiniGrid-DoorKey-5x5-v0]
seeds: [0, 1, 2, 3, 4]
# The wrapper's space is uint8, so SB3's rollout buffer would cut normalised observations to bytes, and nothing would be learned.
hyperparams: {normalize: {norm_obs: false, norm_reward: true}}
zoo_args: [--eval-freq, -1]
