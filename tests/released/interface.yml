# What the manual of release 6bf429a shows. A program that follows it keeps working, and all else is internal.
# To change a line on purpose, give the upgrade step in CHANGELOG.md.

# The API reference's names and arguments, and the methods that a page names. Optional arguments may be added.
signatures:
  sb3_attention:
    resolve_policy: name, algo, env, policy_kwargs=None
    SelfAttentionCNN: >-
      observation_space, features_dim=512, normalized_image=False, variant='san', inner_channels=None, scale=1.0,
      zero_init=False
    GridCNN: observation_space, features_dim=512, normalized_image=False
    TokenAttention: >-
      observation_space, tokens=None, n_queries=2, width=64, n_heads=4, n_layers=0, ego_row=None, mask_key=None,
      normalized_image=False
    AttentionCallback: log_freq=10000, key=None, verbose=0
    NativeAtariVecEnv: >-
      env_id, n_envs=1, seed=None, monitor_dir=None, frame_stack=4, env_kwargs=None, num_threads=None, *, noop_max=30,
      frame_skip=4, screen_size=84, terminal_on_life_loss=True, clip_reward=True, action_repeat_probability=0.0
    load_agent: >-
      path, env=None, vecnormalize=None, *, gym_packages=(), env_kwargs=None, env_wrapper=None, vec_env_wrapper=None,
      frame_stack=None, n_envs=1, render=True, device='cpu', seed=0
    add_attention: model, name, env=None
    export_onnx: model, path, normalize=None, action=None
    ExportablePolicy: model, normalize=None, action=None
  sb3_attention.explain:
    attention: model, obs, *, state=None, episode_start=None, action_masks=None, key=None
    # The default method was 'grad-cam'.
    saliency: >-
      model, obs, *, method='hires-cam', action=None, target='action', per_frame=False, n_frames=None, state=None,
      episode_start=None, action_masks=None, key=None, layer=None
    record: >-
      model, env, steps=None, *, method=None, action=None, target='action', key=None, layer=None, per_frame=False,
      n_frames=None, colour=False, difference=False, action_names=None, state_names=None, row_names=None, labels=None,
      deterministic=True, seed=0
    # It takes the options of `record` too.
    record_to: >-
      path, model, env, steps=None, *, frames=None, at=None, stride=None, cmap=None, opacity=None, fps=None, labels=None,
      deterministic=True, seed=0, on_progress=...
    Episode.save: self, path, frames=None, *, at=None, stride=None, cmap=None, opacity=None, fps=None
    Episode.figure: self, frames=None, *, at=None, stride=None, cmap=None, opacity=None
    # The defaults were episodes=10 and max_steps=5000.
    check: model, env, samples=100, episodes=None, max_steps=None, *, key=None, deterministic=True, seed=0, on_progress=...
    CheckResult.to_dict: self
    CheckResult.figure: self
    knocked_out: model, name
    mark_attention: model, layer, over, per=(), shape=None
  sb3_attention.report:
    read_runs: sources, baseline=None, steps=None, env=(), label=''
    write_report: sources, output='report', baseline=None, published=(), steps=None, env=(), label=''
  sb3_attention.nn:
    AttentionWeights: over, per=(), shape=None, name=None, parts=None, average_heads=False
    AttentionWeights.forward: self, weights, mask=None
    SelfAttention2d: channels, inner_channels=None, scale=1.0, gain=1.0, residual=True, zero_init=False
    VectorASF: n_features, n_actions, net_arch=(64, 64), activation_fn=Tanh, gate_activation='softmax', per_action=True
    ImageASF: map_shape, n_actions, net_arch=(512,), activation_fn=ReLU, gate_activation='sigmoid', per_action=True
    FocusGate: n_features, n_positions, n_actions, activation, embed_actions
    FocusLayers: shape, n_actions, net_arch, activation_fn, gate_activation, per_action=True
    RowLinear: in_features, out_features, bias=True
    diversity_loss: gates

# Names whose arguments are another library's, or that are not called.
names:
  - sb3_attention:DeviceRolloutBuffer
  - sb3_attention:DeviceDictRolloutBuffer
  - sb3_attention.explain:CheckResult.verdict
  - sb3_attention.nn:AttentionWeights.watched
  - sb3_attention.report:ReportWarning

# A network's name, and its class under PPO, A2C and TRPO.
networks:
  baseline: BaselinePolicy
  asf: ASFPolicy
  state-attention: StateAttentionPolicy
  san: SANPolicy
  ssan: SSANPolicy
  sadn: SADNPolicy
  ssadn: SSADNPolicy
  psan: PSANPolicy
  psadn: PSADNPolicy
  san-asf: SANASFPolicy
  action-queries: ActionQueryPolicy

# An algorithm's name, and what stands before TunedPolicy, ASFPolicy and ActionQueryPolicy in its classes.
algorithms:
  ppo: ""
  a2c: ""
  trpo: ""
  maskable_ppo: Maskable
  ppo_lstm: Recurrent
  dqn: DQN
  qrdqn: QRDQN
  sac: SAC
  tqc: TQC
  td3: TD3
  ddpg: TD3

# Each policy takes these in policy_kwargs, besides the arguments of its algorithm's own policy. The values are examples.
options:
  every policy: {precision: bf16}
  PPO and A2C: {cuda_graphs: true}
  gates: {per_action: false, gate_over: features, gate_activation: softmax, diversity_coef: 0.0}
  queries: {tokens: entities, width: 8, n_heads: 2, n_layers: 1, ego_row: 0, mask_key: present, pointer: true}
  self-attention: {features_extractor_kwargs: {inner_channels: 4, scale: 0.5, zero_init: false}}

# Saved models rely on these too. What is not named is SB3's.
defaults:
  - policies: [ASFPolicy, MaskableASFPolicy, RecurrentASFPolicy]
    observation: vector
    options: {per_action: true, gate_over: features, gate_activation: softmax, net_arch: [64, 64], activation_fn: Tanh}
  - policies: [DQNASFPolicy, QRDQNASFPolicy]
    observation: vector
    options: {per_action: true, gate_over: features, gate_activation: softmax, net_arch: [64, 64], activation_fn: ReLU}
  - policies: [SACASFPolicy, TQCASFPolicy]
    observation: vector
    options: {per_action: true, gate_over: features, gate_activation: softmax, net_arch: [256, 256], activation_fn: ReLU}
  - policies: [TD3ASFPolicy]
    observation: vector
    options: {per_action: true, gate_over: features, gate_activation: softmax, net_arch: [400, 300], activation_fn: ReLU}
  - policies: [ASFPolicy, MaskableASFPolicy, DQNASFPolicy]
    observation: image
    options: {gate_over: positions, gate_activation: sigmoid, net_arch: [512], activation_fn: ReLU, precision: fp32}
  - policies: [SACASFPolicy, TD3ASFPolicy]
    observation: image
    options: {gate_over: positions, gate_activation: sigmoid, net_arch: {pi: [512], qf: [256, 256]}}
  - policies: [ActionQueryPolicy, MaskableActionQueryPolicy]
    observation: table
    options: {tokens: rows, width: 64, n_heads: 4, n_layers: 0, pointer: false, net_arch: [64], activation_fn: Tanh}
  - policies: [ActionQueryPolicy]
    observation: vector
    options: {tokens: features}
  - policies: [ActionQueryPolicy]
    observation: image
    options: {tokens: positions, net_arch: [256], activation_fn: ReLU}
  - policies: [DQNActionQueryPolicy]
    observation: table
    options: {net_arch: [64, 64], activation_fn: ReLU}

environments: [NearestKind-v0, JobOrder-v0, LastCue-v0]

# Each line is accepted. Between them, they hold every flag and every choice.
commands:
  - train --algo maskable_ppo --env JobOrder-v0 --policy action-queries -conf action-queries -n 9 --seed 0 -f logs -P
  - train --policy my_nets.CBAM --native-env --precision bf16 --cuda-graphs --fast -params n_steps:8 -i model.zip -tb tb
  - train --policy asf -optimize --n-trials 20 --storage s --study-name s --trial-id 1 --env-kwargs frameskip:4
  - explain RUN RUN -o a.png --method grad-cam --action 0 --target value --layer cnn.3 --steps 9 --at 1 2
  - explain RUN -o a.gif --method hires-cam --frames 1 --stride 3 --fps 0.5 --cmap red --opacity 0.5 --colour
  - explain RUN -o a.png --method perturbation --per-frame --n-frames 4 --action-names a b --state-names a b --row-names a b
  - explain RUN -o a.png --method attention --difference --attention spatial.sigmoid:positions
  - check RUN --json --samples 20 --episodes 10 --max-steps 5000 --attention spatial.sigmoid:positions
  - evaluate RUN --steps 9
  - report a LABEL=b -o report --label mine --env ID --env ID=b --baseline LABEL --steps 9
  - report --published asf --published self-attention --published zoo
  - study quick -f logs --envs A B --policies asf san --seeds 0 1 -n 9 --stop-at 5 --jobs 2 --fast --checkpoint-every 60
  - study mine.yml --dry-run --slurm partition=gpu gpus=1
  - study mine.yml --status --slurm
  - bench --policies asf my_nets.CBAM --fast --repeats 3 --json

# explain, check and evaluate also accept each of these lines.
playing:
  - --env my_envs:Maze-v0 --gym-packages my_envs --env-kwargs size:9 --frame-stack 4 --vecnormalize a.pkl --deterministic
  - --env-wrapper my_envs.Crop top:34 --vec-env-wrapper my_envs.Stack n:2 --device cpu --stochastic

flag defaults:
  check: {--samples: 100, --device: cpu}
  evaluate: {--steps: 150000, --seed: 0}
  study: {--checkpoint-every: 300}

studies: [quick, asf-atari, asf-lunarlander, self-attention-atari]
confs: {asf: PongNoFrameskip-v4, self-attention: PongNoFrameskip-v4, action-queries: NearestKind-v0}
slurm keys: [time=12:00:00, cpus=8, gpus=1, setup=true, signal_delay_s=60, partition=gpu, account=a, qos=q, mem=16G]
study file:
  algo: maskable_ppo
  conf: action-queries
  policies:
    - baseline
    - {label: asf-diverse, policy: asf, policy_kwargs: {diversity_coef: 0.1}, hyperparams: {ent_coef: 0.02}}
  envs: [JobOrder-v0]
  seeds: [0, 1]
  n_timesteps: 1e6
  stop_at: 5e5
  hyperparams: {n_envs: 1}
  zoo_args: [--eval-freq, -1]

outputs:
  npz: [screen, action, reward, return_so_far, game_over, labels, action_names, state_names]
  # With several runs, these end in _0, _1.
  npz of each run: [observation, saliency, value]
  npz by algorithm: {ppo: probabilities, dqn: q_values, sac: means}
  attention: {asf: [focus], sadn: [conv1, conv2], action-queries: [queries]}
  knock_outs: [self-attention, action-gates, uniform-gates]
  report: [report.html, report.md, runs.csv, episodes.csv.gz, final-score.tex, curves.pdf, curves.svg, curves.png]
  # More columns may follow.
  runs.csv: [label, env, algo, policy, seed, steps, episodes, final_score, learning_speed, max_score, eval_score, path, source]
  episodes.csv.gz: [label, env, algo, policy, seed, path, step, score, details, source]
