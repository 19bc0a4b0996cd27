# The zoo's Atari settings, whose schedules span 10M steps. Train it with --fast.
policies: [action-queries, asf, san]
envs: [Pong]
seeds: [0]
stop_at: 2_500_000
zoo_args: [--eval-freq, -1]
