# Every policy with the zoo's Atari settings. Seeds 1 and 2 are for baseline, asf and san alone.
policies: [san, asf, baseline, state-attention, ssan, sadn, ssadn, psan, psadn, san-asf]
envs: [MsPacman]
seeds: [0]
n_timesteps: 250000
zoo_args: [--eval-freq, -1, --native-env]
