# The agent of Wang et al. 2020, Figure 3, and its two controls: 15 runs of 1M steps.
conf: asf
policies: [baseline, state-attention, asf]
envs: [LunarLander-v3]
seeds: [0, 1, 2, 3, 4]
zoo_args: [--eval-freq, -1]
