# The control of first-point.yml: SB3's policy and wrappers, with the zoo's settings.
policies: [{label: stock, policy: stable_baselines3.ppo.CnnPolicy}]
envs: [Freeway]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
stop_at: 330000
zoo_args: [--eval-freq, -1]
