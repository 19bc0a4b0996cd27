# Manchin et al. 2019, Tables 1 and 2 and Figure 2: 210 runs of 40M steps.
conf: self-attention
policies: [baseline, san, ssan, sadn, ssadn, psan, psadn]
envs: [
  Asterix, Atlantis, Bowling, Breakout, DemonAttack, Freeway, Frostbite, Krull, MsPacman, Tutankham
]
seeds: [0, 1, 2]
# The papers score training episodes, so the zoo's evaluations would only cost time.
zoo_args: [--eval-freq, -1]
