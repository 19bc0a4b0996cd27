# The project's main command: asf with the zoo's own Atari settings, for all their 10M steps. Train it with --fast.
policies: [asf]
envs: [MsPacman]
seeds: [0]
zoo_args: [--eval-freq, -1]
