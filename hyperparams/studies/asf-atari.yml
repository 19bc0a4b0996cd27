# Wang et al. 2020, Tables I and III and Figure 5: 522 runs of 20M steps.
conf: asf
policies: [baseline, state-attention, asf]
envs: [
  AirRaid, Alien, Amidar, Assault, Asterix, Asteroids, Atlantis, BankHeist, BattleZone, BeamRider, Berzerk,
  Bowling, Boxing, Breakout, Carnival, Centipede, CrazyClimber, DemonAttack, DoubleDunk, ElevatorAction,
  Enduro, FishingDerby, Freeway, Frostbite, Gopher, Gravitar, IceHockey, Jamesbond, JourneyEscape, Kangaroo,
  Krull, KungFuMaster, MontezumaRevenge, MsPacman, NameThisGame, Phoenix, Pitfall, Pong, Pooyan, PrivateEye,
  Qbert, Riverraid, RoadRunner, Robotank, Seaquest, Skiing, Solaris, SpaceInvaders, StarGunner, Tennis,
  TimePilot, Tutankham, UpNDown, Venture, VideoPinball, WizardOfWor, YarsRevenge, Zaxxon
]
seeds: [0, 1, 2]
# The schedules span 22M steps, as in the authors' code.
stop_at: 20_000_000
# The papers score training episodes, so the zoo's evaluations would only cost time.
zoo_args: [--eval-freq, -1]
