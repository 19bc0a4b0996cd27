"""``sb3-attention check``"""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from sb3_attention.cli import agent
from sb3_attention.cli.common import make_parser, positive, progress_bar


def run(argv: Sequence[str]) -> None:
    parser = make_parser("check")
    parser.add_argument("run", metavar="RUN", help="a run folder or a model's zip file")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    parser.add_argument("--samples", type=positive, default=100, help="observations to compare on, 2 to 2,000 (default: 100)")
    budget = "the most episodes of each test (default: 1,000, or about 200,000 steps; 50,000 steps on Atari)"
    parser.add_argument("--max-episodes", type=positive, help=budget)
    fixed = "play just this many, 2 to 200, or with --max-episodes start there (default: from 10 until it can tell)"
    parser.add_argument("--episodes", type=positive, help=fixed)
    parser.add_argument("--max-steps", type=positive, help="cut episodes here; cut ones give no answer (default: 100,000)")
    parser.add_argument("--key", help="the key of a Dict observation")
    agent.add_flags(parser, marks=True)
    args = parser.parse_args(argv)

    from sb3_attention.explain.checks import PROGRESS, check, check_sizes
    from sb3_attention.explain.trials import FIRST_EPISODES
    from sb3_attention.loading.agent import locate

    sizes = (args.samples, args.episodes, args.max_steps)
    check_sizes(*sizes, args.max_episodes)
    model, env, deterministic = agent.load(args.run, args, n_envs=args.episodes or FIRST_EPISODES)
    options = {name: getattr(args, name) for name in ("max_episodes", "key", "use_masking", "seed")}
    with contextlib.closing(env), progress_bar("Checking", PROGRESS) as on_progress:
        result = check(model, env, *sizes, deterministic=deterministic, on_progress=on_progress, **options)
    print(json.dumps(result.to_dict() | {"model": str(locate(Path(args.run))[1])}, indent=2) if args.json else result)
