# When PPO first scores on Freeway, in each precision. A run may be stopped once it has scored.
conf: self-attention
policies:
  - {label: float32, policy: baseline}
  - {label: bfloat16, policy: baseline, policy_kwargs: {precision: bf16}}
envs: [Freeway]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
stop_at: 330000
zoo_args: [--native-env, --eval-freq, -1]
