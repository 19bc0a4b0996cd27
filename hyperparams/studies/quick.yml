# A few minutes from nothing to a report, to see the commands work.
policies: [baseline, asf]
envs: [CartPole-v1]
seeds: [0, 1, 2]
n_timesteps: 20_480
zoo_args: [--eval-freq, -1]
