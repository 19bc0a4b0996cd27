# How often PPO finds Freeway's first point within 32 games, in each precision: 20 runs of about 2 minutes.
conf: self-attention
policies:
  - {label: float32, policy: baseline}
  - {label: bfloat16, policy: baseline, policy_kwargs: {precision: bf16}}
envs: [Freeway]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
stop_at: 66560
zoo_args: [--native-env, --eval-freq, -1]
