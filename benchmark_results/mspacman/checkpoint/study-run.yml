format: 1
label: asf
state: started
error: ''
settings:
  batch_size: 256
  clip_range: lin_0.1
  ent_coef: 0.01
  env_wrapper:
  - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  learning_rate: lin_2.5e-4
  n_envs: 8
  n_epochs: 4
  n_steps: 128
  n_timesteps: 10000000
  vf_coef: 0.5
  policy: asf
saved_steps: 6780928
precision: fp32
native_env: true
segments:
- from_step: 0
  seed: 0
  time: '2026-12-31T01:37:40+00:00'
  host: vm
  cpu: AMD EPYC
  cores: 2
  threads: 1
  cpu_bf16: false
  device: cpu
  versions:
    python: 3.11.7
    sb3-attention: 0.1.0
    stable-baselines3: 2.9.2
    sb3-contrib: 2.9.2
    rl-zoo3: 2.9.2
    torch: 2.13.0+cpu
    gymnasium: 1.4.0
    ale-py: 0.12.1
    numpy: 2.4.6
- from_step: 610304
  seed: 1868699278
  time: '2026-12-31T04:37:25+00:00'
  host: vm
  cpu: AMD EPYC
  cores: 2
  threads: 1
  cpu_bf16: false
  device: cpu
  versions:
    python: 3.11.7
    sb3-attention: 0.1.0
    stable-baselines3: 2.9.2
    sb3-contrib: 2.9.2
    rl-zoo3: 2.9.2
    torch: 2.13.0+cpu
    gymnasium: 1.4.0
    ale-py: 0.12.1
    numpy: 2.4.6
- from_step: 840704
  seed: 1482844321
  time: '2026-12-31T07:50:05+00:00'
  host: vm
  cpu: AMD EPYC
  cores: 2
  threads: 1
  cpu_bf16: false
  device: cpu
  versions:
    python: 3.11.7
    sb3-attention: 0.2.0
    stable-baselines3: 2.9.2
    sb3-contrib: 2.9.2
    rl-zoo3: 2.9.2
    torch: 2.13.0+cpu
    gymnasium: 1.4.0
    ale-py: 0.12.1
    numpy: 2.4.6
- from_step: 888832
  seed: 1320904222
  time: '2026-12-31T11:05:23+00:00'
  host: vm
  cpu: AMD EPYC
  cores: 2
  threads: 1
  cpu_bf16: false
  device: cpu
  versions:
    python: 3.11.7
    sb3-attention: 0.2.0
    stable-baselines3: 2.9.2
    sb3-contrib: 2.9.2
    rl-zoo3: 2.9.2
    torch: 2.13.0+cpu
    gymnasium: 1.4.0
    ale-py: 0.12.1
    numpy: 2.4.6
- from_step: 1750016
  seed: 3795608978
  time: '2027-01-01T09:26:26+00:00'
  host: vm
  cpu: AMD EPYC
  cores: 2
  threads: 1
  cpu_bf16: true
  device: cpu
  versions:
    python: 3.11.7
    sb3-attention: 0.2.0
    stable-baselines3: 2.9.2
    sb3-contrib: 2.9.2
    rl-zoo3: 2.9.2
    torch: 2.13.0+cpu
    gymnasium: 1.4.0
    ale-py: 0.12.1
    numpy: 2.4.6
- from_step: 4438016
  seed: 397702718
  time: '2027-01-02T06:09:02+00:00'
  host: vm
  cpu: AMD EPYC
  cores: 2
  threads: 1
  cpu_bf16: false
  device: cpu
  versions:
    python: 3.11.7
    sb3-attention: 0.2.0
    stable-baselines3: 2.9.2
    sb3-contrib: 2.9.2
    rl-zoo3: 2.9.2
    torch: 2.13.0+cpu
    gymnasium: 1.4.0
    ale-py: 0.12.1
    numpy: 2.4.6
- from_step: 4451328
  seed: 1481094464
  time: '2027-01-02T06:10:38+00:00'
  host: vm
  cpu: AMD EPYC
  cores: 2
  threads: 2
  cpu_bf16: false
  device: cpu
  versions:
    python: 3.11.7
    sb3-attention: 0.2.0
    stable-baselines3: 2.9.2
    sb3-contrib: 2.9.2
    rl-zoo3: 2.9.2
    torch: 2.13.0+cpu
    gymnasium: 1.4.0
    ale-py: 0.12.1
    numpy: 2.4.6
conf_version: 1
stopped_at: null
rules_version: 1
